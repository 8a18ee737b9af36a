package notify

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/background/workers"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// The queues are keyed by target and sequence, and sent in this order.
const (
	emergencies ledger.Table[*stored.Notice] = "break-glass-notices"
	failures    ledger.Table[*stored.Notice] = "failure-notices"
	others      ledger.Table[*stored.Notice] = "notices"
)

var queues = []ledger.Table[*stored.Notice]{emergencies, failures, others}

const (
	// offerWindow is how long a notice is tried.
	offerWindow = 24 * time.Hour
	// longestPause is the most that a failing target is left alone.
	longestPause = 5 * time.Minute
	postTimeout  = 20 * time.Second
	// storm is how many waiting notices a chat target gets as one digest, which holds at most maxBatch.
	storm    = 10
	maxBatch = 1000
)

var sent = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "fleetlane_notifications_total",
	Help: "Attempts to notify, by whether the notice was sent, kept for another try, dropped, or stale.",
}, []string{"target", "result"})

// Outbox queues notices in a ledger, and sends each target's in order, failures first.
type Outbox struct {
	ledger  *ledger.Ledger
	config  *live.Value[*Config]
	secrets keyring.Dir
	baseURL string
	senders *workers.Pool
	stale   Stale
	// mailed hears of each mail to a customer that the server has taken.
	mailed func(*ledger.Tx, *stored.Notice)
	// paces holds a *rate.Limiter for each chat target.
	paces sync.Map
}

// Stale reports whether a notice no longer holds, as when what waited for approval has been decided.
type Stale func(*ledger.Tx, *stored.Notice) bool

// New returns an outbox. Links start with baseURL.
func New(l *ledger.Ledger, config *live.Value[*Config], secrets keyring.Dir, baseURL string) *Outbox {
	o := &Outbox{ledger: l, config: config, secrets: secrets, baseURL: strings.TrimRight(baseURL, "/")}
	o.senders = workers.New("notifying", o.drain)
	return o
}

// Problem says why the file on disk is not in force.
func (o *Outbox) Problem() error { return o.config.Problem() }

// HasTargets reports whether anybody is notified.
func (o *Outbox) HasTargets() bool { return len(o.config.Current().targets) > 0 }

// Queue stores a notice for each target that wants it. It concerns installs with these labels.
func (o *Outbox) Queue(tx *ledger.Tx, n *stored.Notice, labelSets ...map[string]string) {
	queue := others
	switch {
	case n.Subject == Member: // A script must hear of one member's steps in their order.
	case n.Event == Failed:
		queue = failures
	case n.Event == BreakGlass:
		queue = emergencies
	}
	for name, t := range o.config.Current().targets {
		if t.wants(n.Event, labelSets) && (t.Members || n.Subject != Member) {
			o.put(tx, queue, name, t.copyOf(n))
		}
	}
}

func (o *Outbox) put(tx *ledger.Tx, queue ledger.Table[*stored.Notice], name string, n *stored.Notice) {
	n.Id = "msg_" + rand.Text()
	n.Time = timestamppb.Now()
	queue.Put(tx, ledger.Key(name, ledger.Number(tx.Next(string(others)))), n)
	tx.OnCommit(func() { o.senders.Wake(name) })
}

// Run sends until ctx ends, and leaves out what has become stale.
func (o *Outbox) Run(ctx context.Context, stale Stale, mailed func(*ledger.Tx, *stored.Notice)) error {
	o.stale = stale
	o.mailed = mailed
	err := o.ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, queue := range queues {
			for key := range ledger.Index(queue).Scan(tx, ledger.Range{}) {
				o.senders.Wake(ledger.First(key))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return audit.Follow(ctx, o.ledger, o.config, nil) })
	group.Go(func() error { return o.senders.Run(ctx) })
	return group.Wait()
}
