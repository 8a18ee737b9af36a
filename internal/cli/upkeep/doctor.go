package upkeep

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/doctor"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/services/operator"
)

// Doctor returns the command `fleetlane doctor`.
func Doctor(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check certificates, keys, registries, lanes and rights, and name the remedies",
		Args:  cobra.NoArgs,
	}
	helm := cmd.Flags().String("release", "",
		"read keys and certificates from the Secrets of this Helm release, as [NAMESPACE/]NAME")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		cfg := doctor.Config{Dir: a.Home(), Keys: a.Home().Keys()}
		cfg.Plan = operator.Rehearser(operator.Config{
			Charts:      a.Home().Charts(),
			Git:         a.Home().Git(),
			VerifyKeys:  a.Home().Verify(),
			Connections: a.Home().Connections(),
		})
		cfg.Identity = func(ctx context.Context, name string) (keyring.Keys, error) {
			if *helm == "" {
				return keyring.Dir(a.Home().PKI().Identity(name)).All(ctx)
			}
			store, err := shell.SecretStore(*helm + "-" + name + "-tls")
			if err != nil {
				return nil, err
			}
			return store.All(ctx)
		}
		var unlisted error
		if c, err := a.Client(cmd.Context()); err == nil {
			all, err := shell.ListOperators(cmd.Context(), c)
			cfg.Remotes = all.Operators
			if code := status.Code(err); err != nil && code != codes.NotFound && code != codes.Unimplemented {
				unlisted = fmt.Errorf("its remote operators cannot be listed: %s", status.Convert(err).Message())
			}
			cfg.Absent = absentInstalls(cmd.Context(), c)
		}
		cfg.Status = func(ctx context.Context) (*pb.GetStatusResponse, error) {
			s := &pb.GetStatusResponse{}
			get := func(_ context.Context, c client.Client, _ []string) error { return c.Get(ctx, "/v1/status", nil, s) }
			if err := a.Calling(get)(cmd, nil); err != nil {
				return s, err
			}
			return s, unlisted
		}
		if *helm != "" {
			cfg.Keys, err = shell.SecretStore(*helm + "-keys")
			if err != nil {
				return err
			}
		}
		findings, err := doctor.Run(cmd.Context(), cfg)
		if err != nil {
			return shell.NeedsInit(err)
		}
		if a.WantsJSON() {
			err = a.PrintJSON(map[string]any{"findings": findings})
		}
		for _, finding := range findings {
			if finding.Note != "" {
				a.Say("%s", finding.Note)
			}
		}
		problems := slices.DeleteFunc(slices.Clone(findings), func(f doctor.Finding) bool { return f.Problem == "" })
		if len(problems) == 0 {
			a.Say("All %d checks passed.", len(findings))
			return err
		}
		shell.Table(
			a,
			"CHECK,OF,PROBLEM",
			problems,
			func(f doctor.Finding) []string { return []string{f.Check, f.Subject, f.Problem} },
		)
		return status.Errorf(codes.FailedPrecondition, "%d of %d checks failed", len(problems), len(findings))
	}
	return cmd
}

// absentInstalls returns none if the control plane cannot say, so that all are checked.
func absentInstalls(ctx context.Context, c client.Client) (ids []string) {
	all, _ := shell.SelectDeployments(ctx, c, "@flag in (not-installed,retired)")
	for _, install := range all.Deployments {
		if install.Life != pb.Life_LIFE_UNSPECIFIED { // An earlier release ignores the selector.
			ids = append(ids, install.Id)
		}
	}
	return ids
}
