#!/bin/sh
# Plans, and applies that plan only if it holds nothing but scheduled steps.
# Arguments go to the plan. TF names the CLI, tofu by default.
set -eu
tf=${TF:-tofu}

# A saved plan holds whatever keys the state does.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

"$tf" plan -input=false -out="$work/plan" "$@"
"$tf" show -json "$work/plan" | python3 "$(dirname "$0")/only-scheduled.py"
"$tf" apply -input=false "$work/plan"
