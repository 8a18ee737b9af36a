package operator

import (
	"context"
	"errors"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// withdrawTimeout is short, because the action that takes this one's place waits for it.
const withdrawTimeout = time.Minute

// runsBeside reports whether both runs may be under way at once: a wait for a merge holds up only another Roll.
func (r *runner) runsBeside(other *runner) bool {
	return r.roll != other.roll && (r.proposing.Load() || other.proposing.Load())
}

func (r *runner) setProposal(name string) {
	r.run.Proposal = name
	r.proposing.Store(name != "")
}

func (r *runner) propose(name string) error {
	r.setProposal(name)
	if !r.emit(&pb.RunEvent{Step: r.run.StartedStep, Message: "proposing the change as " + name}, nil) {
		return executor.ErrShutdown
	}
	return nil
}

func (r *runner) awaitMerge(url string) {
	r.emit(&pb.RunEvent{Step: r.run.StartedStep, PullRequestUrl: url, Message: "waits for the merge of " + url}, nil)
}

// withdraw takes back the proposal of a run that cannot go on.
func (r *runner) withdraw() error {
	ctx, cancel := context.WithTimeout(r.life, withdrawTimeout)
	defer cancel()
	job, err := r.newJob(r.deployment, r.run.Work)
	if err != nil {
		return err
	}
	job.Product.To = product.Of(r.run.Plan.GetProduct().GetTo())
	withdrawer, ok := r.executorFor(r.describe(job)).(executor.Withdrawer)
	if !ok || job.Record.RunHash() != r.run.ExecutorHash {
		return errors.New("the record has changed; close the pull request by hand")
	}
	return withdrawer.Withdraw(ctx, r.stepFor(r.run.Plan.Steps[r.run.StartedStep-1], true))
}
