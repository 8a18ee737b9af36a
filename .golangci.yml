version: "2"
run:
  timeout: 10m
  build-tags: [dist]
linters:
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - gosec
    - intrange
    - makezero
    - nilnil
    - noctx
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (*github.com/gofrs/flock.Flock).Close
    exhaustive:
      # A new kind must be decided in each switch and table over kinds. Of a state or a status code, most care for a few.
      check: [switch, mapliteral]
      ignore-types: '^(google\.golang\.org/|go\.yaml\.in/|crypto/|reflect\.|syscall\.|time\.|.*/gen/fleetlane/|.*\.Verdict$)'
    gosec:
      excludes:
        - G101 # It takes the names of settings for credentials.
        - G115 # Lengths and counts here are bounded far below what overflows.
        - G204 # Running named programs is the job of the command executor and of the tests.
        - G304 # Paths come from flags and from checked names.
        - G407 # It takes the nil nonce of a cipher with random nonces for a fixed one.
        - G602 # It cannot see that a loop steps through pairs.
        - G702 # These three take flags and the environment for untrusted input.
        - G703
        - G704
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments: [{allowedPackages: [github.com/fleetlane/fleetlane/internal/testing/planetest]}]
    staticcheck:
      dot-import-whitelist: [github.com/fleetlane/fleetlane/internal/testing/planetest]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Test servers echo and redirect what their own tests send, and a proxy closes the answers that it alters.
      - {path: '_test\.go|^test/peer/', text: 'G705|G710'}
      - {path: ^test/peer/outage\.go, linters: [bodyclose]}
formatters:
  enable: [gofmt, golines]
  settings:
    golines:
      max-len: 120
      tab-len: 4
      reformat-tags: false
      chain-split-dots: false
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
