// Package installs has the commands that show the fleet and what it has sent.
package installs

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// List returns the command `fleetlane installs`.
func List(a *shell.App) *cobra.Command {
	var selectors []string
	var explains bool
	list := &cobra.Command{
		Short: "List installs",
		RunE: a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
			if explains {
				return shell.Usage("--explain needs an install's id")
			}
			all, err := selectInstalls(ctx, c, strings.Join(selectors, ","))
			if err != nil {
				return err
			}
			if all.Unseen > 0 {
				defer a.Say("%s could not be seen, so the answer may lack some; -l @flag=unobserved lists them.",
					text.Count(all.Unseen, "install"))
			}
			return a.Show(all, func() {
				shell.Table(
					a,
					"ID,RUNNING,PINNED,AVAILABLE,REPORTED,POLICY,OPEN,LAST HEARD,FLAGS,LABELS,READY,OBSERVED",
					all.Deployments,
					func(d *pb.Deployment) []string {
						return []string{
							d.Id,
							d.Running.GetTag(),
							d.PinnedImageTag,
							d.AvailableVersion,
							d.ReportedVersion,
							d.UpdatePolicy,
							strconv.Itoa(len(d.OpenActions)),
							shell.When(d.LastHeardTime),
							flags(d),
							label.Format(d.Labels),
							readiness(d.Readiness),
							shell.When(d.ObserveTime),
						}
					},
				)
			})
		}),
	}
	list.Flags().StringArrayVarP(
		&selectors,
		"selector",
		"l",
		nil,
		"only those that match, as in ring=canary,@version=1.8.*",
	)
	show := &cobra.Command{Short: "Show an install", ValidArgsFunction: a.CompleteDeployment}
	show.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		if explains {
			return explain(ctx, a, c, args[0])
		}
		response := &pb.GetDeploymentResponse{}
		if err := c.Get(ctx, client.Path("/v1/deployments", args[0]), nil, response); err != nil {
			return err
		}
		d := response.Deployment
		version := func(v *pb.Version) string { return strings.TrimSpace(v.GetTag() + " " + v.GetDigest()) }
		return a.Show(response, func() {
			a.Details(
				"Install", d.Id,
				"Image", strings.Join(append([]string{d.Image}, d.Images...), " "),
				"Running", cmp.Or(version(d.Running), "not known"),
				"Not known because", product.Explain(d.Mismatch),
				"On hold", d.Hold,
				"Ready", readiness(d.Readiness),
				"Down", strings.Join(d.Readiness.GetDown(), ", "),
				"Observed", shell.When(d.ObserveTime),
				"Not observed", d.ObserveProblem,
				"Changed outside", d.OutsideChange,
				"Containers", strings.Join(d.SeenImages, " "),
				"Previous", version(d.Previous),
				"Pinned", d.PinnedImageTag,
				"Reported", d.ReportedVersion,
				"Last heard", shell.When(d.LastHeardTime),
				"Flags", flags(d),
				"Policy", strings.TrimSpace(d.UpdatePolicy+" "+d.Pattern),
				"Versioning", d.Versioning,
				"Executor", d.Executor,
				"URL", d.Url,
				"Labels", label.Format(d.Labels),
				"Open actions", strings.Join(d.OpenActions, ", "),
			)
		})
	})
	cmd := shell.Collection("installs", "install", list, show)
	cmd.Aliases = []string{"deployments", "deployment"}
	cmd.PersistentFlags().BoolVar(
		&explains,
		"explain",
		false,
		"show each of an install's settings, and where it comes from",
	)
	return cmd
}

func explain(ctx context.Context, a *shell.App, c client.Client, id string) error {
	response := &pb.ExplainDeploymentResponse{}
	if err := c.Get(ctx, client.Path("/v1/deployments", id)+"/settings", nil, response); err != nil {
		return err
	}
	return a.Show(response, func() {
		shell.Table(a, "SETTING,VALUE,FROM", response.Settings, func(s *pb.Setting) []string {
			return []string{s.Path, s.Value, s.Source}
		})
	})
}

// selectInstalls also takes what only released command lines do: plain pairs whose values hold spaces.
func selectInstalls(ctx context.Context, c client.Client, typed string) (*pb.ListDeploymentsResponse, error) {
	_, malformed := release.ParseSelector(typed)
	if malformed == nil {
		return shell.SelectDeployments(ctx, c, typed)
	}
	var terms []string
	for pair := range strings.SplitSeq(typed, ",") {
		name, value, isPair := strings.Cut(pair, "=")
		name, negated := strings.CutSuffix(name, "!")
		if !isPair || strings.HasPrefix(name, "@") {
			return nil, malformed
		}
		terms = append(terms, name+map[bool]string{false: " in (", true: " notin ("}[negated]+value+")")
	}
	all, err := shell.SelectDeployments(ctx, c, strings.Join(terms, ","))
	if status.Code(err) == codes.InvalidArgument || err == nil && len(all.Deployments) == 0 {
		return nil, malformed
	}
	return all, err
}

func flags(d *pb.Deployment) string {
	switch d.Life {
	case pb.Life_LIFE_NOT_INSTALLED:
		return "not-installed"
	case pb.Life_LIFE_RETIRED:
		return "retired"
	}
	var set []string
	if d.Down {
		set = append(set, "down")
	}
	if d.Blocked {
		set = append(set, "blocked")
	}
	if d.PinBehind {
		set = append(set, "pin-behind")
	} else if d.Drifted {
		set = append(set, "drift")
	}
	if len(d.MixedTags) > 0 {
		set = append(set, "mixed:"+strings.Join(d.MixedTags, "/"))
	}
	if d.Mismatch != nil && len(d.MixedTags) == 0 {
		set = append(set, "mixed")
	}
	if d.Hold != "" {
		set = append(set, "held")
	}
	if d.Silent {
		set = append(set, "silent")
	}
	if d.OutsideChange != "" {
		set = append(set, "changed-outside")
	}
	if d.ValuesPending {
		set = append(set, "values-pending")
	}
	if d.ObserveProblem != "" {
		set = append(set, "unobserved")
	}
	return strings.Join(set, ",")
}

func readiness(r *pb.Readiness) string {
	if r == nil {
		return ""
	}
	pods := fmt.Sprintf("%d/%d", r.ReadyPods, r.WantedPods)
	if !r.Ready {
		return pods + " (rollout unfinished)"
	}
	return pods
}
