package bundles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/oci/archive"
	"github.com/fleetlane/fleetlane/internal/server"
)

// A visit is one command at a site.
type visit struct {
	app               *shell.App
	site              *server.Site
	registry, receipt string
	yes, details      bool
}

func apply(a *shell.App) *cobra.Command {
	v := &visit{app: a}
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "At a site: check a bundle, show what it would change, and do that",
		Long: `At a site: check a bundle, put its artifacts in your registry, show what it would
change, and ask. The first time, set FLEETLANE_INVITE to your invitation.
After an interruption, the same command goes on.`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&v.registry, "registry", "", "HOST/PATH in your own registry, below which the artifacts go")
	v.changeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return v.open(cmd.Context(), func(ctx context.Context) error { return v.apply(ctx, args[0]) })
	}
	return cmd
}

func back(a *shell.App) *cobra.Command {
	v := &visit{app: a}
	cmd := &cobra.Command{
		Use:   "back INSTALL",
		Short: "At a site: undo an install's last upgrade",
		Args:  cobra.ExactArgs(1),
	}
	v.changeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return v.open(cmd.Context(), func(ctx context.Context) error {
			change, err := v.site.WayBack(ctx, args[0])
			if err != nil {
				return refusal(err)
			}
			return v.carryOut(ctx, change)
		})
	}
	return cmd
}

func receipt(a *shell.App) *cobra.Command {
	v := &visit{app: a}
	cmd := &cobra.Command{
		Use:   "receipt FILE",
		Short: "At a site: write down what its installs run now",
		Args:  cobra.ExactArgs(1),
	}
	v.detailsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		v.receipt = args[0]
		return v.open(cmd.Context(), v.writeReceipt)
	}
	return cmd
}

func (v *visit) changeFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&v.receipt, "receipt", "receipt.json", "where to write the receipt")
	cmd.Flags().BoolVarP(&v.yes, "yes", "y", false, "go ahead without asking")
	v.detailsFlag(cmd)
}

func (v *visit) detailsFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&v.details, "details", false, "add the messages of failures and endings to the receipt")
}

func (v *visit) open(ctx context.Context, work func(context.Context) error) (err error) {
	slog.SetLogLoggerLevel(slog.LevelWarn) // The operator's own log is no use to the person there.
	v.site, err = server.OpenSite(ctx, server.Config{Dir: v.app.Home()}, os.Getenv("FLEETLANE_INVITE"), v.registry)
	if err != nil {
		return err
	}
	return cmp.Or(work(ctx), v.site.Close())
}

func refusal(cause error) error {
	return status.Error(codes.FailedPrecondition, describe(cause)+"; no install was touched")
}

// describe spells an error without the code of a status within it.
func describe(err error) string {
	var inner interface {
		error
		GRPCStatus() *status.Status
	}
	if errors.As(err, &inner) {
		return strings.Replace(err.Error(), inner.Error(), inner.GRPCStatus().Message(), 1)
	}
	return err.Error()
}

func (v *visit) apply(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	opened, err := archive.Open(file, info.Size())
	if err != nil {
		return refusal(fmt.Errorf("%s is damaged, or is no bundle: %w", path, err))
	}
	var changes []server.Change
	err = withProgress(v.app, "Checking", opened.Size(), func(progress io.Writer) (err error) {
		changes, err = v.site.Verify(ctx, opened, progress)
		return err
	})
	if err != nil {
		return refusal(err)
	}
	v.app.Say("The bundle is whole, approved, and meant for this site.")
	err = withProgress(v.app, "Pushing", opened.Size(), func(progress io.Writer) error {
		return v.site.Push(ctx, opened, progress)
	})
	if err != nil {
		return err
	}
	return v.carryOut(ctx, changes...)
}

// carryOut stops at the first change that does not end as done. It writes a receipt if any has run.
func (v *visit) carryOut(ctx context.Context, changes ...server.Change) (problem error) {
	hasRun := false
	for _, change := range changes {
		var p *pb.Plan
		if p, problem = v.agree(ctx, change); problem != nil {
			break
		}
		last, err := v.site.RunHere(ctx, change, p, func(event *pb.RunEvent) { v.app.Say("%s", event.Message) })
		if err != nil {
			return err
		}
		hasRun = true
		if last.Result != action.Done {
			problem = status.Errorf(codes.FailedPrecondition, "the %s of %s ended as %s",
				change.Work.Kind, change.Work.Deployment, action.Name(last.Result))
			break
		}
	}
	if !hasRun {
		return problem
	}
	return cmp.Or(v.writeReceipt(ctx), problem)
}

// agree returns the plan that the person has agreed to. An interrupted change has had its own.
func (v *visit) agree(ctx context.Context, change server.Change) (p *pb.Plan, err error) {
	id := change.Work.Deployment
	if change.Interrupted {
		v.app.Say("Going on with the %s of %s, which was interrupted.", change.Work.Kind, id)
		return p, nil
	}
	if p, err = v.site.PlanHere(ctx, change); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "%s was not touched: %s", id, describe(err))
	}
	v.app.PrintPlan(p)
	v.app.Say("")
	if v.yes {
		return p, nil
	}
	return p, v.app.Confirm(ctx, "Go ahead?", "--yes", id+" was not touched")
}

func (v *visit) writeReceipt(ctx context.Context) error {
	content, err := v.site.SignedReceipt(ctx, v.details)
	if err == nil {
		err = renameio.WriteFile(v.receipt, content, 0o644)
	}
	if err != nil {
		return fmt.Errorf("there is no receipt, and `fleetlane bundle receipt FILE` writes one: %w", err)
	}
	v.app.Say("Wrote the receipt %s. Read it if you like, and send it to your vendor.", v.receipt)
	return nil
}
