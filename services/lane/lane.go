// Package lane is the control half of the control lane. It signs requests to
// installs, matches their reports, and forwards webhook events to them.
//
// An action has up to two exchanges: a dry run and a real run. Each is stored
// with its id and its bytes before it is sent, so a repeat after a crash is the
// same request, which the install takes only once. The outcome comes in
// reports, through the inbox, and never in the answer.
//
// This package is no API: only the fleetlane command builds it, and it may change in any release.
package lane

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/background/workers"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/hooks"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/consumer"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/wire"
)

// Config is what a lane needs.
type Config struct {
	Ledger    *ledger.Ledger
	Fleet     *live.Value[*fleet.Fleet]
	Hooks     *live.Value[*hooks.Config]
	Keys      keyring.Dir
	GrantKeys grant.PublicKeysFile
	Inbox     pb.InboxServiceClient
	// Keep is how long a finished exchange is kept.
	Keep   time.Duration
	Clock  func() time.Time
	Tracer trace.Tracer
}

// Service implements [pb.ControlLaneServiceServer].
type Service struct {
	pb.UnimplementedControlLaneServiceServer
	cfg     Config
	started time.Time
	// senders has a worker for each exchange being sent, and forwarders one for each install with events.
	senders, forwarders *workers.Pool
	// mailboxes holds a *mailbox for each install without a url.
	mailboxes sync.Map
}

// New returns a lane.
func New(cfg Config) (*Service, error) {
	if _, err := cfg.GrantKeys.Read(); err != nil {
		return nil, err
	}
	s := &Service{cfg: cfg, started: cfg.Clock()}
	s.senders = workers.New("sending", s.send)
	s.forwarders = workers.New("forwarding to", s.forward)
	return s, nil
}

// Run sends, listens and keeps deadlines until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, key := range ledger.Index(deadlines).Scan(tx, ledger.Range{}) {
			s.senders.Wake(key)
		}
		for key := range forwards.Scan(tx, ledger.Range{}) {
			s.forwarders.Wake(ledger.First(key))
		}
		return nil
	})
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return s.senders.Run(ctx) })
	group.Go(func() error { return s.forwarders.Run(ctx) })
	group.Go(func() error { return audit.Follow(ctx, s.cfg.Ledger, s.cfg.Fleet, nil) })
	group.Go(func() error {
		return retention.Run(
			ctx,
			s.cfg.Ledger,
			"lane requests",
			grant.Outlast(s.cfg.Keep),
			finished.Sweep(removeExchange),
		)
	})
	retry.All(ctx, retry.Loops{
		"consuming the inbox": s.consume,
		"keeping deadlines":   func(ctx context.Context) error { return deadlines.Run(ctx, s.cfg.Ledger, s.overdue) },
	})
	return group.Wait()
}

func (s *Service) consume(ctx context.Context) error {
	prepare := func() {
		s.cfg.Fleet.Get()
		s.cfg.Hooks.Get()
	}
	subscription := &pb.SubscribeRequest{InstanceEvents: []string{wire.EventReport}}
	return consumer.Run(
		ctx,
		s.cfg.Inbox,
		s.cfg.Ledger,
		subscription,
		prepare,
		func(tx *ledger.Tx, delivery *pb.Delivery) *pb.Outcome {
			if hooks.ForInstances(delivery.Target) {
				return s.receiveReport(tx, delivery)
			}
			return s.queueForwards(tx, delivery)
		},
	)
}

// endpoint is how to reach one install.
type endpoint struct {
	// Either url or mailbox is set.
	url      string
	mailbox  *mailbox
	patience time.Duration
	// keys are to be tried in turn. While a key rotates, the install holds
	// either value, and may switch between two attempts.
	keys []keyring.Secret
}

// endpointOf reads the record and the keys afresh. There is no fallback to any other key.
func (s *Service) endpointOf(deployment string) (endpoint, error) {
	record := s.cfg.Fleet.Get().Recent(deployment)
	if record == nil {
		missing := fmt.Errorf("the lane has no record of %q; add one to its fleet directory", deployment)
		return endpoint{}, retry.Transient(missing) // This copy of the files may lag.
	}
	name, err := record.LaneKey()
	if err != nil {
		return endpoint{}, err
	}
	current, previous, err := s.cfg.Keys.Own(name)
	l := endpoint{patience: min(lifetime, record.Executor.Timeout), keys: []keyring.Secret{current}}
	if url, valid := wire.LaneEndpoint(record.URL); valid {
		l.url = url
	} else {
		l.mailbox = s.mailboxOf(deployment)
	}
	if previous != "" {
		l.keys = append(l.keys, previous, current)
	}
	return l, err
}
