package remotes

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	// An operator counts as away so long after its connection ended, or after the router started without it.
	awayAfterBreak = 5 * time.Second
	awayAfterStart = 45 * time.Second
	// sightingInterval is how often it is stored when each was last seen.
	sightingInterval = time.Minute
	// One operator may connect once a second, after a burst.
	connectBurst = 20
)

var (
	operatorConnected = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "fleetlane_remote_operator_connected",
		Help: "1 while a remote operator is connected, by the version that it last named.",
	}, []string{"name", "version"})
	operatorSeen = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "fleetlane_remote_operator_last_seen_timestamp_seconds",
		Help: "When a remote operator was last connected, to the minute.",
	}, []string{"name"})
)

// remote is how one operator stands. [Remotes.mu] guards what changes.
type remote struct {
	name     string
	offline  bool
	limits   tunnel.Limits
	connects *rate.Limiter

	version, problem string
	seen             time.Time
	// awayFrom is from when it counts as away while it has no connection. since is when its connection opened.
	awayFrom, since time.Time
	current         *connection
	// twinSeen is when a second process with its key was last turned away.
	twinSeen time.Time
}

// connection is one of an operator's.
type connection struct {
	remote   *remote
	hangUp   context.CancelFunc
	reassign chan struct{}
	// key is the one that it has proved to hold.
	key     string
	session atomic.Pointer[yamux.Session]
	// conn is set once it can be called.
	conn *grpc.ClientConn
}

func (o *remote) connected() bool { return o.current != nil && o.current.conn != nil }

func (o *remote) publish() {
	operatorConnected.DeletePartialMatch(prometheus.Labels{"name": o.name})
	gauge := operatorConnected.WithLabelValues(o.name, o.version)
	if o.connected() {
		gauge.Set(1)
	}
	if !o.seen.IsZero() {
		operatorSeen.WithLabelValues(o.name).Set(float64(o.seen.Unix()))
	}
}

// Load remembers the operators that an earlier process knew.
func (r *Remotes) Load(tx *ledger.Tx) {
	for _, entry := range table.Scan(tx, ledger.Range{}) {
		r.remember(entry.Operator)
	}
}

func (r *Remotes) remember(stored *pb.RemoteOperator) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known[stored.Name] != nil || r.cfg.Peers[stored.Name] != nil {
		return
	}
	o := &remote{
		name:     stored.Name,
		offline:  stored.Offline,
		limits:   tunnel.NewLimits(),
		connects: rate.NewLimiter(1, connectBurst),
		version:  stored.Version,
	}
	if o.offline { // It has no presence, and so no metrics of that.
		r.known[o.name] = o
		return
	}
	if stored.JoinTime != nil {
		o.seen = stored.LastSeenTime.AsTime()
		o.awayFrom = time.Now().Add(awayAfterStart)
		time.AfterFunc(awayAfterStart, func() { r.cfg.Wake(txn.FollowPresence, o.name) })
	}
	r.known[o.name] = o
	o.publish()
}

func (r *Remotes) forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.known[name]
	if o == nil {
		return
	}
	if o.current != nil {
		o.current.hangUp()
		o.current = nil
	}
	delete(r.known, name)
	r.cfg.Operators.Remove(name)
	operatorConnected.DeletePartialMatch(prometheus.Labels{"name": name})
	operatorSeen.DeleteLabelValues(name)
	r.cfg.Wake(txn.FollowPresence, name)
}

// attach makes c the operator's connection. An earlier one ends: its line is dead, or its key was replaced.
func (r *Remotes) attach(hello tunnel.Hello, c *connection) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.known[hello.Name]
	if o == nil || !o.connects.Allow() {
		return errors.New("it connects too often")
	}
	if o.current != nil {
		o.current.hangUp()
		r.disconnect(o)
	}
	o.version = versionOf(hello)
	o.current = c
	c.remote = o
	return nil
}

// open lets the router call over c, and notes why the operator lacks its records, if it does.
func (r *Remotes) open(c *connection, conn *grpc.ClientConn, problem error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := c.remote
	if o.current != c {
		return
	}
	o.problem = text.Clip(calls.Message(problem), 400)
	if c.conn == nil {
		c.conn = conn
		o.since = time.Now()
		o.seen = o.since
		o.publish()
		r.cfg.Operators.Set(o.name, pb.NewOperatorServiceClient(conn))
		r.cfg.Wake(txn.FollowPresence, o.name)
	}
}

func (r *Remotes) detach(c *connection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.remote != nil && c.remote.current == c {
		r.disconnect(c.remote)
	}
}

func (r *Remotes) disconnect(o *remote) {
	if o.connected() {
		o.seen = time.Now()
		o.awayFrom = o.seen.Add(awayAfterBreak)
		time.AfterFunc(awayAfterBreak, func() { r.cfg.Wake(txn.FollowPresence, o.name) })
	}
	o.current = nil
	o.publish()
	r.cfg.Operators.Remove(o.name)
}

func (r *Remotes) reassignAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.known {
		if o.current == nil {
			continue
		}
		select {
		case o.current.reassign <- struct{}{}:
		default:
		}
	}
}

// connection returns the way to an operator, which is nil while it has none.
func (r *Remotes) connection(name string) (conn *grpc.ClientConn, isRemote bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.known[name]
	if o != nil && o.connected() {
		conn = o.current.conn
	}
	return conn, o != nil
}

// Away reports whether name is a remote operator that has been without a connection for more than a moment.
func (r *Remotes) Away(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.known[name]
	return o != nil && !o.offline && !o.connected() && !time.Now().Before(o.awayFrom)
}

// MayNotHaveSpoken reports whether name is a remote operator that has had no time to report, for lack of a connection.
func (r *Remotes) MayNotHaveSpoken(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.known[name]
	return o != nil && !o.offline && (!o.connected() || time.Since(o.since) < time.Minute)
}

func (r *Remotes) describe(stored *pb.RemoteOperator) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.known[stored.Name]
	if o == nil || o.seen.IsZero() {
		return
	}
	if o.connected() {
		o.seen = time.Now()
	}
	stored.Connected = o.connected()
	stored.Version = o.version
	stored.Problem = o.problem
	if time.Since(o.twinSeen) < twinMemory {
		stored.Problem = twinProblem
	}
	stored.LastSeenTime = timestamppb.New(o.seen)
	operatorSeen.WithLabelValues(o.name).Set(float64(o.seen.Unix()))
}

// storeSightings keeps when each operator was last seen, for the next process.
func (r *Remotes) storeSightings(ctx context.Context) error {
	defer operatorConnected.Reset() // Another replica may count them next.
	defer operatorSeen.Reset()
	for retry.Sleep(ctx, sightingInterval) {
		r.changing.Lock()
		_ = r.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error { // The next round makes up for a failure.
			for name, entry := range maps.Collect(table.Scan(tx, ledger.Range{})) {
				before := entry.Operator.LastSeenTime.AsTime()
				r.describe(entry.Operator)
				entry.Operator.Connected = false
				if entry.Operator.LastSeenTime.AsTime().After(before) {
					table.Put(tx, name, entry)
				}
			}
			return nil
		})
		r.changing.Unlock()
	}
	return nil
}

// Has reports whether an operator dials out, connected or not.
func (r *Remotes) Has(name string) bool {
	_, known := r.connection(name)
	return known
}

// Unreachable reports whether name is away, or is no operator that the router knows a way to.
func (r *Remotes) Unreachable(name string) bool {
	_, dialled := r.cfg.Operators.Lookup(name)
	return r.Away(name) || !dialled && !r.Has(name)
}
