"""Checks the Compose file and the Kubernetes recipes without a container engine or a cluster.

Each armtap in them is started with the same command and variables, and must pass its own health
check and carry a request. Run inside with-fake-azure, with docker-compose on PATH.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import yaml

from serving import GROUP, serving

ROOT = Path(__file__).parents[2]


def local(variables: dict[str, str], name: str) -> dict[str, str]:
    """The same variables, with the container's volumes under the working directory."""
    for volume in ("data", "certs", "proxy-ca"):
        Path(name, volume).mkdir(parents=True, exist_ok=True)
    return {key: f"{name}{v}" if v.startswith("/") else v for key, v in variables.items()}


def send(proxy: str, bundle: str) -> None:
    request = ["-X", "PUT", "-d", "{}", "-o", os.devnull, GROUP]
    subprocess.run(["curl", "-sSf", "--proxy", proxy, "--cacert", bundle, *request], check=True)
    assert "PRIVATE KEY" not in Path(bundle).read_text()


def check_compose() -> None:
    command = ["docker-compose", "--profile=terraform", "config", "--format=json"]
    environment = os.environ | {"ARMTAP_PROXY_AUTH": "armtap:check"}
    services = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))["services"]
    armtap, terraform = services["armtap"], services["terraform"]
    assert {port["host_ip"] for port in armtap["ports"]} == {"127.0.0.1"}
    assert all(volume["type"] == "bind" for volume in terraform["volumes"])
    client = local(terraform["environment"], "compose")
    with serving("armtap", *armtap["command"], env=local(armtap["environment"], "compose")):
        subprocess.run(armtap["healthcheck"]["test"][1:], check=True, stdout=subprocess.DEVNULL)
        send(client["HTTPS_PROXY"].replace("@armtap:", "@127.0.0.1:"), client["SSL_CERT_FILE"])


def check_pod(name: str, pod: dict[str, Any]) -> None:
    [sidecar], [client] = pod["initContainers"], pod["containers"]
    assert "armtap-data" not in {mount["name"] for mount in client["volumeMounts"]}
    variables = {each["name"]: each.get("value", "127.0.0.1") for each in sidecar["env"]}
    wanted = {each["name"]: each["value"] for each in client["env"]}
    bundle = Path(variables["ARMTAP_CA_BUNDLE"])
    assert str(bundle.parent) in wanted["SSL_CERT_DIR"].split(":")
    with serving("armtap", *sidecar["args"], env=local(variables, name)):
        probe = sidecar["startupProbe"]["httpGet"]
        health = f"http://127.0.0.1:{probe['port']}{probe['path']}"
        subprocess.run(["curl", "-sSf", "-o", os.devnull, health], check=True)
        send(wanted["HTTPS_PROXY"], f"{name}{bundle}")


def main() -> None:
    check_compose()
    recipes = {
        file.stem: list(yaml.safe_load_all(file.read_text()))
        for file in ROOT.glob("config/kubernetes/*.yaml")
    }
    crossplane = recipes["crossplane"][0]["spec"]["deploymentTemplate"]
    check_pod("crossplane", crossplane["spec"]["template"]["spec"])
    check_pod("capz", recipes["capz-aso-patch"][0]["spec"]["template"]["spec"])
    print("Compose and both sidecar recipes start, pass their health checks and carry a request")


if __name__ == "__main__":
    main()
