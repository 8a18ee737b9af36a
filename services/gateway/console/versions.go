package console

import (
	"cmp"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
)

type versionsPage struct {
	*pb.ListProductVersionsResponse
	// Products has how many records follow each, and Product is the one that is shown.
	Products map[string]int32
	Product  string
	Shown    []productVersion
	Problem  *problem
	// ApproverDown is true if checks and blocks are not known.
	ApproverDown bool
}

type productVersion struct {
	*pb.VersionStanding
	Checks []*pb.Check
	Blocks []*pb.Block
}

func (c *console) versions(v visit) (string, any, error) {
	const title = "Product versions"
	g := &gather{ctx: v.Context()}
	page := versionsPage{Products: get(g, c.Router.SummarizeFleet, &pb.SummarizeFleetRequest{}).GetProducts()}
	if len(page.Products) == 0 {
		return title, page, g.err
	}
	page.Product = cmp.Or(v.field("product"), byCount(page.Products)[0])
	request := &pb.ListProductVersionsRequest{Product: page.Product, PageToken: v.page(), PageSize: glance}
	page.ListProductVersionsResponse = get(g, c.Router.ListProductVersions, request)

	blocks, unread := c.blocks(v)
	approver := &gather{ctx: v.Context(), err: unread}
	for _, standing := range page.GetVersions() {
		checks := list(
			approver,
			c.Approver.ListChecks,
			&pb.ListChecksRequest{Digest: standing.Version.Digest},
			pageSize,
		)
		content := version.Version{Repository: page.Product, Tag: standing.Version.Tag, Digest: standing.Version.Digest}
		page.Shown = append(page.Shown, productVersion{standing, checks.GetChecks(), blocksOn(content, blocks)})
	}
	page.ApproverDown = approver.err != nil
	var err error
	page.Problem, err = mistake(g.err)
	return title, page, err
}

func blocksOn(content version.Version, all []*pb.Block) []*pb.Block {
	return slices.DeleteFunc(slices.Clone(all), func(b *pb.Block) bool { return !content.BlockedBy(b) })
}
