package journals

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// eachEntry calls see with the entries that a query finds, until that returns false.
func eachEntry(
	ctx context.Context,
	c client.Client,
	service string,
	query url.Values,
	see func(*pb.AuditEntry) (more bool, err error),
) error {
	query.Set("pageSize", cmp.Or(query.Get("pageSize"), "500"))
	for {
		page := &pb.ListAuditEntriesResponse{}
		if err := c.Get(ctx, client.Path("/v1/audit", service), query, page); err != nil {
			return err
		}
		for _, entry := range page.Entries {
			if more, err := see(entry); !more || err != nil {
				return err
			}
		}
		if page.NextPageToken == "" {
			return nil
		}
		query.Set("pageToken", page.NextPageToken)
	}
}

// fetchPeriod exports an unbroken run of a journal, from the first entry of the period to the last, between two signed checkpoints.
func (j journal) fetchPeriod(
	ctx context.Context,
	c client.Client,
	service string,
	filters *pb.ListChangesRequest,
) error {
	edge := func(query url.Values) (sequence uint64, err error) {
		query.Set("pageSize", "1")
		err = eachEntry(ctx, c, service, query, func(e *pb.AuditEntry) (bool, error) {
			sequence = e.Sequence
			return false, nil
		})
		return sequence, err
	}
	first, err := edge(shell.WithPeriod(url.Values{}, filters))
	if err != nil {
		return err
	}
	if first == 0 { // The period is empty, and lies after the last entry before it.
		filters = &pb.ListChangesRequest{UntilTime: filters.UntilTime}
	}
	last, err := edge(shell.WithPeriod(url.Values{"newestFirst": {"true"}}, filters))
	if err != nil {
		return err
	}
	before := last
	if first > 0 {
		before = first - 1
	}
	signAt := func(sequence uint64, take func(*pb.AuditCheckpoint) error) error {
		signed := &pb.GetAuditCheckpointResponse{}
		path := client.Path("/v1/audit", service) + "/checkpoint"
		if err := c.Get(ctx, path, url.Values{"sequence": {fmt.Sprint(sequence)}}, signed); err != nil {
			return err
		}
		return take(signed.Checkpoint)
	}
	if err := signAt(before, j.opening); err != nil {
		return err
	}
	if err := j.fetchBetween(ctx, c, service, before, last); err != nil {
		return err
	}
	return signAt(last, j.checkpoint)
}

// fetchBetween exports the entries after one sequence, up to and including another.
func (j journal) fetchBetween(ctx context.Context, c client.Client, service string, after, last uint64) error {
	query := url.Values{}
	if after > 0 { // The first release does not know this parameter.
		query.Set("afterSequence", fmt.Sprint(after))
	}
	return eachEntry(ctx, c, service, query, func(e *pb.AuditEntry) (bool, error) {
		if e.Sequence > last {
			return false, nil
		}
		return true, j.entry(e)
	})
}

// fetchMatching exports the entries of some installs or of a person. Those form no chain, so they have no checkpoint.
func (j journal) fetchMatching(
	ctx context.Context,
	c client.Client,
	services []string,
	filters *pb.ListChangesRequest,
) error {
	selected, err := selectedDeployments(ctx, c, filters.Selector)
	if err != nil {
		return err
	}
	for _, service := range services {
		query := shell.WithPeriod(url.Values{"search": {filters.Deployment + " " + filters.Person}}, filters)
		err := eachEntry(ctx, c, service, query, func(e *pb.AuditEntry) (bool, error) {
			people := append(strings.Split(e.Details["approvedBy"], ","), e.Details["requestedBy"])
			otherDeployment := filters.Deployment != "" && !strings.EqualFold(e.Deployment, filters.Deployment)
			if otherDeployment || selected != nil && !selected[e.Deployment] ||
				!report.Involves(filters.Person, e.Actor, people) {
				return true, nil
			}
			return true, j.entry(e)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// selectedDeployments goes by the installs as they are now. It returns nil for the empty selector.
func selectedDeployments(ctx context.Context, c client.Client, selector string) (selected map[string]bool, err error) {
	if _, err := release.ParseSelector(selector); err != nil || selector == "" {
		return selected, err
	}
	all, err := shell.SelectDeployments(ctx, c, selector)
	selected = map[string]bool{}
	for _, d := range all.Deployments {
		selected[d.Id] = true
	}
	return selected, err
}

func export(
	ctx context.Context, a *shell.App,
	c client.Client,
	j journal,
	named []string,
	filters *pb.ListChangesRequest,
) error {
	if proto.Equal(filters, &pb.ListChangesRequest{}) {
		return j.fetch(ctx, c, named)
	}
	services, err := shell.Ledgers(ctx, c, named)
	if err != nil {
		return err
	}
	if filters.Deployment+filters.Person+filters.Selector != "" {
		fmt.Fprintln(a.Err, "These entries form no chain, so they cannot be verified. An export by dates alone can.")
		if filters.Selector != "" {
			fmt.Fprintln(a.Err, "-l goes by the present records, so a removed install's entries are left out.")
		}
		return j.fetchMatching(ctx, c, services, filters)
	}
	for _, service := range services {
		if err := j.fetchPeriod(ctx, c, service, filters); err != nil {
			return err
		}
	}
	return nil
}
