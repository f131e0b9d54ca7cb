# shellcheck shell=bash
# What the scripts that run Terraform share.

fail() { echo "FAILED: $*" >&2; exit 1; }
# Runs a command with its output in out.txt, and checks its exit status.
exits() {
  local wanted=$1 status=0
  "${@:2}" >out.txt 2>&1 || status=$?
  [[ $status == "$wanted" ]] || { tail -n 40 out.txt; fail "exit $status, not $wanted: ${*:2}"; }
}
# Messages are wrapped, so any run of white space counts as one space.
says() { [[ $(tr -s "[:space:]" " " <out.txt) == *"$1"* ]] || { tail -n 40 out.txt; fail "nothing says: $1"; }; }
