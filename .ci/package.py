#!/usr/bin/env python3
"""Builds this system's wheel and archive into dist/. Needs maturin and, on Linux, ziglang."""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
DIST = ROOT / "dist"
# With zig as the linker, the binary needs only glibc 2.17, whatever this machine has.
OLD_GLIBC = ["--zig", "--compatibility", "manylinux2014"]


def notices() -> Iterator[str]:
    """The licences of what is compiled in, most of which ask to go along with a binary."""
    yield (ROOT / "config/facts/README.md").read_text(encoding="utf-8").split("\n\n")[1]
    yield "The source of each crate below is at https://crates.io/crates/NAME."
    command = [
        "cargo",
        "metadata",
        "--locked",
        "--format-version=1",
        "--filter-platform=host-tuple",
    ]
    holders: dict[str, list[str]] = {}
    for crate in json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]:
        if crate["source"]:
            files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
            texts = [
                file.read_text(encoding="utf-8", errors="replace")
                for file in files
                if file.is_file() and file.name.upper().startswith(("LICEN", "NOTICE"))
            ]
            for text in texts or [crate["license"]]:
                holders.setdefault(text, []).append(crate["name"])
    for text, names in holders.items():
        yield f"==== {', '.join(names)} ====\n\n{text}"


def main() -> None:
    (ROOT / "LICENSE-THIRD-PARTY").write_text("\n\n".join(notices()), encoding="utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        maturin = [sys.executable, "-m", "maturin", "build", "--release", "--out", scratch]
        subprocess.run(maturin + OLD_GLIBC * (sys.platform == "linux"), cwd=ROOT, check=True)
        [wheel] = Path(scratch).glob("*.whl")
        _, version, _, _, platforms = wheel.stem.split("-")
        name = f"armtap-{version}-{platforms.split('.')[0]}"
        folder = Path(scratch, name)
        with zipfile.ZipFile(wheel) as content:
            content.extractall(Path(scratch, "wheel"))
        shutil.move(Path(scratch, "wheel", f"armtap-{version}.data", "scripts"), folder)
        [binary] = folder.iterdir()
        binary.chmod(0o755)
        for file in (ROOT / "README.md", *ROOT.glob("LICENSE-*")):
            shutil.copy(file, folder)
        form = "zip" if sys.platform == "win32" else "gztar"
        print(shutil.make_archive(str(DIST / name), form, scratch, name))
        print(shutil.copy(wheel, DIST))


if __name__ == "__main__":
    main()
