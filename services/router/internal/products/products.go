// Package products says how each version of a product stands in the fleet: who runs it, the ways
// there, and what it has shown. It stores nothing.
package products

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/trials"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	listTimeout = 20 * time.Second
	// glance bounds each list within a version.
	glance = 20
)

// Config is what a shelf needs.
type Config struct {
	*txn.Env
	Operators *remotes.Directory
	Remotes   *remotes.Remotes
	Inventory *installs.Inventory
}

// Shelf answers the calls that are about product versions.
type Shelf struct{ cfg Config }

// New returns a shelf.
func New(cfg Config) *Shelf { return &Shelf{cfg: cfg} }

// ListProductVersions implements [pb.RouterServiceServer].
func (s *Shelf) ListProductVersions(
	ctx context.Context,
	request *pb.ListProductVersionsRequest,
) (*pb.ListProductVersionsResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	var records []*fleet.Record
	for _, record := range s.cfg.Fleet.Get().Records {
		if record.FollowsProduct() && record.Product == request.Product {
			records = append(records, record)
		}
	}
	if len(records) == 0 {
		return nil, status.Errorf(codes.NotFound, "no record follows the product %.200q", request.Product)
	}
	listing, err := s.list(ctx, records)
	if err != nil {
		return nil, err
	}
	running, err := s.cfg.Inventory.ByVersion(ctx, records)
	if err != nil {
		return nil, err
	}

	response := &pb.ListProductVersionsResponse{}
	for tag, ids := range running {
		if indexOf(listing.Versions, tag) < 0 {
			response.Elsewhere += int32(len(ids))
		}
	}
	rows := func(yield func(string, *pb.ProductVersion) bool) {
		for _, v := range listing.Versions[indexOf(listing.Versions, page.After)+1:] {
			if !yield(v.Tag, v) {
				return
			}
		}
	}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		response.Versions, response.NextPageToken = paging.Fill(
			page,
			rows,
			func(v *pb.ProductVersion) *pb.VersionStanding {
				return &pb.VersionStanding{
					Version:         v,
					Deployments:     first(running[v.Tag]),
					DeploymentCount: int32(len(running[v.Tag])),
					Paths:           first(pathsTo(v.Tag, running, listing.UpgradeFrom, records[0].Versioning)),
					Trials:          first(trials.OfContent(s.cfg.In(tx), v.Digest)),
				}
			},
		)
		return nil
	})
}

func first[T any](all []T) []T { return all[:min(len(all), glance)] }

func indexOf(versions []*pb.ProductVersion, tag string) int {
	return slices.IndexFunc(
		versions,
		func(v *pb.ProductVersion) bool { return version.Named(v.Tag).SameName(version.Named(tag)) },
	)
}

// list asks an operator that the router dials, since a remote one's word counts only for its own installs.
func (s *Shelf) list(ctx context.Context, records []*fleet.Record) (*pb.ListTagsResponse, error) {
	operator := service.Operator
	isDialled := func(r *fleet.Record) bool {
		return !s.cfg.Remotes.Has(r.Executor.Operator) && !s.cfg.Remotes.Unreachable(r.Executor.Operator)
	}
	if i := slices.IndexFunc(records, isDialled); i >= 0 {
		operator = records[i].Executor.Operator
	}
	client, known := s.cfg.Operators.Lookup(operator)
	if !known {
		return nil, status.Error(
			codes.FailedPrecondition,
			"the control plane has no operator that could read the registry",
		)
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listing, err := client.ListTags(ctx, &pb.ListTagsRequest{Repository: records[0].Product, WithVersions: true})
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "the versions cannot be read: %s", calls.Message(err))
	}
	return listing, nil
}

// pathsTo returns the way to a goal from each older version that installs run, the most travelled first.
func pathsTo(
	goal string,
	running map[string][]string,
	required product.Requirements,
	scheme tags.Scheme,
) (paths []*pb.UpgradePath) {
	for _, from := range scheme.Sorted(maps.Keys(running)) {
		if scheme.Newer(goal, from) {
			paths = append(paths, &pb.UpgradePath{
				Tags:            slices.Concat([]string{from}, required.Stops(scheme, from, goal), []string{goal}),
				DeploymentCount: int32(len(running[from])),
			})
		}
	}
	slices.SortStableFunc(
		paths,
		func(a, b *pb.UpgradePath) int { return cmp.Compare(b.DeploymentCount, a.DeploymentCount) },
	)
	return paths
}
