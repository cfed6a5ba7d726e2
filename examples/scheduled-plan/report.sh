#!/bin/sh
# Plans, and prints a line for each warning, error and pending change.
# Exits 0 if there is none, 2 if there is any, and 1 if the plan fails.
# Arguments go to the plan. TF names the CLI, tofu by default.
set -eu

# The event stream has the warnings, and unlike a saved plan it has no keys.
status=0
events=$("${TF:-tofu}" plan -json -input=false -lock=false "$@") || status=$?

report=$(printf '%s\n' "$events" | jq -r '
  if .type == "diagnostic" then .diagnostic | select(.severity == "error" or .address != null)
    | "\(.severity): \(.address // "plan"): \(.summary). \(.detail | gsub("\\s+"; " "))"
  elif .type == "planned_change" then .change | select(.action != "read")
    | "\(.action): \(.resource.addr)"
  else empty end')

printf '%s\n' "${report:-Nothing is due.}"
[ "$status" = 0 ] || exit 1
[ -z "$report" ] || exit 2
