package server

import (
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"net"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/backup"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/services/approver"
	"github.com/fleetlane/fleetlane/services/gateway"
	"github.com/fleetlane/fleetlane/services/inbox"
	"github.com/fleetlane/fleetlane/services/lane"
	"github.com/fleetlane/fleetlane/services/operator"
	"github.com/fleetlane/fleetlane/services/router"
)

// node is one service being built.
type node struct {
	*process
	name    string
	tracing trace.TracerProvider
	// peers connect when first used, so a service only ever calls those that it is given.
	peers map[string]grpc.ClientConnInterface

	rules    *live.Value[*access.Rules]
	identity *mesh.Identity
	// The gateway has no records.
	records *live.Value[*fleet.Fleet]

	// led is whether this replica won the last election, and holdBack whether it lets another go first in the next.
	led, holdBack bool
	// member is set for an operator that dials out.
	member *membership
	// mirror is set too for one that only files reach.
	mirror *mirror
	// processes are those that an operator has started.
	processes operator.Processes
}

func (n *node) tracer() trace.Tracer { return n.tracing.Tracer("github.com/fleetlane/fleetlane") }

func (p *process) build(name string, listener net.Listener) error {
	identity, err := mesh.LoadIdentity(p.cfg.Dir.PKI().Identity(name), name)
	if err != nil {
		return err
	}
	tracing, err := telemetry.NewTracing(p.life, name)
	if err != nil {
		return err
	}
	p.onClose(func() error {
		telemetry.Flush(p.life, tracing)
		return nil
	})
	n := &node{
		process:  p,
		name:     name,
		identity: identity,
		tracing:  tracing,
		peers:    make(map[string]grpc.ClientConnInterface),
	}
	var dialing []grpc.DialOption
	if p.cfg.Network != nil {
		dialing = append(dialing, grpc.WithContextDialer(p.cfg.Network.Dial))
	}
	for peer, address := range p.endpoints {
		if peer == name || peer == service.Gateway {
			continue
		}
		conn, err := identity.Dial(peer, address, tracing, dialing...)
		if err != nil {
			return err
		}
		p.onClose(conn.Close)
		n.peers[peer] = conn
	}
	n.rules, err = p.access()
	if err != nil {
		return err
	}
	if name == service.Gateway {
		return n.gateway(listener)
	}

	n.records, err = p.fleet()
	if err != nil {
		return err
	}
	return n.prepare(listener)
}

// assemble builds the service on a store, and lets it settle a restored ledger before it serves.
func (n *node) assemble(store ledger.Store) (*term, error) {
	l, err := ledger.Open(store, n.name)
	if err != nil {
		return nil, err
	}
	t := &term{node: n, ledger: l, server: mesh.NewServer(n.identity, n.rules.Fresh, l.Check, n.tracing)}
	if n.name != service.Router {
		pb.RegisterAuditServiceServer(t.server, t.journal())
	}
	pb.RegisterBackupServiceServer(t.server, backup.Server{Service: n.name, Ledger: l})
	err = map[string]func() error{
		service.Inbox:    t.inbox,
		service.Router:   t.router,
		service.Approver: t.approver,
		service.Operator: t.operator,
		service.Lane:     t.lane,
	}[service.Kind(n.name)]()
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return t, nil
}

func (t *term) journal() audit.Server {
	return audit.Server{Service: t.name, Ledger: t.ledger, Identity: t.identity}
}

func (t *term) start(settle func(*ledger.Tx), work func(context.Context) error) error {
	t.work = work
	return t.ledger.Recover(t.life, settle)
}

