package simulation

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"google.golang.org/grpc/test/bufconn"
)

// network carries all of a world's connections in memory, where the fake clock can see that they wait.
type network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	// cut has the addresses that take no connection for now.
	cut map[string]bool
}

func newNetwork() *network {
	return &network{listeners: map[string]*listener{}, cut: map[string]bool{}}
}

// A medium makes connections, and hands out their other ends.
type medium interface {
	DialContext(ctx context.Context) (net.Conn, error)
	Accept() (net.Conn, error)
	Close() error
}

type listener struct {
	medium
	address *net.TCPAddr
	dialed  []net.Conn
}

func (l *listener) Addr() net.Addr { return l.address }

// Listen implements [server.Network].
func (n *network) Listen(address string) (net.Listener, error) {
	const buffer = 32 << 10
	return n.listenWith(bufconn.Listen(buffer), address), nil
}

func (n *network) listenWith(m medium, address string) *listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{medium: m, address: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))}
	n.listeners[address] = l
	return l
}

// Dial implements [server.Network].
func (n *network) Dial(ctx context.Context, address string) (net.Conn, error) {
	refused := &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	n.mu.Lock()
	l := n.listeners[address]
	cut := n.cut[address]
	n.mu.Unlock()
	if l == nil || cut {
		return nil, refused
	}
	conn, err := l.DialContext(ctx)
	if err != nil {
		return nil, refused
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l.dialed = append(l.dialed, conn)
	return conn, nil
}

// setCut ends the connections to an address, and refuses new ones until it is called with false.
func (n *network) setCut(address string, cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut[address] = cut
	if l := n.listeners[address]; cut && l != nil {
		for _, conn := range l.dialed {
			_ = conn.Close()
		}
		l.dialed = nil
	}
}

// serve answers HTTP at an address until the test ends.
func (n *network) serve(t *testing.T, address string, handler http.Handler) {
	s := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	l := n.listenWith(newPipes(), address)
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { _ = s.Close() })
}

// carryHTTP has this process's HTTP clients use the network until the test ends. So worlds run one at a time.
func (n *network) carryHTTP(t *testing.T) {
	transport := &http.Transport{
		DialContext:         func(ctx context.Context, _, address string) (net.Conn, error) { return n.Dial(ctx, address) },
		MaxIdleConnsPerHost: 32,
	}
	plain, registries := http.DefaultTransport, remote.DefaultTransport
	http.DefaultTransport, remote.DefaultTransport = transport, transport
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		http.DefaultTransport, remote.DefaultTransport = plain, registries
	})
}
