#!/usr/bin/env bash
# `armtap plan` with real Terraform and azurerm: from an empty store, one apply proves each fault, and
# its fix ends the finding. Run inside with-fake-azure, with armtap and PROGRAM on PATH.
#   plans.sh PLUGIN_DIR [PROGRAM]
set -euo pipefail
here=$(dirname "$0") plugins=$1 program=${2:-terraform} top=$PWD
# shellcheck source=tests/clients/checks.sh
source "$here/checks.sh"
read -ra to_fake <<<"${TO_FAKE:?}"
export TMPDIR=$top/tmp
mkdir "$TMPDIR"

apply() { exits 0 armtap run "${to_fake[@]}" -- "$program" apply -auto-approve -no-color "$@"; }
plan() { exits "$1" armtap plan "${to_fake[@]}" --terraform "$program" "${@:2}"; }
group() {
  curl -sSf -o /dev/null -X "$1" -d '{"location":"westeurope"}' --connect-to ::127.0.0.1:8443 \
    --cacert "$SSL_CERT_FILE" "https://management.azure.com/subscriptions/$ARM_SUBSCRIPTION_ID/resourcegroups/$2"
}
# A case's configuration, with an empty state, an empty store and an empty resource group.
begin() {
  echo "$1"
  group PUT "$2" && group DELETE "$2" && group PUT "$2"
  mkdir "$top/$1" && cd "$top/$1" && cp -r "$here/configurations/$1/." .
  # OpenTofu would look for the provider in a registry of its own.
  sed -i 's|"hashicorp/azurerm"|"registry.terraform.io/hashicorp/azurerm"|' main.tf
  [[ ! -d modules ]] || sed -n 1,5p main.tf >modules/aks/versions.tf
  export ARMTAP_DATA_DIR=$PWD/data
  "$program" init -plugin-dir="$plugins" >/dev/null
}
# Has armtap make the edit that it advises. One that it leaves to the user is given as a sed script.
follow() {
  (($# == 0)) || sed -i "$1" main.tf
  plan 0 --fix
  says 'The plan is clean'
  exits 0 armtap report --fail-on warning
  says '(ended: a later plan is clean)'
  armtap export >log.jsonl
  ! grep -qE 'FAKE-(CLIENT|Win|KUBE)|RkFLRS1LRVk' log.jsonl out.txt || fail "a secret was kept"
  [[ -z $(find "$TMPDIR" -name 'armtap-*') ]] || fail "a temporary file was left"
}

begin max-surge rg-1
plan 0
says 'create azurerm_kubernetes_cluster.aks'
says 'warning[perpetual-diff]: Azure is likely to fill in a default'
apply
plan 1
says 'azurerm_kubernetes_cluster.aks · main.tf:14'
says 'max_surge = "10%"'
exits 1 armtap report
plan 1 --format github
says '::error file=main.tf,line=14,'
follow

echo "Changing only a password passes, before the apply and after it"
plan 0 --fail-on warning -- -var win_password=FAKE-Win-Passw0rd-456
apply -var win_password=FAKE-Win-Passw0rd-456
plan 0 --fail-on warning -- -var win_password=FAKE-Win-Passw0rd-456
plan 0 --fail-on warning -- -var win_password=FAKE-Win-Passw0rd-789

echo "A plan that fails shows its error"
plan 2 -- -var nonsense=1
says 'Value for undeclared variable'

begin empty-access-profile rg-1
apply
plan 1
says 'Remove the empty api_server_access_profile'
follow

# The identity is outside the scope of `run`, so the log does not show what was applied to it.
begin policy-tag rg-policy
apply
plan 1
says 'ignore_changes = [tags["CostCenter"]]'
says '1 error'
says 'armtap cannot tell whether the last apply tried this'
exits 1 armtap apply "${to_fake[@]}" --terraform "$program" -- -auto-approve
follow

begin module-for-each rg-1
apply
plan 1
says 'module.cluster["staging"].azurerm_kubernetes_cluster.this · modules/aks/main.tf:6'
says 'other instances share this block and are clean'
says '1 error'
says 'which is made from var.max_surge, which is set in main.tf:11'
echo "A clean plan with a target ends nothing else"
plan 0 -- -target 'module.cluster["dev"]'
exits 1 armtap report
follow 's/max_surge = null/max_surge = "10%"/'
