# shellcheck shell=bash
# Starts the calling script again in a network namespace that has only loopback, in a scratch folder.
set -u
BIN=$(realpath "${1:?usage: $0 ARMTAP}")
[[ ${INSIDE:-} ]] || exec nice timeout -k 2 "${LIMIT:-58}" unshare --net env -i INSIDE=1 KEEP="${KEEP:-}" PATH="$PATH" LANG=C.UTF-8 bash "$(realpath "$0")" "$BIN"
ip link set lo up; T=$(mktemp -d); cd "$T" || exit 2; export HOME=$T ARMTAP_DATA_DIR=$T/data BIN; PIDS=()
trap 'kill -9 "${PIDS[@]}" 2>/dev/null; wait 2>/dev/null; [[ $KEEP ]] && echo "$T" || rm -rf "$T"' EXIT; trap 'exit 124' TERM
bad() { echo "FAULT: $*"; exit 1; }; ok() { echo "ok: $*"; exit 0; }
port() { for _ in {1..400}; do [[ -n $(ss -Hltn "sport = :$1") ]] && return; sleep .05; done; echo "nothing on port $1"; exit 2; }
export SUB=https://management.azure.com/subscriptions/22222222-2222-2222-2222-222222222222/resourceGroups/rg
export AKS=$SUB/providers/Microsoft.ContainerService/managedClusters
