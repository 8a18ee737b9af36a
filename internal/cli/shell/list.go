package shell

import (
	"context"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Ledgers returns the services that have a ledger, unless the user has named some.
func Ledgers(ctx context.Context, c client.Client, named []string) ([]string, error) {
	if len(named) > 0 {
		return named, nil
	}
	s := &pb.GetStatusResponse{}
	err := c.Get(ctx, "/v1/status", nil, s)
	return s.Services, err
}

// ListDeployments returns all installs that a query selects.
func ListDeployments(ctx context.Context, c client.Client, query url.Values) (*pb.ListDeploymentsResponse, error) {
	all := &pb.ListDeploymentsResponse{}
	return all, Fetch(ctx, c, "/v1/deployments", query, 0, all, func() int { return len(all.Deployments) })
}

// SelectDeployments returns all installs that a selector takes.
func SelectDeployments(ctx context.Context, c client.Client, selector string) (*pb.ListDeploymentsResponse, error) {
	return ListDeployments(ctx, c, url.Values{"filter": {selector}})
}

const maxPage = 500

type page interface {
	proto.Message
	GetNextPageToken() string
}

// Fetch merges pages into all until it has limit items, or every item if limit is 0.
func Fetch[P page](
	ctx context.Context,
	c client.Client,
	path string,
	query url.Values,
	limit int,
	all P,
	count func() int,
) error {
	for token := ""; ; {
		query.Set("pageToken", token)
		size := maxPage
		if limit > 0 {
			size = min(limit-count(), maxPage)
		}
		query.Set("pageSize", strconv.Itoa(size))
		next := all.ProtoReflect().New().Interface().(P)
		if err := c.Get(ctx, path, query, next); err != nil {
			return err
		}
		all.ProtoReflect().Clear(all.ProtoReflect().Descriptor().Fields().ByName("next_page_token"))
		proto.Merge(all, next)
		token = next.GetNextPageToken()
		if token == "" || limit > 0 && count() >= limit {
			return nil
		}
	}
}

// Collection makes `things`, `things list` and `things show ID` of two commands.
func Collection(plural, singular string, list, show *cobra.Command) *cobra.Command {
	list.Use = "list"
	list.Args = cobra.NoArgs
	show.Use = "show ID"
	show.Args = cobra.ExactArgs(1)
	cmd := &cobra.Command{
		Use:     plural + " [ID]",
		Aliases: []string{singular},
		Short:   list.Short + ", or show one",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			return show.RunE(cmd, args)
		}
		return list.RunE(cmd, args)
	}
	cmd.Flags().AddFlagSet(list.Flags())
	cmd.AddCommand(list, show)
	return cmd
}

// LimitFlag adds --limit to a command.
func LimitFlag(cmd *cobra.Command, limit *int) {
	cmd.Flags().IntVar(limit, "limit", 50, "how many to list; 0 for all")
}

// ListOperators returns all operators.
func ListOperators(ctx context.Context, c client.Client) (*pb.ListOperatorsResponse, error) {
	all := &pb.ListOperatorsResponse{}
	return all, Fetch(ctx, c, "/v1/operators", url.Values{}, 0, all, func() int { return len(all.Operators) })
}

// ListHandovers returns all changes whose bundles are out.
func ListHandovers(ctx context.Context, c client.Client) (*pb.ListHandoversResponse, error) {
	all := &pb.ListHandoversResponse{}
	return all, Fetch(ctx, c, "/v1/handovers", url.Values{}, 0, all, func() int { return len(all.Handovers) })
}
