"""Makes up a day and a half of traffic to 137 clusters, 100 of which resync every 15 minutes."""

import copy
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TEAMS = ["billing", "checkout", "identity", "ledger", "search", "shipping", "storefront"]
NAMES = [f"{TEAMS[n % 7]}-{['weu', 'neu', 'eus'][n % 3]}-{n:03}" for n in range(137)]
# One that resyncs and was changed yesterday, and three that loop.
CHANGED = NAMES[42]
LOOPING = NAMES[100:103]
NOW = datetime.now(UTC).replace(microsecond=0)
YESTERDAY = NOW - timedelta(hours=33)

OPERATOR = {"tool": "aso", "appid": "c1", "oid": "6f1c2a90-41d7-4c0b-9a55-0c3e7b1d2f64"}
TERRAFORM = {"tool": "azurerm", "appid": "a1", "oid": "b83e5d17-92ac-4f60-8e21-5a7c90d4e3b8"}
AZ = {"tool": "az", "appid": "a1", "oid": "27d9f0c4-6b35-4e8a-b1f7-d2a64c815e09"}
SETTINGS = f'''[writers]
"{OPERATOR["oid"]}" = "Platform"
"{TERRAFORM["oid"]}" = "Release pipeline"
'''


def document(count: int = 3, version: str = "1.32.4", surge: bool = True) -> Json:
    pool = {"name": "system", "mode": "System", "count": count, "vmSize": "Standard_D4s_v5"}
    upgrades = {"upgradeSettings": {"maxSurge": "10%"} if surge else {}}
    properties = {"kubernetesVersion": version, "agentPoolProfiles": [pool | upgrades]}
    return {"location": "westeurope", "tags": {"env": "prod"}, "properties": properties}


def exchange(name: str, time: datetime, writer: Json, sent: Json | None, held: Json) -> Json:
    held = copy.deepcopy(held)
    held["properties"]["provisioningState"] = "Succeeded"
    group = f"subscriptions/s/resourceGroups/rg-{name.split('-')[0]}"
    path = f"{group}/providers/Microsoft.ContainerService/managedClusters/{name}"
    return {
        "v": 1,
        "time": time.isoformat(),
        "method": "PUT" if sent else "GET",
        "url": f"https://management.azure.com/{path}?api-version=2025-10-01",
        "status": 200,
        "writer": writer,
        "request": {"body": sent} if sent else {},
        "response": {"body": held},
    }


def write(name: str, time: datetime, writer: Json, sent: Json, held: Json) -> Iterator[Json]:
    yield exchange(name, time, writer, sent, held)
    yield exchange(name, time + timedelta(seconds=1), writer, None, held)


def story(number: int, name: str) -> Iterator[Json]:
    start, state = NOW - timedelta(hours=36, seconds=2 * number), document()
    yield exchange(name, start - timedelta(seconds=1), OPERATOR, None, state)
    if number < 100:
        for time in (start + timedelta(minutes=15 * n) for n in range(144)):
            if name == CHANGED and time > YESTERDAY and state == document():
                state = document(count=5)
                yield from write(name, YESTERDAY, AZ, state, state)
            yield from write(name, time, OPERATOR, state, state)
    elif name in LOOPING:
        for time in (NOW - timedelta(minutes=3 * n, seconds=number) for n in range(150, 0, -1)):
            yield from write(name, time, TERRAFORM, document(surge=False), state)
    else:
        upgraded = document(version="1.33.2")
        yield from write(name, start + timedelta(minutes=9 * number), TERRAFORM, upgraded, upgraded)


def traffic() -> Iterator[Json]:
    return (entry for number, name in enumerate(NAMES) for entry in story(number, name))


def save(file: Path, entries: Iterable[Json]) -> None:
    entries = sorted(entries, key=lambda entry: entry["time"])
    lines = (json.dumps(entry | {"seq": seq}) + "\n" for seq, entry in enumerate(entries, 1))
    file.write_text("".join(lines))
