#!/usr/bin/env python3
"""Writes pulumi.tsv from the wheel of Pulumi's Azure Native SDK for Python.

pulumi.py WHEEL
"""

import ast
import re
import sys
import zipfile
from collections.abc import Iterator

# The SDK does not say which ARM type a resource is, so each pair is given here.
MODULE = "pulumi_azure_native/containerservice"
CLUSTER = "microsoft.containerservice/managedclusters"
RESOURCES = {
    CLUSTER: "ManagedCluster",
    f"{CLUSTER}/agentpools": "AgentPool",
    f"{CLUSTER}/maintenanceconfigurations": "MaintenanceConfiguration",
}

# For each class of inputs: the name of each input, with its type as the SDK writes that.
Classes = dict[str, dict[str, str]]


def classes(wheel: str, module: str) -> Classes:
    found: Classes = {}
    with zipfile.ZipFile(wheel) as archive:
        files = [it for it in archive.namelist() if re.fullmatch(rf"{module}/\w+\.py", it)]
        for node in (node for it in files for node in ast.parse(archive.read(it)).body):
            if isinstance(node, ast.ClassDef) and node.name.endswith("Args"):
                found[node.name] = dict(inputs(node))
    return found


def inputs(node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and method.returns:
            decorators = " ".join(ast.unparse(it) for it in method.decorator_list)
            if getter := re.search(r"pulumi\.getter(?:\(name='(\w+)'\))?", decorators):
                yield getter[1] or method.name, ast.unparse(method.returns)


def blocks(known: Classes, name: str, path: str = "") -> Iterator[tuple[str, list[str]]]:
    """Each block with the names of its values. `*` is a member of a list, or a key of a map."""
    values: list[str] = []
    inner: list[tuple[str, list[str]]] = []
    for field, kind in known[name].items():
        block = re.search(r"'(\w+Args)'", kind)
        if block:
            members = ".*" * (kind.count("Sequence[") + kind.count("Mapping["))
            inner += blocks(known, block[1], f"{path}.{field}{members}".lstrip("."))
        else:
            values.append(f"{field}.*" if "Mapping[" in kind else field)
    yield from [(path, values)] if values else []
    yield from inner


if __name__ == "__main__":
    known = classes(sys.argv[1], MODULE)
    for arm_type, resource in RESOURCES.items():
        for block, names in blocks(known, f"{resource}Args"):
            print(arm_type, block, " ".join(sorted(names)), sep="\t")
