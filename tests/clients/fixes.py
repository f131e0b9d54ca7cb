"""Has real Terraform plan the HCL that armtap prints for each field that it maps to azurerm.

Run it inside with-fake-azure. It also checks the facts that come from the provider's schema.

fixes.py PLUGIN_DIR
"""

import copy
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CONFIG = Path(__file__).parents[2] / "config"
TABLES = tomllib.loads((CONFIG / "clients/azurerm.toml").read_text())
GROUP = "/subscriptions/22222222-2222-4222-8222-222222222222/resourceGroups/rg"
GUID = "33333333-3333-4333-8333-333333333333"
CLUSTER = "Microsoft.ContainerService/managedClusters"
PROVIDER = """terraform {
  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "4.74.0" }
  }
}
provider "azurerm" {
  features {}
  resource_provider_registrations = "none"
}
"""


def arm_id(path: str) -> str:
    return f"{GROUP}/providers/{path}"


SUBNET = arm_id("Microsoft.Network/virtualNetworks/v/subnets/s")
# What Azure might hold, by the last key of a path. A field that has a list of values takes each.
SAMPLES: Json = {
    "location": "westeurope",
    "kubernetesVersion": "1.33.2",
    "orchestratorVersion": "1.33.2",
    "dnsPrefix": "shop",
    "fqdnSubdomain": "shop",
    "nodeResourceGroup": "nodes",
    "diskEncryptionSetID": arm_id("Microsoft.Compute/diskEncryptionSets/d"),
    "authorizedIPRanges": ["192.0.2.0/24"],
    "subnetId": SUBNET,
    "vnetSubnetID": SUBNET,
    "adminGroupObjectIDs": [GUID],
    "tenantID": GUID,
    "clientId": GUID,
    "rotationPollInterval": "2m",
    "logAnalyticsWorkspaceResourceID": arm_id("Microsoft.OperationalInsights/workspaces/logs"),
    "scan-interval": "10s",
    "scale-down-unneeded-time": "10m",
    "podCidr": "10.1.0.0/16",
    "serviceCidr": "10.2.0.0/16",
    "dnsServiceIP": "10.2.0.10",
    "intervalHours": 48,
    "adminUsername": "azureuser",
    "keyData": "ssh-rsa AAAAB3NzaC1yc2E",
    "noProxy": ["localhost"],
    "vmSize": "Standard_D4s_v3",
    "availabilityZones": ["1", "2"],
    "nodeTaints": ["a=b:NoSchedule"],
    "maxSurge": "10%",
    **dict.fromkeys(["count", "minCount", "maxCount", "maxPods", "osDiskSizeGB"], 30),
    **dict.fromkeys(["idleTimeoutInMinutes", "drainTimeoutInMinutes"], 20),
    "nodeSoakDurationInMinutes": 5,
    **{key: {"a.b/c": "${x}"} for key in ("tags", "nodeLabels")},
}

# Each resource as a user would have it. What a snippet sets takes the place of the same argument.
CONFIGURATIONS = {
    CLUSTER: ("dns_prefix", "identity", "default_node_pool"),
    f"{CLUSTER}/agentPools": ("kubernetes_cluster_id",),
    "Microsoft.Network/applicationGateways": ("gateway",),
}
ARGUMENTS = {
    "name": 'name = "a"',
    "location": 'location = "westeurope"',
    "resource_group_name": 'resource_group_name = "rg"',
    "dns_prefix": 'dns_prefix = "a"',
    "identity": 'identity { type = "SystemAssigned" }',
    "default_node_pool": 'default_node_pool { name = "system" }',
    "kubernetes_cluster_id": f'kubernetes_cluster_id = "{GROUP}/providers/{CLUSTER}/a"',
    "gateway": Path(__file__).with_name("gateway.hcl").read_text(),
}
# The user has these already, or Azure would not hold the field that the snippet sets.
COMPANIONS = {
    "default_node_pool": 'name = "system"',
    "service_principal": 'client_secret = "x"',
}
RIVALS = {"dns_prefix_private_cluster": "dns_prefix", "service_principal": "identity"}


