#!/usr/bin/env bash
# What needs other programs, or root: OpenSSL, Python, Node, strace, a really full disk, mitmproxy.
# Run inside with-fake-azure, with armtap and mitmdump on PATH.
set -euo pipefail
read -ra to_fake <<<"${TO_FAKE:?}"
export ARMTAP_DATA_DIR=$PWD/data
export GROUP=https://management.azure.com/subscriptions/$ARM_SUBSCRIPTION_ID/resourceGroups/rg-1
fail() { echo "FAILED: $*" >&2; exit 1; }
put() { curl -sSf -o /dev/null -X PUT -d '{"location":"westeurope"}' "$GROUP"; }
export -f put

echo "The CA and its certificates pass OpenSSL's strict checks"
armtap ca >ca.pem
# shellcheck disable=SC2016 # the variable is the child's
armtap run "${to_fake[@]}" -- bash -c 'openssl s_client -proxy "${HTTPS_PROXY#http://}" \
  -connect management.azure.com:443 </dev/null' 2>/dev/null | openssl x509 >leaf.pem
openssl verify -x509_strict -CAfile ca.pem -purpose sslserver leaf.pem
openssl verify -x509_strict -CAfile ca.pem ca.pem

echo "curl and Python trust the proxy, and tunnelled hosts too"
armtap run "${to_fake[@]}" -- bash -c 'put && python3 -c "
import os, urllib.request as r
r.urlopen(os.environ[\"GROUP\"])
r.urlopen(\"https://login.microsoftonline.com/t/v2.0/.well-known/openid-configuration\")"' 2>/dev/null
[[ $(armtap log | wc -l) == 2 ]] || fail "expected two ARM exchanges: $(armtap log)"

echo "A write is logged before it is sent on, and synced to the device within a second"
strace -f -y -ttt -o trace.txt -e trace=write,fdatasync,syncfs,sync,connect \
  armtap run "${to_fake[@]}" -- bash -c 'sleep 1; date +%s.%N >started; put; sleep 1.5' 2>/dev/null
first() { awk -v after="$(<started)" -v call="$1" '$2 > after && $0 ~ call { print $2; exit }' trace.txt; }
logged=$(first 'write.*inbox.*v1') sent=$(first 'htons.8443') synced=$(first 'fdatasync.*inbox.*v1')
awk -v l="$logged" -v s="$sent" -v d="$synced" 'BEGIN {
  printf "logged %.1f ms before the upstream was dialled; its sync began %.0f ms later\n", (s - l) * 1000, (d - l) * 1000
  exit !(l != "" && l < s && d > l && d - l < 1) }' || fail "the order of system calls is wrong"
[[ -z $(first ' sync(fs)?[(]') ]] || fail "other programs' files were synced"

echo "Reading commands work on a read-only mount"
mkdir frozen
# shellcheck disable=SC2016 # expanded in the new mount namespace
unshare --mount bash -euc 'mount --bind -o ro data frozen
  export ARMTAP_DATA_DIR=$PWD/frozen; armtap show 1 >/dev/null; armtap ca >/dev/null; armtap log' >frozen.txt
armtap log | cmp - frozen.txt || fail "the read-only copy has another log"

echo "On a full disk traffic flows, the gap is reported, and logging resumes"
mkdir small
# shellcheck disable=SC2016 # expanded in the new mount namespace
unshare --mount bash -euc '
  mount -t tmpfs -o size=16m none small
  export ARMTAP_DATA_DIR=$PWD/small/data
  armtap run "$@" -- bash -euc "
    put
    cat /dev/zero >small/filler 2>/dev/null || true
    for n in \$(seq 60); do put; done
    rm small/filler; sleep 2; put"
  armtap log' - "${to_fake[@]}" >full.txt 2>full-errors.txt || { cat full-errors.txt; fail "traffic did not flow"; }
grep -q 'could not be recorded' full-errors.txt || fail "the run did not report the gap"
tail -n 2 full.txt | tr '\n' ' ' | grep -q 'gap: the disk failed.* PUT ' || { cat full.txt; fail "logging did not resume"; }

echo "mitmproxy loads a HAR export"
armtap export --format har "$(dirname "$0")/../../examples/max-surge-loop.jsonl" >loop.har
[[ $(mitmdump -n -r loop.har | grep -c 'PUT https://management.azure.com') == 6 ]] || fail "mitmdump did not list six PUTs"
