package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/store/consumer"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	// observeTimeout is how long routing waits for a fresh look before it uses the last one.
	observeTimeout = 30 * time.Second
	// routeBatch bounds the announcements in one transaction.
	routeBatch = 256
	// rolloutPause lies between two looks at a running action's workloads, which change many times in a moment.
	rolloutPause = time.Second
)

// observe asks the operator what a deployment runs, and routes the announcements that waited for that.
func (s *Service) observe(ctx context.Context, deployment string) error {
	var keys []string
	var more, running bool
	request := &pb.ObserveRequest{Deployment: deployment}
	var waiting []*stored.Announcement
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for key, a := range announcements.Scan(tx, ledger.Under(deployment)) {
			if len(keys) == routeBatch {
				more = true
				break
			}
			keys = append(keys, key)
			waiting = append(waiting, a)
			last := lastRoll(tx, deployment, a.Tag)
			if last.GetState() == action.Rejected && last.ImageDigest != "" &&
				!slices.Contains(request.ResolveTags, a.Tag) {
				request.ResolveTags = append(request.ResolveTags, a.Tag) // It may have been pushed again.
			}
		}
		running = len(waiting) == 0 && hasRunningAction(tx, deployment)
		return nil
	})
	if err != nil {
		return err
	}
	if running && !retry.Sleep(ctx, rolloutPause) {
		return nil
	}
	asked := s.cfg.Clock()
	seen, problem := s.askOperator(ctx, request, waiting)
	return s.decide(ctx, func(t txn) error {
		t.noteLook(deployment, seen, problem, asked)
		state := deployments.Get(t.tx, deployment)
		// A Roll that finished since the question was put is the later word.
		if seen.GetRunning() != nil && !version.Of(seen.Running).Equal(version.Of(state.GetRunning())) &&
			asked.After(state.GetObserveTime().AsTime()) {
			t.amendDeployment(deployment, func(state *stored.Deployment) {
				if state.Running != nil && !version.Of(seen.Running).SameName(version.Named(state.FailedTag)) &&
					!t.mayShowAction(deployment, state, asked) {
					state.FailedTag = "" // Something else has changed the deployment since.
				}
				state.Running = seen.Running
				state.ObserveTime = timestamppb.New(asked)
			})
		}
		if t.inGrace(deployment) {
			return nil // The announcements wait until the record is back, or counts as removed.
		}
		if more {
			t.schedule(observeDeployment, deployment)
		}
		var outcomes []*pb.Outcome
		for i, a := range waiting {
			announcements.Delete(t.tx, keys[i])
			ctx, span := s.cfg.Tracer.Start(
				telemetry.Resume(ctx, a.Traceparent),
				"route",
				trace.WithAttributes(attribute.String("fleetlane.deployment", deployment)),
			)
			verdict := t.route(ctx, deployment, a, seen)
			span.End()
			outcomes = append(outcomes, t.conclude(a.DeliveryId, wire.TargetBuilds, verdict))
		}
		consumer.Report(t.tx, outcomes...)
		return nil
	})
}

var errNoExecutor = errors.New("the record has no executor")

// askOperator returns no answer if the operator cannot say. Planning then shows why, and
// the approver checks the direction of the plan for itself.
func (s *Service) askOperator(
	ctx context.Context,
	request *pb.ObserveRequest,
	waiting []*stored.Announcement,
) (*pb.ObserveResponse, error) {
	deployment := request.Deployment
	record := s.cfg.Fleet.Get().Get(deployment)
	if record == nil || record.Executor.Name() == "" {
		return nil, errNoExecutor
	}
	client, known := s.cfg.Operators.Lookup(record.Executor.Operator)
	if !known {
		return nil, fmt.Errorf("the router has no way to %s", record.Executor.Operator)
	}
	if len(waiting) > 0 {
		ctx = telemetry.Resume(ctx, waiting[0].Traceparent)
	}
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	seen, err := client.Observe(ctx, request, grpc.WaitForReady(true))
	for _, a := range waiting {
		if !request.CheckRegistry && record.Order().Newer(version.Of(seen.GetRunning()), version.Named(a.Tag)) {
			request.CheckRegistry = true
			if checked, err := client.Observe(ctx, request); err == nil {
				seen = checked
			}
		}
	}
	if err != nil {
		slog.DebugContext(ctx, "cannot observe", "deployment", deployment, "error", err)
	}
	return seen, err
}

// route opens the action that an announcement asks for, or says why not.
func (t txn) route(
	ctx context.Context,
	deployment string,
	a *stored.Announcement,
	seen *pb.ObserveResponse,
) routing.Verdict {
	// The record may have changed while the announcement waited.
	record := t.records.Get(deployment)
	if v := t.authorize(deployment, record, a.Signer); v.Decided() {
		return v
	}
	situation := routing.Situation{
		State:  deployments.Get(t.tx, deployment),
		Open:   briefsOf(t.tx, deployment),
		Last:   lastRoll(t.tx, deployment, a.Tag),
		Digest: seen.GetDigests()[a.Tag],
	}
	situation.Withdrawn = seen.GetWithdrawn() && version.Of(seen.Running).Equal(version.Of(situation.State.GetRunning()))
	v, needsPerson := routing.Decide(a, record, situation)
	if v.Decided() {
		return v
	}

	opened := &pb.Action{
		Id: action.NewID(), Deployment: deployment, Kind: kind.Restart.Word(), Origin: action.OriginSelfUpdate,
		Reason: cmp.Or(a.Reason, "the instance announced that it needs a restart"),
	}
	if a.Tag != "" {
		opened.Kind = kind.Roll.Word()
		opened.ImageTag = a.Tag
		opened.Reason = "the instance announced " + a.Tag
	}
	t.create(
		&stored.Action{Action: opened, Traceparent: telemetry.Suspend(ctx), NeedsPerson: needsPerson, Signer: a.Signer},
		fmt.Sprintf("opened by delivery %s, signed with keys/%s", a.DeliveryId, a.Signer.Key),
	)
	return routing.Verdict{
		Disposition: pb.Disposition_DISPOSITION_ACCEPTED,
		Deployment:  deployment,
		ActionID:    opened.Id,
		Message:     "opened a " + opened.Kind,
	}
}
