version: "2"
run:
  build-tags: [interop]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    staticcheck:
      # ST1005: messages often begin with a Kubernetes kind, which is capitalised.
      checks: [all, -ST1005, -QF1008]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [keyferry.dev/keyferry]
