"""Runs the generator of the ARM facts on a small checkout that has each kind of fact."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

GENERATOR = Path(__file__).parents[2] / "config/facts/generate.py"


def field(index: int, flags: int = 0) -> dict[str, Any]:
    return {"type": {"$ref": f"#/{index}"}, "flags": flags}


def types(version: str, properties: dict[str, Any]) -> list[dict[str, Any]]:
    body = {"id": field(0, 2), "tags": field(2), "properties": field(3)}
    return [
        {"$type": "StringType"},
        {"$type": "StringType", "sensitive": True},
        {"$type": "ObjectType", "properties": {}, "additionalProperties": {"$ref": "#/0"}},
        {"$type": "ObjectType", "properties": properties},
        {"$type": "ObjectType", "properties": body},
        {"$type": "ResourceType", "name": f"A.B/things@{version}", "body": {"$ref": "#/4"}},
    ]


def main() -> None:
    versions = {
        "2020-01-01": {"oldKey": field(1), "size": field(0, 2)},
        "2025-01-01": {
            "size": field(0),
            "address": field(0, 2),
            "provisioningState": field(0, 2),
            "seed": field(0, 4),
            "labels": field(2),
        },
    }
    with tempfile.TemporaryDirectory() as checkout:
        for version, properties in versions.items():
            folder = Path(checkout, "generated", version)
            folder.mkdir(parents=True)
            (folder / "types.json").write_text(json.dumps(types(version, properties)))
        table = subprocess.run([GENERATOR, checkout], capture_output=True, text=True, check=True)
    facts = ["address", "seed", "oldKey", "labels"]
    assert table.stdout.split() == ["a.b/things", *(f"properties.{it}" for it in facts)], table
    print("The generator gives each kind of fact")


if __name__ == "__main__":
    main()
