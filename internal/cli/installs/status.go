package installs

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Status returns the command `fleetlane status`.
func Status(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which records are in force, and any broken edit",
		Args:  cobra.NoArgs,
	}
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
		s := &pb.GetStatusResponse{}
		if err := c.Get(ctx, "/v1/status", nil, s); err != nil {
			return err
		}
		err := a.Show(s, func() {
			a.Details(
				"Server", c.Server,
				"You", s.Caller+" ("+s.Role+")",
				"Installs", strconv.Itoa(int(s.Deployments)),
				"Records", s.FleetHash,
				"Git revision", s.GitRevision,
				"Access rules", s.AccessHash,
			)
		})
		printVanished(a, s)
		if s.PinsProblem != "" {
			a.Say("The pins that are behind cannot be proposed: %s", s.PinsProblem)
		} else if s.PinsPullRequestUrl != "" {
			a.Say("%s moves the pins that are behind.", s.PinsPullRequestUrl)
		}
		if s.OpenReviews > 0 {
			a.Say("Break-glass has %s; see `fleetlane reviews`.", text.Count(s.OpenReviews, "open review"))
		}
		for _, c := range s.Channels {
			a.Say(
				"The channel %s last listed %s at %s.",
				c.Name,
				c.Image,
				cmp.Or(shell.When(c.ListTime), "no time yet"),
			)
			printOmissions(a, c)
			if c.Problem != "" && err == nil && len(s.Problems)+len(s.LedgerProblems) == 0 {
				err = status.Errorf(
					codes.FailedPrecondition,
					"the channel %s may be missing tags: %s",
					c.Name,
					c.Problem,
				)
			}
		}
		if err == nil && len(s.LedgerProblems) > 0 {
			return status.Error(codes.FailedPrecondition,
				strings.Join(slices.Concat(s.LedgerProblems, s.Problems), "\n"))
		}
		if err == nil && len(s.Problems) > 0 {
			return status.Error(codes.FailedPrecondition,
				"an edit is broken, so the last good version stays in force\n"+strings.Join(s.Problems, "\n"))
		}
		return err
	})
	return cmd
}

func printVanished(a *shell.App, s *pb.GetStatusResponse) {
	for _, record := range s.VanishedRecords {
		a.Say("The record of %s has vanished, so nothing new starts for it. Its open actions are cancelled at %s.",
			record.Deployment, shell.When(record.RemoveTime))
	}
	if more := int(s.VanishedRecordCount) - len(s.VanishedRecords); more > 0 {
		a.Say("So have %d more records.", more)
	}
	for _, file := range slices.Sorted(maps.Keys(s.VanishedFrom)) {
		if file != "" {
			a.Say("%s has lost %s.", file, text.Count(s.VanishedFrom[file], "record"))
		}
	}
	for _, id := range s.Orphans {
		a.Say(
			"Warning: the record of %s was removed while it ran. To remove the install, put the record back and retire it.",
			id,
		)
	}
}

// printOmissions says what a channel that works does not offer.
func printOmissions(a *shell.App, c *pb.ChannelStatus) {
	if len(c.PassedOver) > 0 {
		a.Say("It passes over tags: %s.", strings.Join(c.PassedOver, "; "))
	}
	if c.UnknownInstallCount > 0 {
		a.Say("It leaves out %s whose version is not known: %s. Pin a tag there, or roll to one.",
			text.Count(c.UnknownInstallCount, "install"), strings.Join(c.UnknownInstalls, ", "))
	}
	for _, waiting := range c.WaitingPins {
		a.Say("It waits with %s.", waiting)
	}
}
