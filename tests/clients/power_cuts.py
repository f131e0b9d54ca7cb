"""Cuts the power under load, and measures what the log has lost. Needs root and a loop device.

power_cuts.py CUTS    (inside with-fake-azure)

The data directory is on ext4 in a file. A cut freezes armtap and copies that file, which has only
what the kernel has sent to the device. The next round goes on from the copy.
"""

import http.client
import itertools
import json
import os
import random
import signal
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

GROUPS = f"/subscriptions/{os.environ['ARM_SUBSCRIPTION_ID']}/resourceGroups"
CLIENTS = 4
# Small enough that sealing and retention go on during the cuts.
OPTIONS = [*os.environ["TO_FAKE"].split(), "--scope=all", "--max-size=8MiB"]
ANNOUNCE = 'cp "$SSL_CERT_FILE" ca.pem; echo "${HTTPS_PROXY#http://}"; exec cat'

numbers = itertools.count()
# When each write was answered, by its number.
answered: dict[int, float] = {}


def call(*command: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done


def start(kind: str) -> tuple[subprocess.Popen[str], str]:
    """Starts `serve` or `run`, and gives its proxy's address."""
    command = ["armtap", kind, *OPTIONS, *(["--", "sh", "-c", ANNOUNCE] if kind == "run" else [])]
    pipe = subprocess.PIPE
    proxy = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    assert proxy.stdout
    assert proxy.stderr
    if kind == "run":
        return proxy, proxy.stdout.readline().strip()
    assert any("the page is at" in line for line in proxy.stderr)
    Path("ca.pem").write_text(call("armtap", "ca").stdout)
    return proxy, "127.0.0.1:8480"


def load(address: str) -> None:
    context = ssl.create_default_context(cafile="ca.pem")
    connection = http.client.HTTPSConnection(address, context=context, timeout=30)
    connection.set_tunnel("management.azure.com")
    try:
        for number in numbers:
            noise = [random.randrange(10**9) for _ in range(500)]
            body = json.dumps({"location": "westeurope", "properties": {"noise": noise}})
            connection.request("PUT", f"{GROUPS}/g{number % 20}?n={number}", body)
            connection.getresponse().read()
            answered[number] = time.monotonic()
    except (OSError, http.client.HTTPException):
        return


def cut(kind: str) -> float:
    """Gives the time of the cut."""
    proxy, address = start(kind)
    clients = [threading.Thread(target=load, args=[address]) for _ in range(CLIENTS)]
    for client in clients:
        client.start()
    time.sleep(random.uniform(1.5, 3))
    proxy.send_signal(signal.SIGSTOP)
    when = time.monotonic()
    call("cp", "--sparse=always", "disk.img", "cut.img")
    proxy.kill()
    proxy.communicate()
    for client in clients:
        client.join()
    call("umount", "disk")
    Path("cut.img").replace("disk.img")
    call("mount", "-o", "loop", "disk.img", "disk")
    return when


def main() -> None:
    os.environ["ARMTAP_DATA_DIR"] = str(Path("disk/data").absolute())
    Path("disk").mkdir()
    call("mkfs.ext4", "-q", "disk.img", "300M")
    call("mount", "-o", "loop", "disk.img", "disk")
    worst, total, lost = 0.0, 0, 0
    for turn in range(int(sys.argv[1])):
        answered.clear()
        when = cut(["serve", "serve", "run"][turn % 3])
        listing = call("armtap", "log", "--format=json")
        assert not listing.stderr, listing.stderr
        entries: list[dict[str, Any]] = [json.loads(line) for line in listing.stdout.splitlines()]
        logged = [int(entry["url"].split("?n=")[1]) for entry in entries if entry["url"]]
        assert len(logged) == len(set(logged)), "a write is in the log twice"
        gaps = [entry["gap"] for entry in entries if "gap" in entry]
        assert all("retention" in gap["reason"] for gap in gaps), f"cut {turn + 1}: {gaps}"
        # On a fast machine, retention reaches the start of this round. Clients overtake each other.
        kept = max(logged[: 10 * CLIENTS]) if gaps else 0
        missing = {number for number in answered if number >= kept} - set(logged)
        assert len(answered) > len(missing), "nothing was logged"
        worst = max([worst, *(when - answered[number] for number in missing)])
        total, lost = total + len(answered), lost + len(missing)
        assert worst < 1, f"cut {turn + 1} lost a write that was {worst:.2f} s old"
    print(
        f"{sys.argv[1]} cuts: the log was never damaged. "
        f"Of {total} writes {lost} were lost, the oldest {worst:.2f} s before its cut"
    )


if __name__ == "__main__":
    main()
