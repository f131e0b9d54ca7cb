"""What the checks that run `armtap serve` beside the fake Azure have in common."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

GROUP = "https://management.azure.com/subscriptions/s/resourceGroups/rg-1"
CLUSTER = f"{GROUP}/providers/Microsoft.ContainerService/managedClusters/aks-1"


@contextmanager
def serving(*command: str, env: dict[str, str] | None = None) -> Iterator[str]:
    """Runs a server, and gives the link that it prints."""
    server = subprocess.Popen(
        [*command, *os.environ["TO_FAKE"].split()],
        env=os.environ | (env or {}),
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        assert server.stderr
        line = next(line for line in server.stderr if "the page is at " in line)
        yield line.split("the page is at ")[1].split()[0].split('"')[0]
    finally:
        server.terminate()
        assert server.wait(40) == 0


def curl(*arguments: str) -> str:
    script = 'eval "$(armtap env --shell sh)" && curl -sSf "$@"'
    return subprocess.check_output(["bash", "-c", script, "-", *arguments], text=True)


def apply(tags: dict[str, str], agent: str = "terraform-provider-azurerm/4.74.0") -> None:
    """Writes the cluster as Terraform would with no `upgrade_settings`, and waits for it."""
    pool = {"name": "system", "count": 1, "mode": "System", "upgradeSettings": {}}
    body: dict[str, Any] = {"tags": tags, "properties": {"agentPoolProfiles": [pool]}}
    curl("-X", "PUT", "-d", "{}", GROUP)
    curl("-A", agent, "-X", "PUT", "-d", json.dumps(body), CLUSTER)
    while json.loads(curl(CLUSTER))["properties"]["provisioningState"] != "Succeeded":
        time.sleep(0.2)
