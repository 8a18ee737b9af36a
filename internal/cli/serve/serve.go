// Package serve has the commands that run services, an agent or the demo.
package serve

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/cli/demo"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/server"
	"github.com/fleetlane/fleetlane/internal/store/retention"
)

func planeFlags(cmd *cobra.Command, cfg *server.Config, logs *logging) {
	cmd.Flags().StringVar(&cfg.Listen, "listen", "",
		"the address to listen on (default "+service.DefaultAddress[service.Gateway]+" for the gateway)")
	cmd.Flags().StringVar(&cfg.MetricsListen, "metrics-listen", "",
		"serve /metrics and /healthz here, and no metrics on the gateway")
	cfg.Peers = home.Endpoints{}
	cmd.Flags().Func(
		"peer",
		"a service's gRPC `address`, as in inbox=127.0.0.1:7481; repeat it for each replica",
		func(pairs string) error {
			for pair := range strings.SplitSeq(pairs, ",") {
				name, address, _ := strings.Cut(pair, "=")
				if address == "" {
					return errors.New("write NAME=HOST:PORT")
				}
				cfg.Peers[name] = strings.TrimPrefix(cfg.Peers[name]+","+address, ",")
			}
			return nil
		},
	)
	shell.LedgerFlag(cmd, &cfg.Ledger)
	cmd.Flags().StringVar(&cfg.Kubeconfig, "kubeconfig", "",
		"the operator's kubeconfig (default $KUBECONFIG, ~/.kube/config or the pod's account)")
	cmd.Flags().StringVar(&cfg.PublicURL, "public-url", "",
		"where people reach the gateway, for sign-in and links (default its own address)")
	cmd.Flags().StringVar(&cfg.TLSCert, "tls-cert", "", "serve the gateway over HTTPS with this certificate, in PEM")
	cmd.Flags().StringVar(&cfg.TLSKey, "tls-key", "", "that certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cfg.Keep = retention.Default
	cmd.Flags().Var((*shell.Days)(&cfg.Keep.Deliveries), "keep-deliveries",
		"how long deliveries and refusals are kept; 0 for ever")
	cmd.Flags().Var((*shell.Days)(&cfg.Keep.Actions), "keep-actions", "how long finished actions are kept; 0 for ever")
	cmd.Flags().DurationVar(&cfg.RecordGrace, "record-grace", fleet.DefaultGrace,
		"how long a record may be gone before its open actions are cancelled")
	cmd.Flags().DurationVar(
		&cfg.ReviewWithin,
		"review-within",
		server.DefaultReviewWithin,
		"how long a review of break-glass may be open before it is overdue",
	)
	cfg.MaxCommands = server.DefaultMaxCommands
	cmd.Flags().Func(
		"max-commands",
		"the `number` of commands that the router lets one operator run at a time (default 64)",
		func(text string) (err error) {
			cfg.MaxCommands, err = strconv.Atoi(text)
			if err != nil || cfg.MaxCommands < 1 {
				return errors.New("write a whole number of at least 1")
			}
			return nil
		},
	)
	logs.flags(cmd)
}

// Up returns the command `fleetlane up`.
func Up(a *shell.App) *cobra.Command {
	var cfg server.Config
	var logs logging
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run the whole control plane, creating what is missing in --dir",
		Args:  cobra.NoArgs,
	}
	planeFlags(cmd, &cfg, &logs)
	withDemo := cmd.Flags().Bool(
		"demo",
		false,
		"also run a registry and sample installs, in an empty --dir that is emptied again at exit",
	)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg.Dir = a.Home()
		if *withDemo {
			logs.level = cmp.Or(logs.level, "warn") // The demo tells its own story.
		}
		if err := startLogging(a, logs); err != nil {
			return err
		}
		if *withDemo {
			return demo.Run(cmd.Context(), cfg, a.Out, invocation(a))
		}
		cfg.Ready = func(endpoints home.Endpoints) {
			slog.Info("the control plane is up", "url", endpoints[service.Gateway], "records", cfg.Dir.Fleet())
		}
		return server.Up(cmd.Context(), cfg)
	}
	return cmd
}

// Command returns the command `fleetlane serve`.
func Command(a *shell.App) *cobra.Command {
	var cfg server.Config
	var logs logging
	cmd := &cobra.Command{
		Use:       "serve NAME",
		Short:     "Run one service, in a directory that `init` has prepared",
		Args:      cobra.ExactArgs(1),
		ValidArgs: service.All,
	}
	planeFlags(cmd, &cfg, &logs)
	cmd.Flags().StringVar((*string)(&cfg.Files), "config", "",
		"the directory of access.yaml, the other YAML files and fleet/ (default DIR)")
	cmd.Flags().StringVar(&cfg.Fleet, "fleet", "", "the directory of the records (default fleet/ in --config)")
	gateway := cmd.Flags().String(
		"connect",
		"",
		"for operator-NAME: dial this gateway and listen on nothing; it joins with $FLEETLANE_INVITE",
	)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := startLogging(a, logs); err != nil {
			return err
		}
		cfg.Dir = a.Home()
		if *gateway != "" {
			connection := server.Connection{
				Gateway:    *gateway,
				Invitation: os.Getenv("FLEETLANE_INVITE"),
				Version:    a.Version,
			}
			return server.Connect(cmd.Context(), args[0], cfg, connection)
		}
		cfg.Ready = func(endpoints home.Endpoints) {
			slog.Info("serving", "service", args[0], "address", endpoints[args[0]])
		}
		return server.Serve(cmd.Context(), args[0], cfg)
	}
	return cmd
}
