#!/bin/sh
# Installs k3s and k3spki on the build machine, and starts neither.
set -eu

cloud-init status --wait || true

# Both services, so that one image serves both roles. The user data enables one.
curl -fsSL -o /tmp/install-k3s.sh "https://raw.githubusercontent.com/k3s-io/k3s/$INSTALL_K3S_VERSION/install.sh"
for role in server agent; do
  INSTALL_K3S_SKIP_ENABLE=true sh /tmp/install-k3s.sh "$role"
done

install -m 755 /tmp/k3spki /usr/local/bin/
rm /tmp/install-k3s.sh /tmp/k3spki
