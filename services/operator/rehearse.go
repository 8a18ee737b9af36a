package operator

import (
	"cmp"
	"context"
	"errors"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// Rehearser returns a function that plans a Roll of a record to what it runs, to find what
// every Roll would run into. It changes nothing, and needs no running operator.
func Rehearser(cfg Config) func(context.Context, *fleet.Record) error {
	plan := Planner(cfg)
	return func(ctx context.Context, record *fleet.Record) error {
		_, err := plan(ctx, record)
		return err
	}
}

// Planner is like [Rehearser], and returns the plan too.
func Planner(cfg Config) func(context.Context, *fleet.Record) (*pb.Plan, error) {
	s := newService(cfg, registry.Access{PlainHTTP: cfg.Connections.PlainHTTP})
	return func(ctx context.Context, record *fleet.Record) (p *pb.Plan, err error) {
		job := executor.Job{Record: record}
		seen, err := s.look(ctx, job)
		if err != nil {
			return nil, err
		}
		if seen.Mismatch != nil {
			return nil, errors.New(product.Explain(seen.Mismatch))
		}
		tag := cmp.Or(seen.GetRunning().GetTag(), record.PinnedImageTag, "latest")
		job.Work = &pb.Work{Kind: kind.Roll.Word(), Deployment: record.ID, ImageTag: tag}
		job.Image = image.Ref{Repository: record.Image, Tag: tag}
		job.Further = record.Further(tag, nil)
		p, _, err = s.plan(ctx, job)
		return p, err
	}
}
