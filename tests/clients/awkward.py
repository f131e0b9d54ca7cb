"""Makes up logs that are hard to show: two findings on one resource, or one change in much text."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import count

from fleet import AZ, NOW, OPERATOR, TERRAFORM, Json, document, exchange, write

NAME = "ledger-weu"
CLOCK = (NOW - timedelta(minutes=30) + timedelta(seconds=5 * tick) for tick in count())


def reads(held: Json) -> Json:
    return exchange(NAME, next(CLOCK), TERRAFORM, None, held)


def sets(writer: Json, sent: Json) -> Iterator[Json]:
    return write(NAME, next(CLOCK), writer, sent, sent)


def cluster(**properties: object) -> Json:
    return document() | {"properties": document()["properties"] | properties}


def two_pools() -> Iterator[Json]:
    """Each pool has a loop of its own."""
    [pool] = document()["properties"]["agentPoolProfiles"]
    del pool["name"]
    state = cluster(agentPoolProfiles=[{"name": name} | pool for name in ("batch", "web")])
    yield reads(state)
    for name in ["batch", "web"] * 5:
        sent, held = {"properties": pool | {"upgradeSettings": {}}}, {"properties": pool}
        yield from write(f"{NAME}/agentPools/{name}", next(CLOCK), TERRAFORM, sent, held)


def two_fights() -> Iterator[Json]:
    """Terraform undoes what one writer does to a tag, and what another does to the count."""
    yield reads(document())
    for _ in range(4):
        for rival, changed in (
            (AZ, document() | {"tags": {"env": "test"}}),
            (OPERATOR, document(6)),
        ):
            yield from sets(rival, changed)
            yield from sets(TERRAFORM, document())


def long_list() -> Iterator[Json]:
    """One address comes and goes at the end of a list that no cell has room for."""
    short, long = (
        cluster(
            apiServerAccessProfile={"authorizedIPRanges": [f"192.0.2.{n}/32" for n in range(end)]}
        )
        for end in (30, 31)
    )
    yield reads(short)
    for _ in range(2):
        yield from sets(AZ, long)
        yield from sets(TERRAFORM, short)


def many_rules() -> Iterator[Json]:
    """One value changes far down a network security group."""

    def group(shut: int | None) -> Json:
        rules = [
            {
                "name": f"port-{port}",
                "properties": {"priority": port, "access": "Deny" if port == shut else "Allow"},
            }
            for port in range(2000, 2150)
        ]
        return {"location": "westeurope", "properties": {"securityRules": rules}}

    kinds = "Microsoft.ContainerService/managedClusters", "Microsoft.Network/networkSecurityGroups"
    for entry in (reads(group(None)), *sets(AZ, group(2140))):
        yield entry | {"url": entry["url"].replace(*kinds)}
