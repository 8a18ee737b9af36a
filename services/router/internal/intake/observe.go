package intake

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

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/store/consumer"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/refusals"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	// observeTimeout is how long routing waits for a fresh look before it uses the last one.
	observeTimeout = 30 * time.Second
	// routeBatch bounds the announcements in one transaction.
	routeBatch = 256
	// rolloutPause lies before a look at a running action's workloads, which change many times in a moment.
	// A run that ends sooner needs only the look after it.
	rolloutPause = 3 * time.Second
)

// observe asks the operator what an install runs, and routes the announcements that waited for that.
func (s *Intake) observe(ctx context.Context, deployment string) error {
	var keys []string
	var more bool
	var running string
	request := &pb.ObserveRequest{Deployment: deployment}
	var waiting []*stored.Announcement
	var lastRun time.Time
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for key, a := range announcements.Scan(tx, ledger.Under(deployment)) {
			if len(keys) == routeBatch {
				more = true
				break
			}
			keys = append(keys, key)
			waiting = append(waiting, a)
			last := lastRollWithDigest(tx, deployment, a.Tag)
			if last.GetState() == action.Rejected && last.ImageDigest != "" &&
				!slices.Contains(request.ResolveTags, a.Tag) {
				request.ResolveTags = append(request.ResolveTags, a.Tag) // It may have been pushed again.
			}
		}
		if len(waiting) == 0 {
			running = actions.RunningOn(tx, deployment)
		}
		lastRun = installs.State(tx, deployment).GetLastRunTime().AsTime()
		return nil
	})
	if err != nil {
		return err
	}
	if running != "" && s.mayWait(deployment) && s.endsSoon(ctx, running) {
		s.cfg.Wake(txn.ObserveInstall, deployment)
		return nil
	}
	request.MayRecall = len(waiting) == 0 // Routing must see what somebody has done just before announcing.
	asked := s.cfg.Clock()
	seen, problem := s.askOperator(ctx, request, waiting)
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		look := installs.Look{Answer: seen, Problem: problem, Asked: asked, LastRun: lastRun}
		for _, a := range actions.BriefsOf(t.Tx, deployment) {
			if a.State == action.Running {
				look.Rolling = look.Rolling || kind.TraitsOf(a).MovesVersion || kind.TraitsOf(a).Removes
				look.Replacing = look.Replacing || kind.TraitsOf(a).ReplacesPods && !a.AwaitingMerge
			}
		}
		if record := t.Records.Get(deployment); record != nil {
			look.Remote = s.cfg.Remotes.Has(record.Executor.Operator)
		}
		if _, overdue := s.overdue.Load(deployment); overdue && !look.IsOvertaken(installs.State(t.Tx, deployment)) {
			s.overdue.Delete(deployment)
		}
		installs.TakeLook(t, deployment, look)
		if installs.InGrace(t, deployment) {
			installs.NoteAbsence(t, deployment)
			return nil // The announcements wait until the record is back, or counts as removed.
		}
		if more {
			t.Schedule(txn.ObserveInstall, deployment)
		}
		var outcomes []*pb.Outcome
		for i, a := range waiting {
			announcements.Delete(t.Tx, keys[i])
			ctx, span := s.cfg.Tracer.Start(
				telemetry.Resume(ctx, a.Traceparent),
				"route",
				trace.WithAttributes(attribute.String("fleetlane.deployment", deployment)),
			)
			verdict := route(ctx, t, deployment, a, seen)
			span.End()
			outcomes = append(outcomes, refusals.Conclude(t, deliveryOf(a), verdict))
		}
		consumer.Report(t.Tx, outcomes...)
		return nil
	})
}

// mayWait is true once for each look that is taken. Otherwise runs that follow each other would put it off for as long as they last.
func (s *Intake) mayWait(deployment string) bool {
	_, hasWaited := s.overdue.LoadOrStore(deployment, nil)
	return !hasWaited
}

// endsSoon waits for a running action to end, and reports whether it has within [rolloutPause].
func (s *Intake) endsSoon(ctx context.Context, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, rolloutPause)
	defer cancel()
	err := s.cfg.Ledger.Follow(ctx, id, func() (next ledger.Next, err error) {
		err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
			if actions.StateOf(tx, id) != action.Running {
				next = ledger.Stop
			}
			return nil
		})
		return next, err
	})
	return err == nil
}

var (
	errNoExecutor = errors.New("the record has no executor")
	errOffline    = errors.New("its site has no network, so what is shown is from its last receipt")
)

// askOperator returns no answer if the operator cannot say. Planning then shows why, and
// the approver checks the direction of the plan for itself.
func (s *Intake) askOperator(
	ctx context.Context,
	request *pb.ObserveRequest,
	waiting []*stored.Announcement,
) (*pb.ObserveResponse, error) {
	deployment := request.Deployment
	record := s.cfg.Fleet.Get().Get(deployment)
	if record == nil || record.Executor.Name() == "" {
		return nil, errNoExecutor
	}
	if s.cfg.Remotes.Offline(record.Executor.Operator) {
		return nil, errOffline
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
func route(
	ctx context.Context, t txn.Txn,
	deployment string,
	a *stored.Announcement,
	seen *pb.ObserveResponse,
) routing.Verdict {
	// The record may have changed while the announcement waited.
	record := t.Records.Get(deployment)
	if v := authorize(t, deployment, record, a.Signer); v.Decided() {
		return v
	}
	situation := routing.Situation{
		State:  installs.State(t.Tx, deployment),
		Open:   actions.BriefsOf(t.Tx, deployment),
		Last:   lastRollWithDigest(t.Tx, deployment, a.Tag),
		Digest: seen.GetDigests()[a.Tag],
	}
	situation.Withdrawn = seen.GetWithdrawn() &&
		version.Of(seen.Running).Equal(version.Of(situation.State.GetRunning()))
	v, needsPerson := routing.Decide(a, record, situation)
	if v.Decided() {
		return v
	}

	opened := &pb.Action{
		Id: action.NewID(), Deployment: deployment, Kind: kind.Restart.Word(), Origin: action.OriginSelfUpdate,
		Reason: cmp.Or(a.Reason, "the install announced that it needs a restart"),
	}
	if a.Tag != "" {
		opened.Kind = kind.Roll.Word()
		opened.ImageTag = a.Tag
		opened.Reason = "the install announced " + a.Tag
	}
	actions.Create(
		t,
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

// lastRollWithDigest is like [installs.LastRoll], and finds the digest that the first release did not store there.
func lastRollWithDigest(tx *ledger.Tx, deployment, tag string) *pb.Action {
	last := installs.LastRoll(tx, deployment, tag)
	if last.GetState() == action.Rejected && last.ImageDigest == "" {
		last.ImageDigest = plan.EffectsOf(actions.Get(tx, last.Id).GetAction().GetPlan()).To.Digest
	}
	return last
}

// deliveryOf returns what is still known of the delivery that brought an announcement.
func deliveryOf(a *stored.Announcement) *pb.Delivery {
	event := wire.EventUpdateAvailable
	if a.Tag == "" {
		event = wire.EventRestartPending
	}
	return &pb.Delivery{Id: a.DeliveryId, Target: wire.TargetBuilds, Event: event}
}
