package journals

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// filterFlags adds the filters of the audit report, which [filtersOf] reads.
func filterFlags(cmd *cobra.Command) *cobra.Command {
	shell.PeriodFlags(cmd)
	cmd.Flags().String("install", "", "only this install's")
	cmd.Flags().StringP("selector", "l", "", "only installs that this selector takes")
	return cmd
}

func reportCommand(a *shell.App) *cobra.Command {
	cmd := filterFlags(
		&cobra.Command{
			Use:   "report",
			Short: "Print a row for each change, as a table, JSON or CSV",
			Args:  cobra.NoArgs,
		},
	)
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
		request, err := shell.FiltersOf(cmd)
		if err != nil {
			return err
		}
		pager := report.Pager(func(ctx context.Context, r *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
			query := url.Values{
				"deployment": {
					r.Deployment,
				},
				"person":    {r.Person},
				"selector":  {r.Selector},
				"pageSize":  {fmt.Sprint(r.PageSize)},
				"pageToken": {r.PageToken},
			}
			page := &pb.ListChangesResponse{}
			return page, c.Get(ctx, "/v1/changes", shell.WithPeriod(query, r), page)
		})
		switch a.Output {
		case "csv":
			return pager.WriteCSV(ctx, request, a.Out)
		case "json":
			return printChangesAsJSON(ctx, a, pager, request)
		}
		return printChanges(ctx, a, pager, request)
	})
	return cmd
}

// printChangesAsJSON writes one object, a page at a time. It ends only if the report does.
func printChangesAsJSON(ctx context.Context, a *shell.App, pager report.Pager, request *pb.ListChangesRequest) error {
	fmt.Fprintln(a.Out, `{"changes": [`)
	separator := ""
	err := pager.Each(ctx, request, func(changes []*pb.Change) error {
		for _, c := range changes {
			line, err := client.JSONLine(c)
			if err != nil {
				return err
			}
			fmt.Fprintf(a.Out, "%s%s", separator, line)
			separator = ","
		}
		return nil
	})
	if err == nil {
		_, err = fmt.Fprintln(a.Out, "]}")
	}
	return err
}

// printChanges lines up the columns of each page by themselves, so that it need not hold the report.
func printChanges(ctx context.Context, a *shell.App, pager report.Pager, request *pb.ListChangesRequest) error {
	count := 0
	err := pager.Each(ctx, request, func(changes []*pb.Change) error {
		if len(changes) > 0 {
			shell.Table(a, "TIME,INSTALL,KIND,FROM,TO,ASKED BY,APPROVED BY,OUTCOME,MARKS,REASON", changes, changeRow)
		}
		count += len(changes)
		return nil
	})
	if err == nil {
		a.Say(
			"%s. With -o csv or -o json, each has its digests, its times and its versions' notes.",
			text.Count(count, "change"),
		)
	}
	return err
}

func changeRow(c *pb.Change) []string {
	known := func(field, value string) string {
		if slices.Contains(c.Unknown, field) {
			return "(not known)"
		}
		return value
	}
	tag := func(version string) string { return strings.Split(version, "@")[0] }
	return []string{
		shell.When(c.Time),
		c.Deployment,
		c.Kind,
		known("from", tag(c.From)),
		tag(c.To) + c.Target,
		known("requested_by", c.RequestedBy),
		known("approved_by", strings.Join(c.ApprovedBy, ", ")),
		c.Outcome,
		strings.Join(c.Marks, " "),
		known("reason", text.Clip(c.Reason, 60)),
	}
}
