#!/usr/bin/env bash
# Real Terraform and azurerm: through the proxy, from their own logs, and against a replay.
# Run inside with-fake-azure, with armtap and terraform on PATH.
#   terraform.sh PLUGIN_DIR
set -euo pipefail
here=$(dirname "$0") plugins=$1 top=$PWD
# shellcheck source=tests/clients/checks.sh
source "$here/checks.sh"
read -ra to_fake <<<"${TO_FAKE:?}"
apply=(terraform apply -auto-approve -no-color)
surge='properties.agentPoolProfiles[name=system].upgradeSettings.maxSurge'

# A new working directory, with an empty state and a new log.
fresh() {
  mkdir "$top/$1" && cd "$top/$1" && cp "$here/main.tf" .
  export ARMTAP_DATA_DIR=$PWD/data
  terraform init -plugin-dir="$plugins" >/dev/null
}
verdict() {
  armtap report --format json --fail-on never "$@" | python3 -c '
import json, sys
for f in json.load(sys.stdin)["findings"]:
    if f["severity"] != "note":
        print(f["severity"], f["rule"], f["count"], f["suspects"][0]["path"])'
}
finds_the_loop() { [[ $(verdict "$@") == "error write-loop 3 $surge" ]] || fail "$* gave: $(verdict "$@")"; }
# Replays run where there is nothing but loopback, not even the fake, and with no credentials.
offline() { env -u ARM_CLIENT_SECRET -u ARM_CLIENT_ID unshare --net bash -c 'ip link set lo up && "$@"' - "$@"; }

echo "Four applies loop, and maxSurge is named"
fresh loop
for n in 1 2 3 4; do
  level=$( ((n % 2)) && echo DEBUG || echo JSON)
  TF_LOG=$level TF_LOG_PATH=$top/apply-$n.log \
    exits $((n == 4)) armtap run "${to_fake[@]}" --scope all --fail-on error -- "${apply[@]}"
  ((n > 1)) || armtap export >"$top/one.jsonl"
done
says 'max_surge = "10%"'
sed -n '/^armtap: what/,$p' out.txt
finds_the_loop
armtap export >"$top/four.jsonl"
finds_the_loop "$top/four.jsonl"
! grep -rqE 'FAKE-(CLIENT|CLUSTER-SP)-SECRET|eyJ|YXBpVmVyc2lvbj' "$top/four.jsonl" data/log data/inbox || fail "a secret was kept"

echo "Terraform's own logs say the same, alone or with the proxy's"
finds_the_loop "$top"/apply-*.log
finds_the_loop "$top"/apply-*.log "$top/four.jsonl"

echo "With max_surge set, there is nothing to find"
fresh fixed
for n in 1 2 3 4; do
  exits 0 armtap run "${to_fake[@]}" -- "${apply[@]}" -var group=rg-2 -var 'max_surge=["10%"]'
done
exits 0 armtap report --fail-on warning
[[ -z $(verdict) ]] || fail "the fixed configuration gave: $(verdict)"

echo "A recording without --scope all says what it lacks"
armtap export >"$top/narrow.jsonl"
fresh narrow
exits 1 offline armtap replay "$top/narrow.jsonl" -- "${apply[@]}" -var group=rg-2
says '--scope all'

echo "One apply replays from an empty state"
fresh replay
exits 0 offline armtap replay "$top/one.jsonl" -- "${apply[@]}"
says 'Apply complete! Resources: 2 added'

echo "The perpetual diff shows offline, and its fix can be tried there"
then_plan=(bash -c "${apply[*]} && terraform plan -no-color -detailed-exitcode")
fresh diff
exits 2 offline armtap replay "$top/one.jsonl" -- "${then_plan[@]}"
says '- max_surge = "10%" -> null'
fresh tried
TF_VAR_max_surge='["10%"]' exits 0 offline armtap replay "$top/four.jsonl" \
  --exempt upgradeSettings --allow-unused-writes -- "${then_plan[@]}"
says 'No changes.'

echo "With another vm_size it fails, and names the field"
fresh changed
exits 1 offline armtap replay "$top/one.jsonl" -- "${apply[@]}" -var vm_size=Standard_D8s_v3
says 'vmSize: recorded "Standard_D4s_v3"'

echo "The loop replays, and gives the same finding"
fresh again
exits 0 offline armtap replay "$top/four.jsonl" -- bash -c "for n in 1 2 3 4; do ${apply[*]} || exit; done"
says 'error[write-loop]: 3 identical PUTs changed nothing'
says "$surge"
