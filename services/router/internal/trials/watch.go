package trials

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/background/workers"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	// freshness is how old the look behind a grant may be.
	freshness = time.Second
	// restingInterval lies between two looks once no trial needs more time. A change of the workloads brings one at once.
	restingInterval = 15 * time.Second
	tick            = 250 * time.Millisecond
)

// Config is what a watch needs.
type Config struct {
	*txn.Env
	Approver  pb.ApprovalServiceClient
	Operators *remotes.Directory
	// Replacing reports whether an action is replacing an install's pods.
	Replacing func(tx *ledger.Tx, install string) bool
}

// Witnesses looks at each witness, and answers the calls that are about evidence.
type Witnesses struct {
	cfg     Config
	lookers *workers.Pool
	// paces has a *pace for each witness.
	paces sync.Map
}

// pace lets one look at a witness serve all who have asked for it meanwhile.
type pace struct {
	// turn is held during a look, and guards ended.
	turn  *semaphore.Weighted
	ended time.Time
	// due is when the next look is, in Unix nanoseconds.
	due atomic.Int64
}

// New returns the watch over the witnesses.
func New(cfg Config) *Witnesses {
	s := &Witnesses{cfg: cfg}
	s.lookers = workers.New("trying", func(ctx context.Context, id string) error { return s.look(ctx, id, 0) })
	cfg.Handle(txn.TryInstall, txn.Handler{Wake: s.lookers.Wake})
	return s
}

// Run has each witness looked at when that is due, until ctx ends.
func (s *Witnesses) Run(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return s.lookers.Run(ctx) })
	for pause := time.Duration(0); retry.Sleep(ctx, pause); {
		pause = time.Second
		for id := range s.cfg.Fleet.Current().Demands() {
			pause = tick
			if p := s.paceOf(id); time.Now().UnixNano() >= p.due.Load() {
				p.due.Store(time.Now().Add(restingInterval).UnixNano())
				s.lookers.Wake(id)
			}
		}
	}
	return group.Wait()
}

func (s *Witnesses) paceOf(id string) *pace {
	p, _ := s.paces.LoadOrStore(id, &pace{turn: semaphore.NewWeighted(1)})
	return p.(*pace)
}

// look takes a look at a witness, unless one has ended within maxAge.
func (s *Witnesses) look(ctx context.Context, id string, maxAge time.Duration) error {
	records := s.cfg.Fleet.Get()
	demand, isWitness := records.Demands()[id]
	if !isWitness || !records.Has(id) || !records.Get(id).CanWitness() {
		return nil
	}
	p := s.paceOf(id)
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.turn.Release(1)
	if time.Since(p.ended) < maxAge {
		return nil
	}
	needsTime, err := s.lookNow(ctx, records.Get(id), demand, p.ended.IsZero())
	if err != nil {
		return err
	}
	p.ended = time.Now()
	if needsTime {
		p.due.Store(p.ended.Add(observe.Interval(demand.Shortest)).UnixNano())
	}
	return nil
}

// lookNow reports whether the trial of what the witness runs has yet to last as long as is asked.
func (s *Witnesses) lookNow(
	ctx context.Context,
	record *fleet.Record,
	demand fleet.Demand, isFirst bool) (needsTime bool, err error) {
	var lastRun time.Time
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		lastRun = installs.State(tx, record.ID).GetLastRunTime().AsTime()
		return nil
	})
	if err != nil {
		return false, err
	}
	look := installs.Probe(ctx, s.cfg.Operators, record, s.cfg.Clock)
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	terms := observe.Terms{Patience: observe.Patience(demand.Shortest), Interval: observe.Interval(demand.Shortest)}
	err = s.cfg.Decide(ctx, func(t txn.Txn) error {
		w := witnessOf(t, record)
		if isFirst {
			w.suspend("was not looked at while the router was away")
		}
		switch {
		case s.cfg.Replacing(t.Tx, record.ID):
			w.suspend("is being changed by an action")
		case lastRun.Equal(installs.State(t.Tx, record.ID).GetLastRunTime().AsTime()):
			w.take(look, terms)
		default: // A run has ended meanwhile, and has asked for another look.
		}
		w.save()
		needsTime = w.current != nil && w.current.Shown.Fault == "" &&
			w.current.Shown.WellFor.AsDuration() < demand.Longest
		return nil
	})
	return needsTime, err
}

// Gather returns the trials that evidence names, from a fresh look at each witness.
func (s *Witnesses) Gather(ctx context.Context, e *pb.Evidence) ([]*pb.Trial, error) {
	var looks errgroup.Group
	for _, named := range e.Trials {
		looks.Go(func() error { return s.look(ctx, named.Deployment, freshness) })
	}
	if err := looks.Wait(); err != nil {
		return nil, err
	}
	return e.Trials, s.fill(ctx, e)
}

func (s *Witnesses) fill(ctx context.Context, all ...*pb.Evidence) error {
	return s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, e := range all {
			Fill(s.cfg.In(tx), e)
		}
		return nil
	})
}

// GetEvidence implements [pb.RouterServiceServer].
func (s *Witnesses) GetEvidence(ctx context.Context, request *pb.GetEvidenceRequest) (*pb.GetEvidenceResponse, error) {
	call, cancel := context.WithTimeout(ctx, calls.Timeout)
	defer cancel()
	asked, err := s.cfg.Approver.GetApproval(call, &pb.GetApprovalRequest{Id: request.Id, WithEvidence: true})
	if err != nil {
		return nil, err
	}
	return &pb.GetEvidenceResponse{Evidence: asked.Evidence}, s.fill(ctx, asked.Evidence...)
}
