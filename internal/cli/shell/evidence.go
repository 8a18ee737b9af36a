package shell

import (
	"context"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// ShowEvidence prints what an open action or release must show before it starts, if anything.
func (a *App) ShowEvidence(ctx context.Context, c client.Client, id string) {
	found := &pb.GetEvidenceResponse{}
	err := c.Get(ctx, client.Path("/v1/evidence", id), nil, found)
	// It has no plan yet, or the control plane is of an earlier release.
	if code := status.Code(err); err != nil && code != codes.NotFound && code != codes.Unimplemented {
		a.Say("")
		a.Say("Its evidence, if it needs any, cannot be read: %s", status.Convert(err).Message())
	}
	for _, e := range found.Evidence {
		a.printEvidence(e)
	}
}

func (a *App) printEvidence(e *pb.Evidence) {
	subject := promotion.Content(e).String()
	if e.DeploymentCount > 0 {
		subject += " on " + promotion.Whom(e)
	}
	a.Say("")
	a.Say("Evidence for %s:", subject)
	for _, fact := range promotion.Facts(e) {
		mark := "[ ]"
		if fact.Holds {
			mark = "[x]"
		}
		a.Say("  %s %s", mark, fact)
	}
}
