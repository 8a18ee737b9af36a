package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/runlog"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// ExecuteRun implements [pb.OperatorServiceServer].
func (s *Service) ExecuteRun(
	request *pb.ExecuteRunRequest,
	stream grpc.ServerStreamingServer[pb.ExecuteRunResponse],
) error {
	ctx := stream.Context()
	if err := action.CheckWork(request.Work); err != nil {
		return err
	}
	if request.Release != "" && action.CheckID(request.Release) != nil {
		return status.Error(codes.InvalidArgument, "release must be the id of one")
	}
	if err := s.admit(ctx, request); err != nil {
		return err
	}
	// A run that a crash cut off resumes only here, when the router still wants it.
	if err := s.launch(ctx, request.Work.ActionId, nil); err != nil {
		return err
	}
	if request.Claim != "" {
		s.confirm(request.Work.ActionId)
	}
	return runlog.Follow(
		ctx,
		s.cfg.Ledger,
		request.Work.ActionId,
		request.AfterSequence,
		func(batch []*pb.RunEvent) error {
			return stream.Send(&pb.ExecuteRunResponse{Events: batch})
		},
	)
}

// admit stores a new run, and leaves an existing one alone.
func (s *Service) admit(ctx context.Context, request *pb.ExecuteRunRequest) error {
	work := request.Work
	g := request.Grant
	admission := runlog.Admission{ActionID: work.ActionId, Grant: g}
	var signers string
	if g != nil {
		var err error
		signers, err = s.checkGrant(ctx, work, g)
		admission.Refusal = runlog.Denial(err)
	}
	audit := func(tx *ledger.Tx, event string, details map[string]string) {
		tx.Audit(&pb.AuditEntry{
			Event:      event,
			Actor:      mesh.Caller(ctx).Name,
			Deployment: work.Deployment,
			ActionId:   work.ActionId,
			Details:    details,
		})
	}
	admission.Started = func(tx *ledger.Tx) (bool, error) {
		run := runs.Get(tx, work.ActionId)
		return run != nil, checkRemembers(run, request)
	}
	admission.Refuse = func(tx *ledger.Tx, why string) { audit(tx, "run.grant-refused", map[string]string{"message": why}) }
	admission.Start = func(tx *ledger.Tx) {
		runs.Put(tx, work.ActionId, &stored.Run{
			Work:          work,
			GrantedDigest: g.PlanDigest,
			Approvers:     g.Approvers,
			Release:       request.Release,
			NeedsClaim:    request.ConfirmsClaims && s.cfg.Remote != nil,
			StartTime:     timestamppb.New(s.cfg.Clock()),
		})
		details := map[string]string{
			"kind":       work.Kind,
			"planDigest": g.PlanDigest,
			"approvers":  strings.Join(g.Approvers, ","),
			"grantKey":   g.KeyId,
		}
		if signers != "" {
			details["signers"] = signers
		}
		audit(tx, "run.admitted", details)
	}
	return admission.Admit(ctx, s.cfg.Ledger)
}

// CancelRun implements [pb.OperatorServiceServer].
func (s *Service) CancelRun(ctx context.Context, request *pb.CancelRunRequest) (*pb.CancelRunResponse, error) {
	id := request.ActionId
	if err := action.CheckID(id); err != nil {
		return nil, err
	}
	// An empty run keeps a grant that is still on its way from starting anything.
	err := s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		if runs.Get(tx, id) == nil {
			run := &stored.Run{Work: &pb.Work{ActionId: id}}
			record(tx, run, &pb.RunEvent{
				Result:  action.Failed,
				Message: request.Reason + "; it had not started, and nothing was touched",
			})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := s.launch(ctx, id, errors.New(request.Reason)); err != nil {
		return nil, err
	}
	rest, err := runlog.Rest(ctx, s.cfg.Ledger, id, request.AfterSequence)
	return &pb.CancelRunResponse{Events: rest}, err
}

// record stores run with one more event.
func record(tx *ledger.Tx, run *stored.Run, event *pb.RunEvent) {
	id := run.Work.ActionId
	runlog.Append(tx, id, &run.LastSequence, event)
	run.Result = event.Result
	if run.Result != 0 {
		finished.Mark(tx, id)
		tx.Audit(&pb.AuditEntry{
			Event: "run." + strings.ToLower(action.Name(run.Result)), Deployment: run.Work.Deployment, ActionId: id,
			Details: map[string]string{"message": event.Message, "image": run.Plan.GetImage()},
		})
	}
	runs.Put(tx, id, run)
}

// launch makes sure that an unfinished run has a runner. If stop is not nil, the run ends with that cause.
func (s *Service) launch(ctx context.Context, id string, stop error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active == nil {
		return ledger.ErrUnavailable
	}
	if r := s.active[id]; r != nil {
		if stop != nil {
			r.stop(stop)
		}
		return nil
	}
	run, err := runs.Read(ctx, s.cfg.Ledger, id)
	if err != nil || run.Result != 0 {
		return err
	}

	life, end := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancelCause(life)
	r := &runner{Service: s, run: run, deployment: run.Work.Deployment, life: life, done: make(chan struct{})}
	r.confirmed = make(chan struct{})
	r.roll = kind.TraitsOf(run.Work).MovesVersion || kind.TraitsOf(run.Work).Removes
	r.proposing.Store(run.Proposal != "")
	r.stop = func(cause error) {
		cancel(cause)
		if errors.Is(cause, executor.ErrShutdown) {
			end()
		}
	}
	// The router sends one action at a time, so it has given up on any other.
	var others []*runner
	if stop != nil {
		r.stop(stop)
	} else {
		for _, other := range s.active {
			if other.deployment == r.deployment && !other.runsBeside(r) {
				other.stop(fmt.Errorf("action %s took its place", id))
				others = append(others, other)
			}
		}
	}
	s.active[id] = r
	go func() {
		defer close(r.done)
		defer end()
		for _, other := range others {
			<-other.done
		}
		r.finish(r.execute(ctx))
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.active, id)
	}()
	return nil
}
