package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/cenkalti/backoff/v5"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/tunnel"
)

// longestPause is about how long a remote operator waits between tries, after many.
const longestPause = 20 * time.Second

// Connection says how a remote operator reaches its control plane.
type Connection struct {
	Gateway string
	// Invitation may be empty once it has joined.
	Invitation string
	Version    string
}

// Connect runs an operator that listens on nothing, until ctx ends. Its directory needs no preparing.
func Connect(ctx context.Context, name string, cfg Config, connection Connection) (err error) {
	switch {
	case service.Kind(name) != service.Operator || name == service.Operator:
		return errors.New("--connect is for a service named operator-NAME")
	case cfg.Ledger != "" || cfg.Listen != "":
		return errors.New("with --connect an operator keeps its ledger in --dir, and takes no --listen")
	}
	if err := tunnel.CheckURL(connection.Gateway); err != nil {
		return err
	}
	p := newProcess(ctx, cfg)
	defer func() { err = errors.Join(err, p.close()) }()
	t, err := p.beginAlone(name)
	if err != nil {
		return err
	}
	if err := t.prepareRemote(connection.Invitation); err != nil {
		return err
	}
	if err := p.serveMetrics(); err != nil {
		return err
	}
	streams := &route{Listener: nowhere{}, local: make(chan net.Conn)}
	streams.life, streams.end = context.WithCancel(p.life)
	p.background(t.work)
	p.background(func(ctx context.Context) error { return t.server.Run(ctx, streams) })
	p.background(func(ctx context.Context) error { return t.stayConnected(ctx, connection, streams) })
	return p.run(ctx)
}

// beginAlone opens the ledger of an operator that has a directory of its own.
// That ledger's lock comes before all else, so that two processes never share one key.
func (p *process) beginAlone(name string) (*term, error) {
	store, err := ledger.OpenFile(p.cfg.Dir.Ledger(name))
	if err != nil {
		return nil, err
	}
	t := &term{node: &node{process: p, name: name}}
	if t.ledger, err = ledger.Open(store, name); err != nil {
		return nil, err
	}
	p.onClose(t.close)
	return t, nil
}

func (t *term) prepareRemote(invitation string) error {
	member, err := openMembership(t.cfg.Dir.Path("data", t.name+".json"), t.name, invitation)
	if err != nil {
		return err
	}
	t.member = member
	if t.records, err = live.Watch(t.life, member.path, loadAssigned); err != nil {
		return err
	}
	tracing, err := telemetry.NewTracing(t.life, t.name)
	if err != nil {
		return err
	}
	t.onClose(func() error {
		telemetry.Flush(t.life, tracing)
		return nil
	})
	t.tracing = tracing
	t.server = mesh.NewTunnelServer(t.name, tracing)
	pb.RegisterAuditServiceServer(t.server, journalOnly{journal: audit.Server{Service: t.name, Ledger: t.ledger}})
	return t.operator()
}

// stayConnected dials until ctx ends, and hands the router's streams to the server. Runs go on without it.
func (t *term) stayConnected(ctx context.Context, connection Connection, streams *route) error {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval:     250 * time.Millisecond,
		RandomizationFactor: 0.5,
		Multiplier:          1.7,
		MaxInterval:         longestPause,
	}
	for {
		began := time.Now()
		err := t.connectOnce(ctx, connection, streams)
		if ctx.Err() != nil {
			return nil
		}
		_, refused := errors.AsType[tunnel.RefusedError](err)
		if refused && t.member.current().Invitation.Secret != "" {
			return err // It has never joined, so it has no runs to finish, and only a person can help.
		}
		if time.Since(began) > longestPause {
			pauses.Reset()
		}
		slog.Warn("not connected; trying again", "error", err)
		retry.Sleep(ctx, pauses.NextBackOff())
	}
}

func (t *term) connectOnce(ctx context.Context, connection Connection, streams *route) error {
	kept := t.member.current()
	session, err := tunnel.Dial(ctx, connection.Gateway, kept.Invitation, kept.Key, connection.Version)
	if err != nil {
		return err
	}
	defer session.Close()
	slog.Info("connected", "service", t.name, "url", connection.Gateway)
	for {
		stream, err := session.AcceptStreamWithContext(ctx)
		if err != nil {
			return fmt.Errorf("the connection ended: %w", err)
		}
		select {
		case streams.local <- stream:
		case <-ctx.Done():
		}
	}
}

// nowhere is the address of a server that listens on nothing.
type nowhere struct{ net.Listener }

func (nowhere) Addr() net.Addr { return &net.UnixAddr{Net: "tunnel", Name: "router"} }

// journalOnly lists a journal, and signs no checkpoint: a remote operator has no certificate to sign with.
type journalOnly struct {
	pb.UnimplementedAuditServiceServer
	journal audit.Server
}

func (j journalOnly) ListAuditEntries(
	ctx context.Context,
	request *pb.ListAuditEntriesRequest,
) (*pb.ListAuditEntriesResponse, error) {
	return j.journal.ListAuditEntries(ctx, request)
}
