version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/k3spki/terraform-provider-k3spki]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    # Structure
    - depguard
    - forbidigo
    - gocognit
    - unparam
    # Mistakes
    - asasalint
    - bidichk
    - bodyclose
    - durationcheck
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocritic
    - gosec
    - makezero
    - nilnesserr
    - reassign
    - sloglint
    - wastedassign
    # Plain, current Go
    - copyloopvar
    - errname
    - intrange
    - modernize
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars

  settings:
    depguard:
      rules:
        atomicfile:
          list-mode: lax
          files: ["${config-path}/internal/atomicfile/**"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/atomicfile
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: atomicfile is a leaf
        pki:
          list-mode: lax
          files: ["${config-path}/internal/pki/**"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: pki is a leaf
        vault:
          list-mode: lax
          files: ["${config-path}/internal/vault/**"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/vault
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: vault is a leaf
        identity:
          list-mode: lax
          files: ["${config-path}/internal/identity/**"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: identity builds on pki alone
        store:
          list-mode: lax
          files: ["${config-path}/internal/store/**"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/atomicfile
            - github.com/k3spki/terraform-provider-k3spki/internal/store
            - github.com/k3spki/terraform-provider-k3spki/internal/vault
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a store does not know what its bytes mean
        issuer:
          list-mode: lax
          files: ["${config-path}/internal/issuer/**", "!$test"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
            - github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager # for its AWS credentials
            - github.com/k3spki/terraform-provider-k3spki/internal/vault
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: an issuer signs what it is given, and knows no cluster
        ledger:
          list-mode: lax
          files: ["${config-path}/internal/ledger/**", "!$test"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/ledger
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
            - github.com/k3spki/terraform-provider-k3spki/internal/report
            - github.com/k3spki/terraform-provider-k3spki/internal/store$
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: ledger builds on pki, identity, report and the store interface
        report:
          list-mode: lax
          files:
            - "${config-path}/internal/report/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a report is plain data, which the provider may read too
        schedule:
          list-mode: lax
          files: ["${config-path}/internal/schedule/**", "!$test"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
            - github.com/k3spki/terraform-provider-k3spki/internal/report
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a schedule is a pure function of a record and a report
        distro:
          list-mode: lax
          files:
            - "${config-path}/internal/distro/*.go"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: what describes the distributions knows none of them
        k3s:
          list-mode: lax
          files:
            - "${config-path}/internal/distro/k3s/**"
            - "!${config-path}/internal/distro/k3s/k3snode/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/distro$
            - github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s$
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a Spec and its parsers serve the provider too, so they know nothing of the node program
        k0s:
          list-mode: lax
          files:
            - "${config-path}/internal/distro/k0s/**"
            - "!${config-path}/internal/distro/k0s/k0snode/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/distro$
            - github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s$
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a Spec and its parsers serve the provider too, so they know nothing of the node program
        etcd:
          list-mode: lax
          files:
            - "${config-path}/internal/distro/etcd/**"
            - "!${config-path}/internal/distro/etcd/etcdnode/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/distro$
            - github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd$
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a Spec and its parsers serve the provider too, so they know nothing of the node program
        specs:
          list-mode: lax
          files:
            - "${config-path}/internal/distro/specs/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/distro$
            - github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd$
            - github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s$
            - github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s$
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: this is the table of Specs, and no more
        launch:
          list-mode: lax
          files:
            - "${config-path}/internal/launch/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/distro$
            - github.com/k3spki/terraform-provider-k3spki/internal/distro/specs
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
            - github.com/k3spki/terraform-provider-k3spki/internal/store$
            - github.com/k3spki/terraform-provider-k3spki/internal/store/open
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: launch renders from settings and Specs alone, and opens no store
        host:
          list-mode: lax
          files:
            - "${config-path}/internal/node/host/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/atomicfile
            - github.com/k3spki/terraform-provider-k3spki/internal/distro$
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: host only reads and writes files
        service:
          list-mode: lax
          files:
            - "${config-path}/internal/node/service/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/distro$
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/node/host
            - github.com/k3spki/terraform-provider-k3spki/internal/envfile
            - github.com/k3spki/terraform-provider-k3spki/internal/node/service/trace
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: service knows the service managers, and no distribution
        rollout:
          list-mode: lax
          files:
            - "${config-path}/internal/node/rollout/**"
            - "!$test"
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: the decisions are pure, and import nothing of ours
        steps:
          list-mode: lax
          files:
            - "${config-path}/internal/node/steps/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/distro$
            - github.com/k3spki/terraform-provider-k3spki/internal/distro/specs
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: steps is pure
        workloads:
          list-mode: lax
          files:
            - "${config-path}/internal/node/workloads/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/node/steps
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: workloads is pure
        incident:
          list-mode: lax
          files:
            - "${config-path}/internal/node/incident/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/report
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: incident is pure
        records:
          list-mode: lax
          files:
            - "${config-path}/internal/node/records/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/ledger
            - github.com/k3spki/terraform-provider-k3spki/internal/node/jitter
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
            - github.com/k3spki/terraform-provider-k3spki/internal/store$
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: records only reads the store
        state:
          list-mode: lax
          files:
            - "${config-path}/internal/node/state/**"
            - "${config-path}/internal/node/versioned/**"
            - "!$test"
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/node/host
            - github.com/k3spki/terraform-provider-k3spki/internal/node/rollout
            - github.com/k3spki/terraform-provider-k3spki/internal/node/versioned
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: state only keeps the node's own files
        shared:
          files:
            - "${config-path}/internal/node/**"
            - "${config-path}/internal/provider/**"
            - "${config-path}/cmd/**"
            - "${config-path}/main.go"
            - "!${config-path}/internal/node/drivers/**"
            - "!${config-path}/internal/provider/k0s_token.go"
            - "!${config-path}/cmd/k3spki/install_etcd.go"
            - "!$test"
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s
              desc: ask a Spec or a Driver
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s
              desc: ask a Spec or a Driver
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd
              desc: ask a Spec or a Driver
        k3snode:
          files:
            - "${config-path}/internal/distro/k3s/k3snode/**"
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s
              desc: one distribution knows nothing of another
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd
              desc: one distribution knows nothing of another
        k0snode:
          files:
            - "${config-path}/internal/distro/k0s/k0snode/**"
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s
              desc: one distribution knows nothing of another
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd
              desc: one distribution knows nothing of another
        etcdnode:
          files:
            - "${config-path}/internal/distro/etcd/etcdnode/**"
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s
              desc: an etcd client configures k3s and RKE2 alone
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/k3snode
              desc: one Driver knows nothing of another
        stand-ins:
          list-mode: lax
          files: ["${config-path}/test/standin/**"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/test/rig
            - github.com/k3spki/terraform-provider-k3spki/test/standin
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a stand-in shares no code with the product
        node:
          files:
            - "${config-path}/internal/node/**"
            - "${config-path}/internal/distro/**"
            - "${config-path}/cmd/**"
            - "!$test"
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/provider
              desc: the node program does not carry the provider
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/launch
              desc: the node program renders no user data
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/issuer
              desc: only the provider has CAs signed
        provider:
          files: ["${config-path}/internal/provider/**", "${config-path}/main.go", "!$test"]
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/node
              desc: the provider does not carry the node program
            - { pkg: crypto/ecdsa, desc: cryptography belongs in pki }
            - { pkg: crypto/rand, desc: cryptography belongs in pki }
            - { pkg: crypto/rsa, desc: cryptography belongs in pki }
        framework:
          files: ["$all", "!${config-path}/internal/provider/**", "!${config-path}/main.go", "!${config-path}/test/**"]
          deny:
            - pkg: github.com/hashicorp/terraform-plugin
              desc: only the provider knows of Terraform
        aws:
          files: ["$all", "!${config-path}/internal/store/secretsmanager/**", "!${config-path}/internal/vault/aws.go", "!${config-path}/internal/issuer/kms/**", "!${config-path}/internal/node/ec2/**", "!${config-path}/test/**"]
          deny:
            - pkg: github.com/aws/
              desc: only its back end knows of AWS
    errcheck:
      # Closing what was only read, and printing, have no failure to act on.
      exclude-functions:
        - (io.Closer).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      # A map is checked if it is marked //exhaustive:enforce, as every table of distributions is.
      check: [switch, map]
      explicit-exhaustive-map: true
      default-signifies-exhaustive: false
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^identity\.(K3s|RKE2|K3os|K0s|Etcd)$
          msg: shared code names no distribution; ask its Shape, Spec or Driver
        - pattern: ^(fmt\.Print(f|ln)?|print|println)$
          msg: write to the writer that was passed in
        - pattern: ^testing\.(T|B|F|TB|common)\.Skip(f|Now)?$
          msg: a test that lacks something fails and says how to get it
    gocognit:
      min-complexity: 35
    gosec:
      excludes:
        - G101 # names of tokens and secrets are not secrets
        - G104 # errcheck does this
        - G117 # records are secrets, and are marshalled on purpose
        - G204 # running the programs that a user names is the job
        - G304 # and so is reading their paths
        - G702 # G204 again
        - G703 # G304 again
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableChecksOnMethods, disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: var-naming

  exclusions:
    rules:
      - linters: [errcheck]
        source: ^\s*defer .*\.Close\(\)$
      # Tests make weak keys, loose modes and unverified connections on purpose.
      - linters: [gosec, gocognit, unparam]
        path: (^test/|_test\.go$)
      # A distribution is named in the three tables, in its own folder, and in tests.
      - linters: [forbidigo]
        path: (^test/|_test\.go$|^internal/identity/(shapes|distribution)\.go$|^internal/distro/[^/]+/|^internal/node/drivers/)
        text: names no distribution
      # Stand-ins and the benchmark are programs that print.
      - linters: [forbidigo]
        path: ^test/
        text: write to the writer
