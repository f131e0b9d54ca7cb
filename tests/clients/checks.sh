# shellcheck shell=bash
# What the scripts that run Terraform share.

fail() { echo "FAILED: $*" >&2; exit 1; }
# Runs a command with its output in out.txt, and checks its exit status.
exits() {
  local wanted=$1 status=0
  "${@:2}" >out.txt 2>&1 || status=$?
  [[ $status == "$wanted" ]] || { tail -n 40 out.txt; fail "exit $status, not $wanted: ${*:2}"; }
}
says() { grep -qF -- "$1" out.txt || { tail -n 40 out.txt; fail "nothing says: $1"; }; }
