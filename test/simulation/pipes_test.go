package simulation

import (
	"context"
	"net"
)

// pipes is a listener whose connections have no buffer, which plain HTTP can do without.
//
// With bufconn, a deadline that has been lifted can still strike. net/http sets and lifts one after each request. It then
// takes the connection for dead, and cancels each later request on it, so that a watch ends as soon as it has begun.
type pipes struct {
	accepted chan net.Conn
	life     context.Context
	end      context.CancelFunc
}

func newPipes() *pipes {
	life, end := context.WithCancel(context.Background())
	return &pipes{accepted: make(chan net.Conn), life: life, end: end}
}

func (p *pipes) DialContext(ctx context.Context) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.accepted <- server:
		return client, nil
	case <-p.life.Done():
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.life.Done():
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.end()
	return nil
}
