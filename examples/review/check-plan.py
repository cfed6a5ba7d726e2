#!/usr/bin/env python3
"""Stops a plan that would drop trust or cause an outage.

    terraform show -json plan.tfplan | ./check-plan.py [--allow drops-trust]

Exits 0 if the plan may go ahead, 1 if it is blocked, and 2 if the input is no plan.
"""

import argparse
import json
import sys

ROUTINE = ["none", "rolling-restart", "tokens-change"]


def changes(plan):
    """Yields the address, impact and summary of each change to an identity."""
    for resource in plan.get("resource_changes", []):
        change = resource["change"]
        before, after = change["before"] or {}, change["after"] or {}
        if not resource["type"].startswith("k3spki_") or not {"create", "update"} & set(change["actions"]):
            continue
        if "impact" not in after:
            # Either it has none, or it is unknown, which is harmless in a first generation.
            if after.get("generation", 1) > 1:
                yield resource["address"], "unknown", "The plan could not read the store."
            continue
        # impact stays in state, so it may speak of a change that was made long
        # ago. A new change has a new summary, and a checksum that is not known yet.
        stored_already = (after.get("stored") or {}).get("checksum")
        if after["summary"] != before.get("summary") and not stored_already:
            yield resource["address"], after["impact"], after["summary"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--allow", action="append", default=[], choices=["drops-trust", "outage"])
    allowed = ROUTINE + parser.parse_args().allow
    try:
        plan = json.loads(sys.stdin.buffer.read())
    except ValueError:
        plan = None
    if not isinstance(plan, dict) or "planned_values" not in plan or plan.get("errored"):
        parser.error("standard input must be `show -json` of a saved plan that succeeded")

    status = 0
    for address, impact, summary in changes(plan):
        if impact not in allowed:
            status = 1
        print(f"{'ok' if impact in allowed else 'BLOCKED'}: {address} ({impact}) {summary}")
    return status


if __name__ == "__main__":
    sys.exit(main())
