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
def server(
    *command: str, env: dict[str, str] | None = None
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Runs a server, and gives it with the link that it prints."""
    process = subprocess.Popen(
        [*command, *os.environ["TO_FAKE"].split()],
        env=os.environ | (env or {}),
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        assert process.stderr
        line = next(line for line in process.stderr if "the page is at " in line)
        yield process, line.split("the page is at ")[1].split()[0].split('"')[0]
    finally:
        process.terminate()
        assert process.wait(40) == 0


@contextmanager
def serving(*command: str, env: dict[str, str] | None = None) -> Iterator[str]:
    with server(*command, env=env) as (_, link):
        yield link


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
