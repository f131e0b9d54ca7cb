# shellcheck shell=bash
# `send METHOD URL BODY [ANSWER] [STATUS]` goes through a `serve`. `verdict` fails if any CNRY… word was kept.
serve $H1 --scope all; export P=$SUB/providers
send() { echo "${4:-{\}}" >answer; via -o /dev/null -X "$1" --data-binary "$3" -H "x-body: answer" -H "x-status: ${5:-200}" "$2?api-version=2024-01-01"; }
verdict() { kill $S; wait $S; names() { grep -o "CNRY[A-Za-z0-9]*" | sort -u | cut -c5- | xargs; }
  [[ $("$BIN" log | wc -l) == $(wc -l <reached) ]] || { echo "not all was recorded"; exit 2; }
  kept=$("$BIN" export | names); [[ -z $kept ]] || bad "in the store and export: $kept; after --anonymize: $("$BIN" export --anonymize | names | wc -w) of them"; ok "no canary kept"; }
