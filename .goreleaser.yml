version: 2
project_name: terraform-provider-k3spki

env:
  - CGO_ENABLED=0

builds:
  - id: provider
    binary: "{{ .ProjectName }}_v{{ .Version }}"
    targets: [linux_amd64, linux_arm64, linux_arm_6, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - id: node
    main: ./cmd/k3spki
    binary: k3spki
    targets: [linux_amd64, linux_arm64, linux_arm_7, darwin_amd64, darwin_arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - id: provider
    ids: [provider]
    formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]
  - id: node
    ids: [node]
    formats: [tar.gz]
    name_template: "k3spki_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files:
      - LICENSE
      - { src: packaging/systemd/*, dst: systemd }
      - { src: packaging/openrc/*, dst: openrc }
      - { src: packaging/prometheus/*, dst: prometheus }

nfpms:
  - id: node-packages
    ids: [node]
    package_name: k3spki
    file_name_template: "k3spki_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [deb, rpm]
    description: Installs a Kubernetes cluster's CAs, service keys and tokens on a node, and keeps them current
    homepage: https://github.com/k3spki/terraform-provider-k3spki
    maintainer: k3spki project
    license: MPL-2.0
    section: admin
    dependencies: [ca-certificates]
    mtime: "{{ .CommitDate }}"
    contents:
      - { src: LICENSE, dst: /usr/share/doc/k3spki/copyright }
      - { src: packaging/systemd/, dst: /usr/lib/systemd/system }
      # In /etc/init.d, systemd would take these for System V scripts.
      - { src: packaging/openrc/, dst: /usr/share/k3spki/openrc }
    scripts:
      postinstall: packaging/scripts/postinstall
      preremove: packaging/scripts/preremove
      postremove: packaging/scripts/postremove

# The Terraform Registry rejects a release whose checksum file lists anything
# but the provider's archives and the manifest.
checksum:
  ids: [provider]
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  extra_files: &manifest
    - glob: terraform-registry-manifest.json
      name_template: "{{ .ProjectName }}_{{ .Version }}_manifest.json"

# GoReleaser writes only one checksum file, but publishes whatever a signing
# step makes. So the node program's checksums are made here.
signs:
  - id: provider-signature
    artifacts: checksum
    cmd: scripts/sign
    args: ["${artifact}", "${signature}"]
  - id: node-checksums
    artifacts: checksum
    cmd: scripts/sign
    args: [--node-checksums, "${artifact}", "${signature}"]
    signature: "k3spki_{{ .Version }}_checksums.txt"
  - id: node-signature
    artifacts: checksum
    cmd: scripts/sign
    args: [--node-signature, "${artifact}", "${signature}"]
    signature: "k3spki_{{ .Version }}_checksums.txt.sig"

release:
  github: { owner: k3spki, name: terraform-provider-k3spki }
  prerelease: auto
  extra_files: *manifest

snapshot:
  version_template: "{{ incpatch .Version }}-snapshot"
