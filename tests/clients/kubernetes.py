"""Has a real API server judge the sidecar recipes, and promtool the alerts.

Run inside with-fake-azure, with etcd, kube-apiserver, kubectl and promtool on PATH. There is no
node, so nothing is started: each pod is a server-side dry run at the `restricted` level.
"""

import json
import os
import re
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from serving import serving

Json = dict[str, Any]

RECIPES = Path(__file__).parents[2] / "config/kubernetes"
TOKEN = secrets.token_hex()
ETCD = "etcd --data-dir=etcd --listen-client-urls={0} --advertise-client-urls={0}"
API_SERVER = """kube-apiserver --etcd-servers={0} --bind-address=127.0.0.1 --cert-dir=pki
    --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens.csv
    --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=https://localhost
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"""
# A controller that meets the level by itself, and whose pod gives the sidecar nothing.
MANAGER = {
    "name": "manager",
    "image": "controller",
    "env": [{"name": "OWN", "value": "kept"}],
    "securityContext": {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}
# For each alert, a series that must set it off within an hour, and one that must not.
SERIES = {
    "ArmWriteLoop": ('armtap_active_findings{severity="error"}', "1x60", "1x5 0x55"),
    "ArmtapNotRecording": ("armtap_gaps_total", "0x30 1x30", "3x60"),
    "ArmtapAnalysisFailed": ("armtap_analysis_failures_total", "0x30 1x30", "0x60"),
    "ArmtapCaExpires": ("armtap_ca_expiry_timestamp_seconds", "86400x60", "31536000x60"),
}


def recipe(name: str) -> list[Json]:
    return list(yaml.safe_load_all((RECIPES / f"{name}.yaml").read_text()))


def kubectl(*arguments: str, sending: Json | None = None) -> subprocess.CompletedProcess[str]:
    access = ["--server=https://127.0.0.1:6443", "--certificate-authority=pki/apiserver.crt"]
    command = ["kubectl", *access, f"--token={TOKEN}", "--warnings-as-errors", *arguments]
    return subprocess.run(command, input=json.dumps(sending), capture_output=True, text=True)


def accepted(*arguments: str, sending: Json | None = None) -> Any:
    done = kubectl(*arguments, "--output=json", sending=sending)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextmanager
def api_server() -> Iterator[None]:
    Path("tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", "accounts.key"], check=True)
    with open("servers.log", "w") as log:
        commands = (each.format("http://127.0.0.1:2379").split() for each in (ETCD, API_SERVER))
        servers = [subprocess.Popen(command, stderr=log) for command in commands]
    try:
        deadline = time.monotonic() + 120
        while kubectl("get", "namespace", "default").returncode != 0:
            is_starting = time.monotonic() < deadline and all(it.poll() is None for it in servers)
            assert is_starting, Path("servers.log").read_text()[-3000:]
            time.sleep(1)
        yield
    finally:
        for server in servers:
            server.kill()
            server.wait()


def deployment(name: str, template: Json) -> Json:
    labels = {"app": name}
    template = template | {"metadata": template.get("metadata", {}) | {"labels": labels}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def check_pod(of: Json) -> None:
    """The level is enforced on pods. Of a deployment, the server only warns."""
    spec = of["spec"]["template"]["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
    dry_run = ["create", "--filename=-", "--dry-run=server"]
    [sidecar] = accepted(*dry_run, sending=pod)["spec"]["initContainers"]
    assert (sidecar["name"], sidecar["restartPolicy"]) == ("armtap", "Always")
    del spec["initContainers"][0]["securityContext"]
    assert "violates PodSecurity" in kubectl(*dry_run, sending=pod).stderr


def check_sidecars() -> None:
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    accepted("label", "namespace", "default", *levels)
    accepted("create", "serviceaccount", "default")

    controller = deployment("capz", {"spec": {"containers": [MANAGER]}})
    accepted("create", "--filename=-", sending=controller)
    patch = f"--patch-file={RECIPES / 'capz-aso-patch.yaml'}"
    patched = accepted("patch", "deployment", "capz", patch, "--dry-run=server")
    [manager] = patched["spec"]["template"]["spec"]["containers"]
    assert {"OWN", "HTTPS_PROXY"} <= {variable["name"] for variable in manager["env"]}
    check_pod(patched)

    # Crossplane fills in the provider's image and the selector.
    template = recipe("crossplane")[0]["spec"]["deploymentTemplate"]["spec"]["template"]
    template["spec"]["containers"][0]["image"] = "provider"
    provider = deployment("crossplane", template)
    check_pod(accepted("create", "--filename=-", "--dry-run=server", sending=provider))


def check_alerts() -> None:
    [rules] = [it["spec"] for it in recipe("alerts") if it["kind"] == "PrometheusRule"]
    Path("rules.yaml").write_text(yaml.safe_dump(rules))
    subprocess.run(["promtool", "check", "rules", "rules.yaml"], check=True)
    alerts = {rule["alert"]: rule["expr"] for group in rules["groups"] for rule in group["rules"]}

    def trial(alert: str, values: str, firing: int) -> Json:
        count = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
        wanted = {"expr": count, "eval_time": "1h", "exp_samples": [{"value": firing}]}
        series = {"series": SERIES[alert][0], "values": values}
        return {"interval": "1m", "input_series": [series], "promql_expr_test": [wanted]}

    trials = [trial(alert, SERIES[alert][2 - on], on) for alert in alerts for on in (0, 1)]
    Path("trials.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": trials}))
    subprocess.run(["promtool", "test", "rules", "trials.yaml"], check=True)

    with serving("armtap", "serve", env={"ARMTAP_API_TOKEN": TOKEN}):
        request = ["-H", f"Authorization: Bearer {TOKEN}", "http://127.0.0.1:8481/metrics"]
        metrics = subprocess.check_output(["curl", "-sSf", *request], text=True)
    used = set(re.findall(r"armtap_\w+", " ".join(alerts.values())))
    assert used <= set(re.findall(r"^armtap_\w+", metrics, re.MULTILINE)), metrics


def main() -> None:
    os.environ["ARMTAP_DATA_DIR"] = "data"
    with api_server():
        check_sidecars()
    check_alerts()
    print("The API server admits both sidecars as restricted, and each alert fires when it should")


if __name__ == "__main__":
    main()
