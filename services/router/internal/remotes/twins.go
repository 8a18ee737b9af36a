package remotes

import (
	"context"
	"log/slog"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// A process dials only when its connection has ended. So if the connection that the router has still answers,
// a newcomer with the same key is a second process, started from a copy of the directory. The first one stays.

const (
	// twinPatience is how long the present connection gets to answer.
	twinPatience = 3 * time.Second
	// twinMemory outlasts the longest pause between two tries of the second process.
	twinMemory = time.Minute

	twinProblem = "a second process has this operator's key, and is turned away; stop that one, " +
		"or invite the operator again if you do not know it"
)

var errTwin = tunnel.RefusedError("another process with this operator's key is connected; stop one of the two")

// hasTwin reports whether another process with the key is connected and answers. It notes that for people to see.
func (r *Remotes) hasTwin(ctx context.Context, name, key string) bool {
	r.mu.Lock()
	var present *connection
	if o := r.known[name]; o != nil && o.current != nil && o.current.key == key {
		present = o.current
	}
	r.mu.Unlock()
	if present == nil || !present.answers() {
		return false
	}

	r.mu.Lock()
	isNews := time.Since(present.remote.twinSeen) >= twinMemory
	present.remote.twinSeen = time.Now()
	r.mu.Unlock()
	if isNews {
		slog.Warn("a second process has a remote operator's key", "operator", name)
		_ = r.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error { // It is turned away, noted or not.
			auditOperator(tx, "duplicated", name, &pb.RemoteOperator{Name: name, Key: key})
			tx.Wake(txn.TopicChange)
			return nil
		})
	}
	return true
}

func (c *connection) answers() bool {
	session := c.session.Load()
	if session == nil {
		return false
	}
	answered := make(chan bool, 1)
	go func() {
		_, err := session.Ping()
		answered <- err == nil
	}()
	select {
	case yes := <-answered:
		return yes
	case <-time.After(twinPatience):
		return false
	}
}
