#!/usr/bin/env python3
"""Stops a plan that holds anything but scheduled steps.

    terraform show -json plan.tfplan | ./only-scheduled.py

Exits 0 if the plan may go ahead, 1 if it is blocked, and 2 if the input is no plan.
"""

import json
import sys

# What a scheduled step may change in each resource. A change to anything else,
# such as an argument that someone has edited, needs a person.
RECORD = {"stored", "record", "secret_arn"}
IDENTITY = RECORD | {"generation", "summary", "impact", "outline", "rotate_at", "rotated_at"}
TOKEN = IDENTITY | {"token", "secure_token"}
RESULTS = {
    "k3spki_cluster_ca": IDENTITY
    | {"root_generation", "retire_before", "ca_hash", "certificate_authority_data", "fingerprints", "expires_at", "files"},
    "k3spki_service_keys": IDENTITY | {"retire_before", "key_id", "trusted_key_ids", "jwks", "files"},
    "k3spki_server_token": TOKEN,
    "k3spki_agent_token": TOKEN,
    "k3spki_certificate": RECORD | {"certificate_pem", "private_key_pem", "renew_at", "expires_at", "issuer_generation", "due"},
    "k3spki_rollout": {"generations", "retired_before"},
}
# The arguments that follow a rotation of the cluster's CAs.
FOLLOWS_CA = {"k3spki_server_token": "ca_hash", "k3spki_agent_token": "ca_hash", "k3spki_certificate": "ca_generation"}


def changed(change):
    """Returns the names of the attributes that differ, or may."""
    before, after = change["before"], change["after"]
    names = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    names |= {name for name, unknown in change["after_unknown"].items() if unknown is True}
    stored = after.get("stored") or {}
    return names | {f"stored.{name}" for name in ("location", "settings") if name in stored and stored[name] != before["stored"][name]}


def is_rotation(resource):
    before, after = resource["change"]["before"] or {}, resource["change"]["after"] or {}
    by_schedule = after.get("summary", "").startswith(f"Generation {after.get('generation')}, due by ")
    return by_schedule and before.get("generation") == after["generation"] - 1


def judge(resource, rotated_clusters):
    """Returns whether a change is a scheduled step, and what it is."""
    kind, change = resource["type"], resource["change"]
    before, after = change["before"], change["after"]
    if kind not in RESULTS or not before or not after or change.get("importing"):
        return False, "no schedule plans this"
    if resource.get("action_reason", "replace_because_cannot_update") != "replace_because_cannot_update":
        return False, resource["action_reason"].replace("_", " ")

    names = changed(change)
    follows = FOLLOWS_CA.get(kind) if before["cluster"] in rotated_clusters else None
    edited = names - RESULTS[kind] - {follows}
    if edited:
        return False, "it changes " + ", ".join(sorted(edited))

    if is_rotation(resource):
        # A retirement may come with the rotation, but not one that a person wrote.
        return "retire_before" not in names or bool(after["retire_after"]), after["summary"]
    if "generation" in names:
        return False, after.get("summary", "the plan cannot see the store")
    if "retire_before" in names:
        return bool(after["retire_after"]) and "retire_before" in after, after.get("summary", "the plan cannot see the store")
    if before.get("due"):
        return True, "the certificate is due"
    if follows in names or kind == "k3spki_rollout":
        return True, "it follows a rotation"
    return False, "no schedule plans this"


def main():
    try:
        plan = json.loads(sys.stdin.buffer.read())
    except ValueError:
        plan = None
    if not isinstance(plan, dict) or "planned_values" not in plan or plan.get("errored"):
        print("standard input must be `show -json` of a saved plan that succeeded", file=sys.stderr)
        return 2

    changes = [
        resource
        for resource in plan.get("resource_changes", [])
        if resource["change"]["actions"] not in (["no-op"], ["read"]) or resource["change"].get("importing")
    ]
    rotated_clusters = {r["change"]["after"]["cluster"] for r in changes if r["type"] == "k3spki_cluster_ca" and is_rotation(r)}
    status = 0
    for resource in changes:
        scheduled, what = judge(resource, rotated_clusters)
        if not scheduled:
            status = 1
        print(f"{'ok' if scheduled else 'BLOCKED'}: {resource['address']} ({','.join(resource['change']['actions'])}) {what}")
    return status


if __name__ == "__main__":
    sys.exit(main())
