version: "2"

run:
  build-tags: [efa, lab, launchers, plugins, rdma, rdmavm, soak]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    # Imports point down; see docs/architecture.md.
    depguard:
      rules:
        protocol:
          files: ["**/internal/container/**", "**/internal/sys/**", "**/internal/engine/**", "**/internal/rma/**", "**/internal/bulk/**", "**/internal/handshake/**", "**/internal/errs/**", "**/internal/schedule/**", "**/internal/wire/**", "**/internal/address/**", "**/internal/credit/**", "**/internal/match/**", "**/failover/**", "**/multirail/**", "**/providers/**", "**/fabric/provider/**", "!$test", "!**/examples/**"]
          deny:
            - pkg: github.com/weft-fabric/weft/fabric$
            - pkg: github.com/weft-fabric/weft/job
            - pkg: github.com/weft-fabric/weft/internal/launch
            - pkg: github.com/weft-fabric/weft/internal/cli
            - pkg: github.com/weft-fabric/weft/internal/testutil
        base:
          files: ["**/internal/container/**", "**/internal/sys/**", "**/internal/errs/**", "**/internal/schedule/**", "**/internal/wire/**", "**/internal/address/**", "**/internal/credit/**", "**/internal/match/**", "**/internal/seal/**", "**/fabric/provider/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/engine
            - pkg: github.com/weft-fabric/weft/internal/rma
            - pkg: github.com/weft-fabric/weft/internal/bulk
            - pkg: github.com/weft-fabric/weft/internal/handshake
            - pkg: github.com/weft-fabric/weft/failover
            - pkg: github.com/weft-fabric/weft/multirail
            - pkg: github.com/weft-fabric/weft/providers
            - pkg: github.com/weft-fabric/weft/internal/rdma
        providers:
          files: ["**/providers/**", "**/internal/rdma/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/engine
            - pkg: github.com/weft-fabric/weft/internal/rma
            - pkg: github.com/weft-fabric/weft/internal/bulk
            - pkg: github.com/weft-fabric/weft/internal/handshake
            - pkg: github.com/weft-fabric/weft/failover
            - pkg: github.com/weft-fabric/weft/multirail
            - pkg: github.com/weft-fabric/weft/internal/wire
        multirail:
          files: ["**/multirail/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/engine
            - pkg: github.com/weft-fabric/weft/internal/rma
            - pkg: github.com/weft-fabric/weft/internal/bulk
            - pkg: github.com/weft-fabric/weft/internal/handshake
            - pkg: github.com/weft-fabric/weft/failover
            - pkg: github.com/weft-fabric/weft/providers
            - pkg: github.com/weft-fabric/weft/internal/match
        failover:
          files: ["**/failover/**", "!$test", "!**/examples/**"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/engine
            - pkg: github.com/weft-fabric/weft/internal/rma
            - pkg: github.com/weft-fabric/weft/internal/bulk
            - pkg: github.com/weft-fabric/weft/internal/handshake
            - pkg: github.com/weft-fabric/weft/providers
            - pkg: github.com/weft-fabric/weft/internal/match
            - pkg: github.com/weft-fabric/weft/internal/credit
        handshake:
          files: ["**/internal/handshake/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/engine
            - pkg: github.com/weft-fabric/weft/internal/rma
            - pkg: github.com/weft-fabric/weft/internal/bulk
            - pkg: github.com/weft-fabric/weft/failover
            - pkg: github.com/weft-fabric/weft/multirail
            - pkg: github.com/weft-fabric/weft/providers
        bulk:
          files: ["**/internal/bulk/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/engine
            - pkg: github.com/weft-fabric/weft/internal/rma
            - pkg: github.com/weft-fabric/weft/internal/handshake
            - pkg: github.com/weft-fabric/weft/providers
            - pkg: github.com/weft-fabric/weft/internal/match
        rma:
          files: ["**/internal/rma/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/engine
            - pkg: github.com/weft-fabric/weft/internal/handshake
            - pkg: github.com/weft-fabric/weft/providers
            - pkg: github.com/weft-fabric/weft/internal/match
        engine:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/providers
        streams: # which reach past fabric only for the engine's stream operations
          files: ["**/fabric/fabricnet/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/rma
            - pkg: github.com/weft-fabric/weft/internal/bulk
            - pkg: github.com/weft-fabric/weft/failover
        users:
          files: ["**/job/**", "**/fabric/fabricprom/**", "**/cmd/**", "**/internal/launch/**", "**/internal/cli/**", "!$test"]
          deny:
            - pkg: github.com/weft-fabric/weft/internal/engine
            - pkg: github.com/weft-fabric/weft/internal/rma
            - pkg: github.com/weft-fabric/weft/internal/bulk
            - pkg: github.com/weft-fabric/weft/failover
    nolintlint:
      require-explanation: true
      require-specific: true
    usetesting:
      # A test's temporary directory can be too long for a Unix socket's name.
      os-mkdir-temp: false
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/weft-fabric/weft]
