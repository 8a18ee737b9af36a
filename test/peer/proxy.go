package peer

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Proxy is a network that can fail. It passes each connection to the next of its targets that takes it.
type Proxy struct {
	Address    string
	targets    atomic.Pointer[[]string]
	turn       atomic.Int32
	deaf, mute atomic.Bool
	conns      sync.Map
}

// StartProxy runs a proxy until the test ends.
func StartProxy(t testing.TB, targets ...string) *Proxy {
	p := &Proxy{Address: Address()}
	p.Target(targets...)
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", p.Address))(t)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go p.pass(t.Context(), conn)
		}
	}()
	return p
}

// Target says where new connections go.
func (p *Proxy) Target(targets ...string) { p.targets.Store(&targets) }

func (p *Proxy) pass(ctx context.Context, caller net.Conn) {
	p.conns.Store(caller, nil)
	defer p.conns.Delete(caller)
	defer caller.Close()
	targets := *p.targets.Load()
	turn := int(p.turn.Add(1))
	for i := range targets {
		server, err := new(net.Dialer).DialContext(ctx, "tcp", targets[(turn+i)%len(targets)])
		if err != nil {
			continue
		}
		go func() {
			copyUnless(&p.mute, server, caller)
			_ = server.Close()
		}()
		copyUnless(&p.deaf, caller, server)
		return
	}
}

// copyUnless copies until from ends. Once something has been lost, all that follows is too.
func copyUnless(losing *atomic.Bool, to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if losing.Load() {
			_, _ = io.Copy(io.Discard, from)
			return
		}
		_, _ = to.Write(buffer[:n])
		if err != nil {
			return
		}
	}
}

// Cut breaks all connections.
func (p *Proxy) Cut() {
	for conn := range p.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

// LoseAnswers lets requests through and no answers, for a while, and then cuts.
func (p *Proxy) LoseAnswers(d time.Duration) {
	p.deaf.Store(true)
	time.Sleep(d)
	p.deaf.Store(false)
	p.Cut()
}

// LoseRequests lets nothing through from the callers while a function runs, and then cuts.
func (p *Proxy) LoseRequests(meanwhile func()) {
	p.mute.Store(true)
	meanwhile()
	p.mute.Store(false)
	p.Cut()
}
