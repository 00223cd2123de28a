version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
  exclusions:
    rules:
      # A deferred or final Close in a test or an example has nobody to report to.
      - path: _test\.go$|quickstart
        linters: [errcheck]
        text: Close. is not checked

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
