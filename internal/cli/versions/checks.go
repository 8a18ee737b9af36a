package versions

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Check returns the command `fleetlane check`.
func Check(a *shell.App) *cobra.Command {
	cmd := shell.Parent("check", "Report and list the results of tests, which promotion and gates wait for",
		report(a, "pass", "Report that a content has passed a check", promotion.Passed),
		report(a, "fail", "Report that a content has failed a check, which withdraws its evidence", promotion.Failed),
		listChecks(a),
	)
	cmd.Aliases = []string{"checks"}
	return cmd
}

// resolve returns a reference with its digest. It asks the registry only if there is none.
func resolve(cmd *cobra.Command, a *shell.App, reference string) (image.Ref, error) {
	ref, err := parseTagged(reference)
	if err != nil || ref.Digest != "" {
		return ref, err
	}
	err = onRegistry(a, func(ctx context.Context, access registry.Access, _ string) (err error) {
		ref.Digest, err = access.Digest(ctx, ref)
		return err
	})(cmd, []string{reference})
	return ref, err
}

func report(a *shell.App, verb, short string, result pb.CheckResult) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " REPOSITORY:TAG[@DIGEST] NAME", Short: short, Args: cobra.ExactArgs(2)}
	link := cmd.Flags().String("url", "", "the page of the run; in GitHub Actions and GitLab CI, that of this job")
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		ref, err := resolve(cmd, a, args[0])
		if err != nil {
			return err
		}
		request := &pb.ReportCheckRequest{Check: &pb.Check{
			Image:    ref.Repository,
			ImageTag: ref.Tag,
			Digest:   ref.Digest,
			Name:     args[1],
			Result:   result,
			Url:      cmp.Or(*link, pageOfJob()),
		}}
		response := &pb.ReportCheckResponse{}
		if err := c.Post(ctx, "/v1/checks", request, response); err != nil {
			return err
		}
		return a.Show(response, func() { a.Say("%s has %s %s.", ref, resultWord(result), response.Check.Name) })
	})
	return cmd
}

// pageOfJob returns the page of the CI job that this runs in, or "".
func pageOfJob() string {
	if run := os.Getenv("GITHUB_RUN_ID"); run != "" {
		server := cmp.Or(os.Getenv("GITHUB_SERVER_URL"), "https://github.com")
		return server + "/" + os.Getenv("GITHUB_REPOSITORY") + "/actions/runs/" + run
	}
	return os.Getenv("CI_JOB_URL")
}

func resultWord(result pb.CheckResult) string {
	if result == promotion.Passed {
		return "passed"
	}
	return "failed"
}

func listChecks(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list REPOSITORY:TAG[@DIGEST]",
		Short: "List each reporter's latest results for a content",
		Args:  cobra.ExactArgs(1),
	}
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		ref, err := resolve(cmd, a, args[0])
		if err != nil {
			return err
		}
		all := &pb.ListChecksResponse{}
		count := func() int { return len(all.Checks) }
		if err := shell.Fetch(ctx, c, "/v1/checks", url.Values{"digest": {ref.Digest}}, 0, all, count); err != nil {
			return err
		}
		all.Checks = slices.DeleteFunc(all.Checks, func(check *pb.Check) bool { return !ref.In(check.Image) })
		return a.Show(all, func() {
			shell.Table(a, "CHECK,RESULT,REPORTED BY,WHEN,RUN", all.Checks, func(check *pb.Check) []string {
				return []string{
					check.Name,
					resultWord(check.Result),
					check.ReportedBy,
					shell.When(check.ReportTime),
					check.Url,
				}
			})
		})
	})
	return cmd
}
