builds:
  - id: fleetlane
    main: ./cmd/fleetlane
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/fleetlane/fleetlane/internal/cli.stamp={{.Env.VERSION}}"]
