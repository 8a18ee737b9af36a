package serve

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/agent"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/cli/sidecar"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// Agent returns the command `fleetlane agent`.
func Agent(a *shell.App) *cobra.Command {
	var cfg sidecar.Config
	var logs logging
	var listen string
	with := func(cmd *cobra.Command, use func(*agent.Agent) error) error {
		if err := startLogging(a, logs); err != nil {
			return err
		}
		cfg.Dir = a.Dir
		return sidecar.With(cmd.Context(), cfg, use)
	}
	cmd := &cobra.Command{Use: "agent", Short: "Run an install's side, beside an application", Args: cobra.NoArgs}
	cmd.PersistentFlags().StringVar(&cfg.File, "config", "", "a YAML file of settings (default DIR/agent.yaml)")
	cmd.PersistentFlags().StringVar(&cfg.Secrets, "secrets", "",
		"a directory with one setting to a file (default DIR/secrets)")
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:7490", "the address of the lane and the agent's API")
	logs.flags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return with(cmd, func(ag *agent.Agent) error { return sidecar.Serve(cmd.Context(), ag, listen) })
	}

	check := &cobra.Command{Use: "check", Short: "Make one check, and print its verdict as JSON", Args: cobra.NoArgs}
	check.RunE = func(cmd *cobra.Command, _ []string) error {
		var result agent.Result
		err := with(cmd, func(ag *agent.Agent) error {
			result = ag.Check(cmd.Context())
			return nil
		})
		if result.Verdict == "" {
			result = agent.Result{Verdict: agent.CheckFailed, Message: status.Convert(err).Message()}
		}
		if result.Verdict.Failed() && err == nil {
			err = fmt.Errorf("the check ended as %s", result.Verdict)
		}
		return errors.Join(err, a.PrintJSON(result))
	}
	testKey := &cobra.Command{
		Use:   "test-key",
		Short: "Ask the control plane whether it accepts this install's key",
		Args:  cobra.NoArgs,
	}
	testKey.RunE = func(cmd *cobra.Command, _ []string) error {
		err := with(cmd, func(ag *agent.Agent) error { return ag.TestKey(cmd.Context()) })
		if err == nil {
			a.Say("The control plane verified this install's key.")
		}
		return err
	}
	cmd.AddCommand(check, testKey)
	return cmd
}

// Render returns the command `fleetlane render`.
func Render(a *shell.App) *cobra.Command {
	var reportTo, format string
	cmd := &cobra.Command{
		Use:   "render INSTALL",
		Short: "Print an install's agent settings from the records, without secrets",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&reportTo, "report-to", "",
		"the gateway's URL as the install sees it, unless the record's settings say")
	cmd.Flags().StringVar(&format, "format", "env", "env, yaml for agent.yaml, or helm for the agent chart's values")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if !slices.Contains([]string{"env", "yaml", "helm"}, format) || reportTo != "" && !wire.ValidURL(reportTo) {
			return shell.Usage(
				"--format must be env, yaml or helm, and --report-to an http or https URL without a user name",
			)
		}
		records, err := fleet.Load(a.Home().Fleet())
		if err != nil {
			return err
		}
		record := records.Get(args[0])
		if record == nil {
			return status.Errorf(codes.NotFound, "there is no record of %q in %s", args[0], a.Home().Fleet())
		}
		settings, keys, err := records.AgentSettings(record, reportTo)
		if err != nil {
			return err
		}
		if a.WantsJSON() {
			return a.PrintJSON(map[string]any{"settings": settings, "secrets": keys})
		}
		variable := func(name string) string { return strings.ReplaceAll(name, ":", "__") }
		if format == "helm" {
			a.Say("settings:")
		}
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			switch format {
			case "yaml":
				a.Say("%s: %q", name, settings[name])
			case "helm":
				a.Say("  %s: %q", name, settings[name])
			default:
				a.Say("%s=%s", variable(name), text.Word(settings[name]))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(keys)) {
			a.Say("# Secret: %s is the value of keys/%s", variable(name), keys[name])
		}
		return nil
	}
	return cmd
}
