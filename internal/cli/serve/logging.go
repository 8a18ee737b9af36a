package serve

import (
	"cmp"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/grpclog"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
)

// gRPC's own logger has another format, and anyone who hangs up on the gateway can make it write.
func init() {
	if os.Getenv("GRPC_GO_LOG_SEVERITY_LEVEL") == "" {
		grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, debugLog{}))
	}
}

type debugLog struct{}

func (debugLog) Write(line []byte) (int, error) {
	slog.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}

// logging is how a server logs.
type logging struct{ level, format string }

func (l *logging) flags(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&l.level, "log-level", os.Getenv("FLEETLANE_LOG_LEVEL"),
		"debug, info, warn or error ($FLEETLANE_LOG_LEVEL; default info)")
	cmd.PersistentFlags().StringVar(&l.format, "log-format", cmp.Or(os.Getenv("FLEETLANE_LOG_FORMAT"), "text"),
		"text or json ($FLEETLANE_LOG_FORMAT)")
}

func startLogging(a *shell.App, l logging) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(cmp.Or(l.level, "info"))); err != nil {
		return shell.Usage("--log-level %q is not debug, info, warn or error", l.level)
	}
	switch options := (&slog.HandlerOptions{Level: level}); l.format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(a.Err, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(a.Err, options)))
	default:
		return shell.Usage("--log-format %q is not text or json", l.format)
	}
	return nil
}
