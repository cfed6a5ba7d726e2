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
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a store does not know what its bytes mean
        ledger:
          list-mode: lax
          files: ["${config-path}/internal/ledger/**", "!$test"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/ledger
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
            - github.com/k3spki/terraform-provider-k3spki/internal/store$
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: ledger builds on pki, identity and the store interface
        distro:
          list-mode: lax
          files: ["${config-path}/internal/distro/**"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/atomicfile
            - github.com/k3spki/terraform-provider-k3spki/internal/distro
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/pki
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: a distribution builds on pki and identity
        launch:
          list-mode: lax
          files: ["${config-path}/internal/launch/**"]
          allow:
            - github.com/k3spki/terraform-provider-k3spki/internal/distro
            - github.com/k3spki/terraform-provider-k3spki/internal/identity
            - github.com/k3spki/terraform-provider-k3spki/internal/store$
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki
              desc: launch renders from settings alone, and opens no store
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
          files: ["${config-path}/internal/node/**", "${config-path}/cmd/**"]
          deny:
            - pkg: github.com/k3spki/terraform-provider-k3spki/internal/provider
              desc: the node program does not carry the provider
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
          files: ["$all", "!${config-path}/internal/store/secretsmanager/**", "!${config-path}/test/**"]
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
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|print|println)$
          msg: write to the writer that was passed in
        - pattern: ^[tbf]\.Skip(f|Now)?$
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
      # Stand-ins and the benchmark are programs that print.
      - linters: [forbidigo]
        path: ^test/
        text: write to the writer
