package actions

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Consents returns the command `fleetlane consents`.
func Consents(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consents",
		Short: "List the approved changes whose customers have a say",
		Args:  cobra.NoArgs,
	}
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
		all := &pb.ListActionsResponse{}
		queued := url.Values{"state": {action.Queued.String()}}
		if err := shell.Fetch(
			ctx,
			c,
			"/v1/actions",
			queued,
			0,
			all,
			func() int { return len(all.Actions) },
		); err != nil {
			return err
		}
		all.Actions = slices.DeleteFunc(all.Actions, func(x *pb.Action) bool { return x.Consent == nil })
		return a.Show(all, func() {
			shell.Table(
				a,
				"ACTION,INSTALL,CHANGE,CUSTOMER,STATE,ASKED,NOT BEFORE,BY,REASON",
				all.Actions,
				func(x *pb.Action) []string {
					asked := x.Consent
					var from *timestamppb.Timestamp
					if start, known := consent.Start(asked); known && start.After(time.Now()) {
						from = timestamppb.New(start)
					}
					return []string{
						x.Id,
						x.Deployment,
						strings.TrimSpace(x.Kind + " " + x.ImageTag),
						asked.Customer,
						consent.Name(asked.State),
						shell.When(
							asked.AskTime,
						),
						shell.When(cmp.Or(from, asked.NotBeforeTime)),
						asked.AnsweredBy,
						asked.Reason,
					}
				},
			)
		})
	})
	return cmd
}
