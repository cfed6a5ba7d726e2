# Runs the scenarios of "make hosts" with a real k3s release in place of the stand-in.
#
# This workflow has not been run, and the guests have never booted a real k3s. So a
# first failure may be the rig's and not the product's: see CONTRIBUTING.md.
name: Real k3s

on:
  workflow_dispatch:
    inputs:
      version:
        description: A k3s release, such as v1.34.3+k3s1. If empty, the one that the schedule uses.
        type: string
      sha256:
        description: The SHA-256 of its amd64 binary. If empty, only the release's own list is checked.
        type: string
  schedule:
    - cron: "43 4 * * 2"

permissions:
  contents: read

jobs:
  hosts:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          # The tests build the last release out of the history.
          fetch-depth: 0
      - uses: actions/setup-go@4a3601121dd01d1626a1e23e37211e3254c1c06c # v6.4.0
        with:
          go-version: "1.26"
          check-latest: true
          # The tests run as root, whose caches are not the runner's.
          cache: false
      - name: Get k3s
        shell: bash
        working-directory: ${{ runner.temp }}
        env:
          # The default is the release that the stand-in imitates.
          K3S_VERSION: ${{ inputs.version || 'v1.34.3+k3s1' }}
          K3S_SHA256: ${{ inputs.sha256 }}
        run: |
          fail() { echo "::error::$*"; exit 1; }
          [[ $K3S_VERSION =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-rc[0-9]+)?\+k3s[0-9]+$ ]] || fail "version must look like v1.34.3+k3s1"
          [[ $K3S_SHA256 =~ ^([0-9a-f]{64})?$ ]] || fail "sha256 must be 64 lower-case hexadecimal digits, or empty"
          for file in k3s sha256sum-amd64.txt; do
            curl --fail --silent --show-error --location --proto '=https' --retry 3 --output "$file" \
              "https://github.com/k3s-io/k3s/releases/download/${K3S_VERSION/+/%2B}/$file"
          done
          grep ' k3s$' sha256sum-amd64.txt | sha256sum --check --strict || fail "k3s is not the one in the release's list"
          [ -z "$K3S_SHA256" ] || sha256sum --check --strict <<<"$K3S_SHA256  k3s" || fail "k3s does not have the given SHA-256"
          chmod +x k3s
          ./k3s --version | tee -a "$GITHUB_STEP_SUMMARY"
      - name: make hosts
        run: |
          sudo env PATH="$PATH" K3SPKI_PINNED=1 K3SPKI_TEST_K3S="$RUNNER_TEMP/k3s" \
            scripts/delegate make hosts TESTFLAGS='-v -timeout 70m'
