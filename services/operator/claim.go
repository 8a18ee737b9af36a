package operator

import (
	"context"
	"crypto/rand"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// A run is stored before it has any effect, which keeps it from happening twice only as long as the ledger is
// the one that stored it. A remote operator's disk is its owner's: it may be put back from a copy, or be copied
// for a second process. So such an operator claims each run, and the router's ledger decides:
//
//  1. As the first step begins, the run stores a random claim, tells the router, and waits.
//  2. The router stores the first claim that it hears of, and from then on names it in each call.
//  3. The run goes on when its own claim comes back. A ledger that lacks the router's claim must not run it.
//
// A copy from after the first point resumes the step as after a crash, and so looks for its effect.

// checkRemembers fails if the router knows more of a run than this ledger does. The run may be nil.
func checkRemembers(run *stored.Run, request *pb.ExecuteRunRequest) error {
	if request.AfterSequence > run.GetLastSequence() || request.Claim != "" && request.Claim != run.GetClaim() {
		return status.Error(codes.DataLoss, "the operator's ledger is behind what it has reported of this run")
	}
	return nil
}

// claim returns the claim that the first step must tell of, or "".
func (r *runner) claim() string {
	if !r.run.NeedsClaim || r.run.Claim != "" {
		return ""
	}
	r.run.Claim = rand.Text()
	return r.run.Claim
}

// awaitConfirmation returns nil once the run may have its effects.
func (r *runner) awaitConfirmation(ctx context.Context) error {
	if !r.run.NeedsClaim || r.run.FinishedStep > 0 {
		return nil
	}
	select {
	case <-r.confirmed:
		return nil
	case <-ctx.Done():
		return executor.Untouched(fmt.Errorf("the control plane did not confirm its start: %w", context.Cause(ctx)))
	}
}

// confirm lets a run go on whose claim the router has named.
func (s *Service) confirm(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.active[id]; r != nil {
		r.confirmOnce.Do(func() { close(r.confirmed) })
	}
}
