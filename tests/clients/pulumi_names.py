"""Checks the names that armtap prints for Pulumi against its SDKs for Python."""

import importlib.util
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

CONFIG = Path(__file__).parents[2] / "config"
GENERATOR = CONFIG / "facts/pulumi.py"


def download(package: str, folder: str) -> str:
    command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, package]
    subprocess.run(command, check=True)
    return str(next(Path(folder).glob("*.whl")))


def tables(client: str) -> dict[str, Any]:
    resources = tomllib.loads((CONFIG / f"clients/{client}.toml").read_text())["resource"]
    return {table["type"]: table for table in resources}


def check_native(wheel: str) -> None:
    made = subprocess.run([GENERATOR, wheel], capture_output=True, text=True, check=True).stdout
    assert made == (CONFIG / "facts/pulumi.tsv").read_text(), "pulumi.tsv is out of date"


def check_classic(wheel: str) -> None:
    spec = importlib.util.spec_from_file_location("generator", GENERATOR)
    assert spec and spec.loader
    generator = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(generator)
    known = generator.classes(wheel, "pulumi_azure/containerservice")
    missing = []
    for arm_type, table in tables("pulumi-classic").items():
        if "kind" not in table:
            continue
        fields = tables("azurerm")[arm_type]["fields"] | table.get("fields", {})
        for owner, block in [(table["kind"], ""), ("KubernetesCluster", table.get("inline"))]:
            blocks = generator.blocks(known, f"{owner}Args")
            inputs = [f"{path}.{name}.".lstrip(".") for path, names in blocks for name in names]
            for entry in fields.values() if block is not None else []:
                field = {"name": entry} if isinstance(entry, str) else entry
                # Only a spot pool has such a field, and that is never the default one.
                if block and field.get("replaces"):
                    continue
                name = field.get("inline", field["name"]) if block else field["name"]
                name = re.sub("_(.)", lambda it: it[1].upper(), f"{block}.{name}.".lstrip("."))
                missing += [] if any(it.startswith(name) for it in inputs) else [f"{owner}.{name}"]
    assert not missing, missing


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as native, tempfile.TemporaryDirectory() as classic:
        check_native(download("pulumi-azure-native==3.29.0", native))
        check_classic(download("pulumi-azure==6.40.1", classic))
    print("Each name for Pulumi is in its SDK")