func (n *node) authoritiesInPEM() (encoded []byte) {
	for _, der := range n.identity.Authorities() {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return encoded
}

func (n *node) gateway(listener net.Listener) error {
	cfg := gateway.Config{
		Peers:       n.peers,
		Tracing:     n.tracing,
		Access:      n.rules,
		Secrets:     n.cfg.Dir.SignInSecrets(),
		PublicURL:   n.cfg.PublicURL,
		Authorities: n.authoritiesInPEM,
	}
	if n.cfg.MetricsListen == "" {
		cfg.Metrics = promhttp.Handler()
	}
	handler, err := gateway.New(n.life, cfg)
	n.front = func(ctx context.Context) error { return web.Serve(ctx, listener, handler) }
	return err
}

func (t *term) inbox() error {
	targets, err := t.hooks()
	if err != nil {
		return err
	}
	s := inbox.New(inbox.Config{
		Ledger: t.ledger,
		Fleet:  t.records,
		Hooks:  targets,
		Keys:   t.cfg.Dir.Keys(),
		Keep:   t.cfg.Keep.Deliveries,
		Clock:  t.clock,
		Tracer: t.tracer(),
	})
	pb.RegisterInboxServiceServer(t.server, s)
	return t.start(func(*ledger.Tx) {}, s.Run)
}

func (t *term) router() error {
	operators := &router.Directory{}
	for name, conn := range t.peers {
		if service.Kind(name) == service.Operator {
			operators.Set(name, pb.NewOperatorServiceClient(conn))
		}
	}
	targets, err := t.notifications()
	if err != nil {
		return err
	}
	watchedChannels, err := t.channels()
	if err != nil {
		return err
	}
	s := router.New(router.Config{
		Channels:     watchedChannels,
		Ledger:       t.ledger,
		Fleet:        t.records,
		Access:       t.rules,
		Keep:         t.cfg.Keep,
		Clock:        t.clock,
		Tracer:       t.tracer(),
		Inbox:        pb.NewInboxServiceClient(t.peers[service.Inbox]),
		Approver:     pb.NewApprovalServiceClient(t.peers[service.Approver]),
		Lane:         pb.NewControlLaneServiceClient(t.peers[service.Lane]),
		Peers:        t.peers,
		Operators:    operators,
		Identity:     t.identity,
		Pins:         t.cfg.Files.Pins(),
		Tracing:      t.tracing,
		ReviewWithin: t.cfg.ReviewWithin,
		RecordGrace:  t.cfg.RecordGrace,
		MaxProcesses: t.cfg.MaxCommands,
		Outbox: notify.New(
			t.ledger,
			targets,
			t.cfg.Dir.NotifySecrets(),
			cmp.Or(t.cfg.PublicURL, t.endpoints[service.Gateway]),
		),
	})
	if err := s.Open(t.life); err != nil {
		return err
	}
	s.Register(t.server, t.journal())
	return t.start(s.Recover, s.Run)
}

func (t *term) approver() error {
	s, err := approver.New(approver.Config{
		Ledger: t.ledger,
		Fleet:  t.records,
		Access: t.rules,
		Key:    t.cfg.Dir.GrantKey(),
		Clock:  t.clock,
		Keep:   t.cfg.Keep.Actions,
		Tracer: t.tracer(),
	})
	if err != nil {
		return err
	}
	pb.RegisterApprovalServiceServer(t.server, s)
	meshpb.RegisterConsentServiceServer(t.server, s.Consents())
	meshpb.RegisterCrowdServiceServer(t.server, s.Crowds())
	return t.start(s.Recover, s.Run)
}

func (t *term) newOperator() (*operator.Service, error) {
	cfg := operator.Config{
		VerifyKeys:  t.cfg.Dir.Verify(),
		Limits:      t.cfg.Files.Limits(),
		Pins:        t.cfg.Files.Pins(),
		Name:        t.name,
		Ledger:      t.ledger,
		Fleet:       t.records,
		GrantKeys:   t.cfg.Dir.GrantPublicKeys(),
		Commands:    t.cfg.Dir.Commands(),
		Charts:      t.cfg.Dir.Charts(),
		Git:         t.cfg.Dir.Git(),
		GitHub:      t.cfg.Dir.GitHub(),
		Connections: t.cfg.Dir.Connections(),
		Kubeconfig:  t.cfg.Kubeconfig,
		Processes:   &t.processes,
		Clock:       t.clock,
		Keep:        t.cfg.Keep.Actions,
		Tracer:      t.tracer(),
	}
	if t.member != nil {
		cfg.Remote = t.member
	}
	if t.mirror != nil {
		cfg.Mirror = t.mirror
	}
	return operator.New(t.life, cfg)
}

func (t *term) operator() error {
	s, err := t.newOperator()
	if err != nil {
		return err
	}
	pb.RegisterOperatorServiceServer(t.server, s)
	if t.member == nil {
		meshpb.RegisterPinServiceServer(t.server, s.Pins())
	}
	return t.start(s.Recover, s.Run)
}

func (t *term) lane() error {
	targets, err := t.hooks()
	if err != nil {
		return err
	}
	s, err := lane.New(lane.Config{
		Ledger:    t.ledger,
		Fleet:     t.records,
		Hooks:     targets,
		Keys:      t.cfg.Dir.Keys(),
		GrantKeys: t.cfg.Dir.GrantPublicKeys(),
		Inbox:     pb.NewInboxServiceClient(t.peers[service.Inbox]),
		Keep:      t.cfg.Keep.Actions,
		Clock:     t.clock,
		Tracer:    t.tracer(),
	})
	if err != nil {
		return err
	}
	pb.RegisterControlLaneServiceServer(t.server, s)
	return t.start(s.Recover, s.Run)
}
