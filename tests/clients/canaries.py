"""Plants a canary at every field that Microsoft marks secret, and looks for it in an export."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FACTS = Path(__file__).parents[2] / "config/facts/types.tsv"
ARM = "https://management.azure.com"
GROUP = "/subscriptions/22222222-2222-2222-2222-222222222222/resourceGroups/rg"

# A method, a path, a request's body, a status and a response's body.
Exchange = tuple[str, str, Any, int, Any]


def document(field: str, canary: Any) -> Any:
    for step in reversed(re.findall(r"\[\*\]|[^.\[]+", field)):
        canary = [canary] if step == "[*]" else {step.replace("*", "entry"): canary}
    return canary


def exchanges(kind: str, field: str, canary: str) -> Iterator[Exchange]:
    """Each way in which a resource's document goes over the wire."""
    provider, *types = kind.split("/")
    path = f"{GROUP}/providers/{provider}" + "".join(f"/{each}/n" for each in types)
    body = document(field, canary)
    yield "PUT", path, body, 200, body
    yield "PATCH", path.upper(), document(field.upper(), canary), 400, {"message": f"No {canary}"}
    yield "GET", path, None, 200, document(field, {"name": canary, "inner": [canary]})
    yield "GET", path.removesuffix("/n"), None, 200, {"value": [body]}
    yield "GET", f"{GROUP}/resources", None, 200, {"value": [body | {"type": kind}]}
    if len(types) > 1:
        yield "GET", path.rsplit("/", 2)[0], None, 200, {"properties": {types[-1]: [body]}}
    batch = {"requests": [{"httpMethod": "PUT", "url": path, "content": body}]}
    yield "POST", "/batch", batch, 200, {"responses": [{"content": body | {"id": path}}]}
    template = {"properties": {"template": {"resources": [body | {"type": kind}]}}}
    yield "PUT", f"{GROUP}/providers/Microsoft.Resources/deployments/d", template, 200, template


def entry(exchange: Exchange) -> dict[str, Any]:
    method, path, sent, status, received = exchange
    request: dict[str, Any] = {"method": method, "url": ARM + path, "headers": []}
    if sent is not None:
        request["postData"] = {"text": json.dumps(sent)}
    response = {"status": status, "headers": [], "content": {"text": json.dumps(received)}}
    return {"startedDateTime": "2026-01-01T00:00:00Z", "request": request, "response": response}


def main() -> None:
    rows = (line.split("\t") for line in FACTS.read_text().splitlines())
    fields = [(row[0], field) for row in rows for secrets in row[3:4] for field in secrets.split()]
    entries = [
        entry(exchange)
        for number, (kind, field) in enumerate(fields)
        for exchange in exchanges(kind, field, f"CNRY{number}x")
    ]
    har = json.dumps({"log": {"entries": entries}})
    done = subprocess.run(["armtap", "export", "-"], input=har, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert fields and len(lines) == len(entries), done.stderr
    kept = sorted({fields[int(number)] for number in re.findall(r"CNRY(\d+)x", done.stdout)})
    assert not kept, f"A canary survives at {len(kept)} of {len(fields)} fields: {kept}"
    assert all("redacted:" in line for line in lines), "A body was left out, not redacted"
    print(f"No canary survives at {len(fields)} secret fields, in {len(entries)} exchanges")


if __name__ == "__main__":
    main()
