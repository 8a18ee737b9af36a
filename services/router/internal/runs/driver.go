// Package runs takes each action from its plan to its end, by calling the approver and the action's performer.
//
// A worker for an action reads the action, takes the one step that [steps.Next] calls for, and stores the result;
// storing wakes whichever workers that concerns. Every call that a step makes can be repeated, so recovery
// from a crash is only waking all open actions.
package runs

import (
	"context"

	"golang.org/x/sync/errgroup"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/background/workers"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/slots"
	"github.com/fleetlane/fleetlane/services/router/internal/trials"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Config is what a driver needs.
type Config struct {
	*txn.Env
	Approver  pb.ApprovalServiceClient
	Crowds    meshpb.CrowdServiceClient
	Lane      pb.ControlLaneServiceClient
	Operators *remotes.Directory
	Remotes   *remotes.Remotes
	Releases  *releases.Manager
	Inventory *installs.Inventory
	Witnesses *trials.Witnesses
	// MaxProcesses bounds the runs of one operator that each take a process.
	MaxProcesses int
}

// Driver drives the actions.
type Driver struct {
	cfg   Config
	crowd *crowd
	// drivers has a worker for each action with something to do, so a slow one delays
	// no other. presences has one for each remote operator that has come or gone.
	drivers, presences *workers.Pool
	// stopper has one worker, which follows the blocks.
	stopper *workers.Pool
	// recheckers has one for each digest whose evidence has changed.
	recheckers *workers.Pool
	slots      *slots.Pool
}

// New returns a driver.
func New(cfg Config) *Driver {
	s := &Driver{cfg: cfg, crowd: newCrowd(cfg.Approver, cfg.Crowds)}
	s.drivers = workers.New("driving action", s.drive)
	s.presences = workers.New("following", s.followPresence)
	s.stopper = workers.New("stopping Rolls to blocked images", s.stopBlocked)
	s.recheckers = workers.New("following the evidence of", s.recheckEvidence)
	s.slots = slots.New(cfg.MaxProcesses, s.drivers.Wake)
	cfg.Handle(txn.DriveAction, txn.Handler{Wake: s.drivers.Wake})
	cfg.Handle(txn.InterruptAction, txn.Handler{Wake: s.drivers.Interrupt})
	cfg.Handle(txn.FollowPresence, txn.Handler{Wake: s.presences.Wake})
	cfg.Handle(txn.StopBlocked, txn.Handler{Wake: s.stopper.Wake})
	cfg.Handle(txn.RecheckEvidence, txn.Handler{Wake: s.recheckers.Wake})
	return s
}

// Resume takes up the actions that an earlier process left. Only those that run are read.
func (s *Driver) Resume(tx *ledger.Tx) {
	for _, id := range actions.InState(tx, action.Running) {
		a := actions.Get(tx, id)
		if takesProcess(a.Action, s.cfg.Fleet.Current().Get(a.Action.Deployment)) {
			s.slots.Occupy(a.Executor, id)
		}
		if a.Action.AwaitingMerge {
			s.stopper.Wake("")
		}
	}
	actions.Resume(tx, s.drivers.Wake)
}

// Run drives until ctx ends.
func (s *Driver) Run(ctx context.Context) error {
	s.crowd.queue.Start(ctx)
	var group errgroup.Group
	group.Go(func() error { return s.drivers.Run(ctx) })
	group.Go(func() error { return s.presences.Run(ctx) })
	group.Go(func() error { return s.stopper.Run(ctx) })
	group.Go(func() error { return s.recheckers.Run(ctx) })
	retry.All(ctx, retry.Loops{
		"following approvals": s.watchApprovals,
		"keeping deadlines":   actions.OnDeadline(s.cfg.Env, s.overdue),
	})
	return group.Wait()
}
