"""In a terminal, `run` leaves Terraform its prompt, and one Ctrl-C stays one."""

import os
import pty
import select
import time
from pathlib import Path

CONFIGURATION = """resource "terraform_data" "slow" {
  provisioner "local-exec" { command = "trap '' INT; echo under way $((6 * 7)); sleep 3" }
}"""


def read_until(terminal: int, wanted: str) -> str:
    shown, deadline = "", time.monotonic() + 60
    while wanted not in shown:
        assert select.select([terminal], [], [], deadline - time.monotonic())[0], shown
        shown += os.read(terminal, 4096).decode(errors="replace")
    return shown


def main() -> None:
    Path("main.tf").write_text(CONFIGURATION)
    os.environ.pop("TF_INPUT", None)
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp("armtap", ["armtap", "run", "--", "terraform", "apply", "-no-color"])
    read_until(terminal, "Enter a value")
    os.write(terminal, b"yes\n")
    read_until(terminal, "under way 42")
    os.write(terminal, b"\x03")
    shown = read_until(terminal, "no ARM traffic")
    os.waitpid(pid, 0)
    assert "Interrupt received" in shown, shown
    assert "Two interrupts" not in shown, shown
    assert "terraform_data" in Path("terraform.tfstate").read_text()
    print("Terraform prompted, got one interrupt, and kept its state")


if __name__ == "__main__":
    main()
