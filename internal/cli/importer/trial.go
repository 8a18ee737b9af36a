package importer

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
)

// A Planner plans a Roll of a record to what it runs.
type Planner func(context.Context, *fleet.Record) (*pb.Plan, error)

// Try plans a Roll of a written record. It returns a warning if that fails, or would change more than the version.
func Try(ctx context.Context, r *fleet.Record, planRoll Planner) (warning string) {
	if g := r.Executor.Git; r.Executor.Name() == "" || g != nil && path.Base(g.File) == unknownFile {
		return "" // Its remarks say what is missing.
	}
	p, err := planRoll(ctx, r)
	if err != nil {
		return fmt.Sprintf("Warning: no Roll of %s can be planned yet: %s.", r.ID, status.Convert(err).Message())
	}
	repositories := r.Repositories()
	for _, ref := range product.Of(p.Product.GetTo()).Containers() {
		repositories = append(repositories, ref.Repository)
	}
	var further []string
	for _, d := range p.Differences {
		if !onlyVersion(d, repositories) {
			further = append(further, "\n  "+text.Line(plan.Sentence(d)))
		}
	}
	if len(further) == 0 {
		return ""
	}
	return fmt.Sprintf("Warning: a Roll of %s would change more than the tag:%s", r.ID, strings.Join(further, ""))
}

func onlyVersion(d *pb.Difference, repositories []string) bool {
	for _, field := range d.Fields {
		if !slices.ContainsFunc(repositories, image.Parse(strings.Trim(field.To, `"`)).In) {
			return false
		}
	}
	return len(d.Fields) > 0 && d.OmittedFields == 0
}
