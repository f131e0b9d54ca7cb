#!/usr/bin/env python3
"""Prints the table of facts about every ARM type, from a checkout of Azure/bicep-types-az.

    config/facts/generate.py CHECKOUT >config/facts/types.tsv

A type is described as of its newest API version, except that a field that was ever secret stays so.
"""

import collections
import json
import re
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Facts = dict[str, set[str]]

COLUMNS = ("read_only", "write_only", "secret", "maps")
READ_ONLY, WRITE_ONLY = 2, 4  # a property's flags
DEEPEST = 11
# What armtap takes to hold for every type, and so need not be repeated for each.
UNIVERSAL = re.compile(
    r"(.*\.)?(etag|provisioningState|systemData|resourceGuid)|tags"
    r"|identity\.(principalId|tenantId|userAssignedIdentities(\.\*\.(clientId|principalId))?)",
    re.IGNORECASE,
)


class Walk:
    """The facts of one resource type at one API version."""

    def __init__(self, types: list[Json], body: Json) -> None:
        self.types = types
        self.facts: Facts = collections.defaultdict(set)
        self.writable: set[str] = set()
        self.visit(body, "", ())
        self.facts["read_only"] -= self.writable  # writable in one variant of a union

    def visit(self, reference: Json, path: str, seen: tuple[int, ...]) -> None:
        index = int(reference["$ref"].removeprefix("#/"))
        node, inner = self.types[index], (*seen, index)
        if node.get("sensitive"):
            self.facts["secret"].add(path)
        fields = node.get("properties") or node.get("baseProperties") or {}
        is_far_reference = {"id", "properties"} <= fields.keys() and path.count("properties") >= 3
        if index in seen or len(seen) > DEEPEST or is_far_reference:
            return
        for name, field in fields.items():
            if path or name not in ("id", "name", "type", "apiVersion"):
                self.visit_field(field, f"{path}.{name}".lstrip("."), inner)
        if "additionalProperties" in node and path:
            self.facts["maps"] |= set() if fields else {path}
            self.visit(node["additionalProperties"], path + ".*", inner)
        if "itemType" in node:
            self.visit(node["itemType"], path + "[*]", inner)
        variants = node.get("elements", [])
        for variant in variants.values() if isinstance(variants, dict) else variants:
            self.visit(variant, path, inner)

    def visit_field(self, field: Json, path: str, seen: tuple[int, ...]) -> None:
        if field["flags"] & READ_ONLY:
            self.facts["read_only"].add(path)
            return
        if field["flags"] & WRITE_ONLY:
            self.facts["write_only"].add(path)
        self.writable.add(path)
        self.visit(field["type"], path, seen)


def row(name: str, facts: Facts) -> str:
    def cell(column: str) -> str:
        paths = sorted(facts.get(column, ()))
        return " ".join(path for path in paths if not UNIVERSAL.fullmatch(path))

    return "\t".join([name, *map(cell, COLUMNS)]).rstrip("\t")


def main(checkout: str) -> None:
    versions: dict[str, dict[str, Facts]] = collections.defaultdict(dict)
    for file in sorted(Path(checkout, "generated").rglob("types.json")):
        types = json.loads(file.read_text(encoding="utf-8"))
        for node in types:
            if node["$type"] == "ResourceType" and node.get("writableScopes", True):
                name, version = node["name"].lower().split("@")
                versions[name][version] = Walk(types, node["body"]).facts
    if not versions:
        sys.exit(f"{checkout} has no generated/**/types.json; name a checkout of bicep-types-az")
    for name, history in sorted(versions.items()):
        secrets = set().union(*(each["secret"] for each in history.values()))
        print(row(name, history[max(history)] | {"secret": secrets}))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
