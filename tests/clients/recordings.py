"""Checks replay, export and anonymizing against recordings of real traffic.

recordings.py SHARED_FOLDER
"""

import http.client
import json
import re
import ssl
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

# A partner id in a User-Agent names the tool, and stays.
GUID = re.compile(r"(?<!pid-)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def armtap(*arguments: str | Path, stdin: str | None = None) -> str:
    done = subprocess.run(["armtap", *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def verdict(recording: str) -> list[Any]:
    findings = json.loads(armtap("report", "--format=json", "-", stdin=recording))["findings"]
    facts = ("rule", "severity", "active", "count", "evidence")
    return [
        [*(finding[fact] for fact in facts), [suspect["cause"] for suspect in finding["suspects"]]]
        for finding in findings
    ]


def check_exports(har: Path) -> None:
    original = verdict(har.read_text())
    plain = armtap("export", har)
    anonymous = armtap("export", "--anonymize", har)
    for export in (plain, anonymous, armtap("export", "--format=har", har)):
        assert verdict(export) == original, f"{har.name}: an export gives other findings"
        assert not re.search("CANARY-SECRET|FAKE-[A-Z-]*SECRET", export), f"{har.name}: a secret"
    names = re.findall(r"/resourceGroups/([\w-]+)/[\w./]+/managedClusters/([\w-]+)", plain)
    for private in {*GUID.findall(plain), *(name for pair in names for name in pair)}:
        assert private not in anonymous, f"{har.name}: {private} was not anonymized"


def check_replay(har: Path) -> int:
    """Sends a recording its own cluster and pool requests, and says how many there were."""
    server = subprocess.Popen(
        ["armtap", "replay", "--allow-unused-writes", har],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert server.stdout
    variables: dict[str, str] = {}
    while "AZURE_CONFIG_DIR" not in variables:
        variables.update([re.findall(r"export (\w+)='(.*)'", server.stdout.readline())[0]])
    context = ssl.create_default_context(cafile=variables["SSL_CERT_FILE"])
    proxy = urlsplit(variables["HTTPS_PROXY"]).netloc
    connection = http.client.HTTPSConnection(proxy, context=context, timeout=30)
    connection.set_tunnel("management.azure.com")
    requests = [entry["request"] for entry in json.loads(har.read_text())["log"]["entries"]]
    own = [each for each in requests if "/microsoft.containerservice/" in each["url"].lower()]
    try:
        for request in own:
            body = request.get("postData", {}).get("text", "").encode()
            connection.request(request["method"], request["url"].split(".com", 1)[1], body)
            connection.getresponse().read()
    finally:
        server.terminate()
        _, errors = server.communicate()
    assert server.returncode == 0, f"{har.name}: {errors}"
    return len(own)


def main() -> None:
    shared = Path(sys.argv[1])
    healthy = sorted(shared.glob("recordings/healthy/*.har"))
    folders = ("faults", "verdicts", "reports", "planted", "wide")
    others = [sorted(shared.glob(f"recordings/{folder}/*.har")) for folder in folders]
    others.append(sorted(shared.glob("captures/*.har")))
    assert healthy and all(others)
    requests = sum(check_replay(har) for har in healthy)
    print(f"{len(healthy)} recordings answered their own {requests} AKS requests with no miss")
    everything = [har for folder in (*others, healthy) for har in folder]
    for har in everything:
        check_exports(har)
    print(f"{len(everything)} recordings give the same findings exported and anonymized")


if __name__ == "__main__":
    main()
