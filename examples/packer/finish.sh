#!/bin/sh
# The last step of a build: fail on leftovers, then bake if a cluster is named.
set -eu

k3spki check-image

if [ -n "${K3SPKI_CLUSTER:-}" ]; then
  k3spki install
fi
