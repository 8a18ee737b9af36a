package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/ledger/postgres"
)

const (
	// electionInterval is how often a standby asks for the lead.
	electionInterval = 200 * time.Millisecond
	// databaseWait is how long a service that is starting waits for its database.
	databaseWait = 30 * time.Second
	// headStart is how long a standby holds back after an outage of the database,
	// so that the former leader, whose commands still run, gets its lock again.
	headStart = 3 * time.Second
)

var leading = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "fleetlane_serving",
	Help: "1 while this replica serves from its ledger, and 0 while it stands by.",
}, []string{"name"})

// term is a service at work on its ledger. On PostgreSQL it can lose the
// ledger to another replica; it then starts afresh, as after a crash.
type term struct {
	*node
	ledger *ledger.Ledger
	server *mesh.Server
	work   func(context.Context) error
}

// prepare opens what it can now, so that a mistake ends the process before that claims to be ready.
func (n *node) prepare(listener net.Listener) error {
	proxy := newLeaderProxy(listener)
	waiting, cancel := context.WithTimeout(n.starting, databaseWait)
	defer cancel()
	t, err := n.begin(waiting, proxy, false)
	if err != nil {
		return err
	}
	n.onClose(func() error { return t.close() })
	n.background(proxy.run)
	n.background(func(ctx context.Context) (err error) {
		for err == nil && ctx.Err() == nil {
			if t != nil {
				err = errors.Join(t.run(ctx, proxy), t.close())
			}
			t = nil
			if err == nil && ctx.Err() == nil {
				t, err = n.begin(ctx, proxy, true)
			}
		}
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
	return nil
}

// begin outlasts an outage of the database. If another replica leads, it waits if patient, and else returns nil.
func (n *node) begin(ctx context.Context, proxy *leaderProxy, patient bool) (t *term, err error) {
	leading.WithLabelValues(n.name).Set(0)
	retry.Slowly(ctx, time.Second, "opening the ledger of the "+n.name, func(ctx context.Context) error {
		var store ledger.Store
		store, err = n.acquire(ctx, proxy, patient)
		if store != nil {
			t, err = n.assemble(store)
		}
		if errors.Is(err, ledger.ErrUnavailable) {
			proxy.forward("")
			n.holdBack = patient && !n.led
			return err
		}
		return nil
	})
	if t == nil && patient {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return t, err
}

// acquire returns the store if this replica may write to it. All inboxes may, and of the other services one.
func (n *node) acquire(ctx context.Context, proxy *leaderProxy, patient bool) (store ledger.Store, err error) {
	if n.cfg.Ledger == "" {
		return ledger.OpenFile(n.cfg.Dir.Ledger(n.name))
	}
	db, err := postgres.Connect(ctx, n.cfg.Ledger, n.name)
	if err != nil {
		return nil, err
	}
	if n.holdBack && service.Kind(n.name) == service.Operator {
		retry.Sleep(ctx, headStart)
	}
	n.holdBack = false
	for leads := n.name == service.Inbox; !leads; {
		var leader string
		leads, leader, err = db.Lead(ctx, proxy.Addr().String())
		if err == nil {
			n.led = leads
		}
		if leads {
			slog.Info("this replica leads", "service", n.name)
		} else if proxy.forward(leader); err != nil || !patient || !retry.Sleep(ctx, electionInterval) {
			return nil, errors.Join(err, db.Close())
		}
	}
	return db, nil
}

// run serves until ctx ends or the ledger is lost.
func (t *term) run(ctx context.Context, proxy *leaderProxy) error {
	leading.WithLabelValues(t.name).Set(1)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.server.Run(ctx, proxy.answer()) })
	group.Go(func() error { return t.work(ctx) })
	group.Go(func() error { return audit.KeepIndex(ctx, t.ledger) })
	select {
	case <-t.ledger.Lost():
		slog.Warn("this replica has lost its ledger, and stands by", "service", t.name)
		stop(ledger.ErrUnavailable)
		t.server.Stop()
	case <-ctx.Done():
	}
	err := group.Wait()
	if !errors.Is(err, ledger.ErrUnavailable) && !errors.Is(err, context.Canceled) && !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

func (t *term) close() error {
	if t == nil {
		return nil
	}
	if t.server != nil { // A remote operator has none until it has joined.
		t.server.Stop() // Its listener may have been closed before it was told to stop.
	}
	return t.ledger.Close()
}