def put(document: Json, path: str, value: Any) -> None:
    *outer, last = path.split(".")
    for key in outer:
        name = key.removesuffix("[*]")
        inside = document.setdefault(name, {} if name == key else [{}])
        document = inside if name == key else inside[0]
    document[last] = value


def samples(path: str, field: Json) -> list[Any]:
    """Values for a field that can be set, each as Azure may spell it; none for a whole block."""
    key = path.rsplit(".", 1)[-1]
    if "allowed" in field:
        return [value.upper() for value in field["allowed"]]
    if key in SAMPLES:
        return [SAMPLES[key]]
    return [True] if re.match("enable|disable", key) else []


def fix(path: str, rounds: list[tuple[Json, Json, Json]]) -> Json:
    """The fix for a writer that, in each round, reads a state, sends a body and leaves a state."""
    entries: list[Json] = []

    def exchange(method: str, sent: Json | None, status: int, answer: Json) -> None:
        request = {
            "method": method,
            "url": f"https://management.azure.com{arm_id(path)}?api-version=2025-10-01",
            "headers": [{"name": "User-Agent", "value": "terraform-provider-azurerm/4.74.0"}],
            "postData": sent and {"text": json.dumps(sent)},
        }
        response = {"status": status, "headers": [], "content": {"text": json.dumps(answer)}}
        time = f"2026-03-01T09:00:{len(entries):02}Z"
        entries.append({"startedDateTime": time, "request": request, "response": response})

    for read, sent, left in rounds:
        exchange("GET", None, 200, read)
        exchange("PUT", sent, 200, left)
        exchange("GET", None, 200, left)
    har = json.dumps({"log": {"version": "1.2", "entries": entries}})
    command = ["armtap", "report", "--format=json", "--fail-on=never", "-"]
    report = subprocess.run(command, input=har, capture_output=True, text=True, check=True)
    found: Json = json.loads(report.stdout)["findings"][0].get("fix", {})
    return found


def is_argument(schema: Json, name: str) -> bool:
    """Whether a dotted name is that of an argument, rather than of a block."""
    first, _, rest = name.partition(".")
    if rest:
        return is_argument(schema["block_types"][first]["block"], rest)
    return first in schema["attributes"]


def snippets(table: Json, schema: Json, is_inline: bool) -> Iterator[tuple[str, str]]:
    """For each field of a table, the HCL that ignores it and the HCL that sets it."""
    fields = {
        path: {"name": field} if isinstance(field, str) else field
        for path, field in table["fields"].items()
    }
    resource_type = CLUSTER if is_inline or table["type"] == "*" else table["type"]
    target = resource_type.replace("/agentPools", "/a/agentPools") + "/a"
    base: Json = {"properties": {"mode": "System" if is_inline else "User"}}
    for path, field in fields.items():
        if field.get("required"):
            put(base, path, samples(path, field)[0])

    def document(path: str, value: Any) -> Json:
        own = copy.deepcopy(base)
        put(own, path, value)
        pools = [{"name": "system", **own["properties"]}]
        return {"properties": {"agentPoolProfiles": pools}} if is_inline else own

    for path, field in fields.items():
        if is_inline and field.get("replaces"):
            continue  # only a spot pool has it, which is never the default one
        values = samples(path, field)
        is_map = bool(values) and isinstance(values[0], dict)
        ours, theirs = ({"a.b/c": "1"}, {"a.b/c": "2"}) if is_map else ("ours", "theirs")
        fight = (document(path, theirs), document(path, ours), document(path, ours))
        ignoring = fix(target, [fight] * 4)
        if "bears on security" not in ignoring["advice"]:
            yield f"{path}, ignored", ignoring["snippet"]
        if field.get("translated") or is_inline and "inline" in field:
            continue
        # An add-on is a block in ARM, and armtap sets only values.
        is_add_on = path.rsplit(".", 1)[0] == "properties.addonProfiles"
        assert values or is_add_on or not is_argument(schema, field["name"]), f"no sample: {path}"
        for value in values:
            held, unset = document(path, value), document(path, None)
            # No one story gets a value printed for every field: a guard's is seldom adopted.
            other = value + 1 if type(value) is int else ours
            rewritten = [(held, document(path, other), held)] * 3
            not_sent = [(held, unset, held)] * 3
            respelt = [(held, document(path, str(value).title()), held)] * 3
            stories = (rewritten, [(held, held, held), *not_sent], not_sent, respelt)
            fixes = (fix(target, story) for story in stories)
            printed = (it["snippet"] for it in fixes if it.get("language") == "hcl")
            snippet = next((it for it in printed if "lifecycle" not in it), None)
            assert snippet, f"nothing sets {path} to {value}"
            yield f"{path} = {value}", snippet


