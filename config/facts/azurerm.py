#!/usr/bin/env python3
"""Writes azurerm.tsv from what `terraform providers schema -json` prints on standard input."""

import json
import sys
from collections.abc import Iterator
from typing import Any


def facts(block: dict[str, Any], path: str) -> Iterator[str]:
    for name, inner in block.get("block_types", {}).items():
        if inner["nesting_mode"] == "set":
            yield f"{path}.{name}\tset"
        yield from facts(inner["block"], f"{path}.{name}")
    for name, attribute in block.get("attributes", {}).items():
        kind = attribute.get("type")
        if not attribute.get("optional") and not attribute.get("required"):
            # Only a nested block is ever copied whole.
            if "." in path:
                yield f"{path}.{name}\tread-only"
        elif isinstance(kind, list) and kind[0] == "set" and isinstance(kind[1], list):
            yield f"{path}.{name}\tset"


if __name__ == "__main__":
    [provider] = json.load(sys.stdin)["provider_schemas"].values()
    schemas = provider["resource_schemas"].items()
    print("\n".join(sorted(line for kind, it in schemas for line in facts(it["block"], kind))))