def resource(resource_type: str, kind: str, number: int, snippet: str) -> str:
    own = ["name", *CONFIGURATIONS[resource_type]]
    own += [] if resource_type.endswith("agentPools") else ["location", "resource_group_name"]
    given = re.findall(r"^(\w+) [={]", snippet, re.MULTILINE)
    taken = {*given, *(RIVALS.get(name) for name in given)}
    for block, companion in COMPANIONS.items():
        snippet = snippet.replace(f"{block} {{\n", f"{block} {{\n{companion}\n")
    lines = [ARGUMENTS[name] for name in own if name not in taken]
    if 'outbound_type = "none"' in snippet:
        lines.append('bootstrap_profile { artifact_source = "Cache" }')
    return "\n".join([f'resource "{kind}" "r{number}" {{', *lines, snippet, "}\n"])


def main(plugins: str, folder: str) -> None:
    def terraform(*arguments: str) -> subprocess.CompletedProcess[str]:
        command = ["terraform", f"-chdir={folder}", *arguments]
        environment = {**os.environ, "HTTPS_PROXY": "http://127.0.0.1:8443"}
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    Path(folder, "main.tf").write_text(PROVIDER)
    terraform("init", f"-plugin-dir={plugins}").check_returncode()
    schemas = terraform("providers", "schema", "-json").stdout
    facts = subprocess.check_output(CONFIG / "facts/azurerm.py", input=schemas, text=True)
    assert facts == (CONFIG / "facts/azurerm.tsv").read_text(), "azurerm.tsv is out of date"
    [provider] = json.loads(schemas)["provider_schemas"].values()
    kinds = {table["type"]: table.get("kind") for table in TABLES["resource"]}
    cases = []
    for table in TABLES["resource"]:
        schema = provider["resource_schemas"][table.get("kind", kinds[CLUSTER])]["block"]
        for is_inline in {False, "inline" in table}:
            resource_type = CLUSTER if is_inline or table["type"] == "*" else table["type"]
            cases += [(resource_type, *each) for each in snippets(table, schema, is_inline)]
    for number, (resource_type, _, snippet) in enumerate(cases):
        text = resource(resource_type, kinds[resource_type], number, snippet)
        Path(folder, f"{number}.tf").write_text(text)
    done = terraform("plan", "-json", "-input=false")
    messages = map(json.loads, done.stdout.splitlines())
    errors = [it["diagnostic"] for it in messages if it["@level"] == "error"]
    for error in errors:
        _, name, snippet = cases[int(error["range"]["filename"].removesuffix(".tf"))]
        print(f"{name}: {error['summary']} {error['detail']}\n{snippet}\n")
    assert done.returncode == 0 and not errors, f"Terraform gave {len(errors)} errors"
    print(f"Terraform plans all {len(cases)} snippets")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], scratch)
