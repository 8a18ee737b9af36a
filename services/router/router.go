// Package router turns announcements and people's requests into actions, and
// drives each action to its end. All that it knows is in its ledger.
//
// This package only wires the router's parts together, which are in internal/. Each owns its tables, and
// imports only parts that are further down this list. To reach one that is further up, it schedules a task.
//
//	bundles                     hands actions to sites with no network, and takes their receipts
//	runs, channels, pins        drive actions; open releases for new tags and moved pins; propose pins
//	releases, intake, customers waves, soaks and reverts; deliveries and looks; all that customers may call
//	actions, refusals, products the actions and their states; refused events; how each product version stands
//	trials                      what each content has shown on the installs that others go by
//	installs                    what is known of each install
//	remotes, reviews, sessions  operators that dial out; reviews of break-glass; the console's sessions
//	txn, calls                  transactions and tasks; calls to other services
//
// Their decisions are pure, and have packages of their own: routing, steps and waves.
//
// The router holds no key. It cannot approve, and nothing runs on its word.
//
// This package is no API: only the fleetlane command builds it, and it may change in any release.
package router

import (
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	channelconfig "github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/bundles"
	"github.com/fleetlane/fleetlane/services/router/internal/channels"
	"github.com/fleetlane/fleetlane/services/router/internal/customers"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/intake"
	"github.com/fleetlane/fleetlane/services/router/internal/pins"
	"github.com/fleetlane/fleetlane/services/router/internal/products"
	"github.com/fleetlane/fleetlane/services/router/internal/refusals"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/reviews"
	"github.com/fleetlane/fleetlane/services/router/internal/runs"
	"github.com/fleetlane/fleetlane/services/router/internal/sessions"
	"github.com/fleetlane/fleetlane/services/router/internal/trials"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Directory finds operators by the name that records use.
type Directory = remotes.Directory

// Config is what a router needs.
type Config struct {
	Ledger   *ledger.Ledger
	Fleet    *live.Value[*fleet.Fleet]
	Access   *live.Value[*access.Rules]
	Channels *live.Value[*channelconfig.Config]
	Inbox    pb.InboxServiceClient
	Approver pb.ApprovalServiceClient
	Lane     pb.ControlLaneServiceClient
	// Peers are the services whose health a status shows, by name.
	Peers     map[string]grpc.ClientConnInterface
	Operators *Directory
	// Pins is the file that names the records' repository, which may be missing.
	Pins string
	// Identity is what remote operators know the router by.
	Identity *mesh.Identity
	Tracing  trace.TracerProvider
	Outbox   *notify.Outbox
	Keep     retention.Policy
	// RecordGrace is how long a record may be gone before its actions are cancelled.
	RecordGrace time.Duration
	// ReviewWithin is how long a review may be open before it is overdue, and then how often that is notified.
	ReviewWithin time.Duration
	// MaxProcesses bounds the runs of one operator that each take a process.
	MaxProcesses int
	Clock        func() time.Time
	Tracer       trace.Tracer
}

// Service is a router. It implements [pb.RouterServiceServer] with the methods of the parts that it embeds.
type Service struct {
	unimplemented
	*actions.Desk
	*releases.Manager
	*installs.Inventory
	*trials.Witnesses
	*products.Shelf
	*reviews.Board
	*refusals.Log
	*intake.Intake

	cfg      Config
	env      *txn.Env
	remotes  *remotes.Remotes
	driver   *runs.Driver
	channels *channels.Watch
	pins     *pins.Proposer
}

// unimplemented lies one level deeper than the parts, so that their methods win.
type unimplemented struct {
	pb.UnimplementedRouterServiceServer
}

// New returns a router.
func New(cfg Config) *Service {
	env := &txn.Env{
		Ledger:   cfg.Ledger,
		Fleet:    cfg.Fleet,
		Access:   cfg.Access,
		Channels: cfg.Channels,
		Outbox:   cfg.Outbox,
		Clock:    cfg.Clock,
		Tracer:   cfg.Tracer,
		Settings: txn.Settings{Started: cfg.Clock(), RecordGrace: cfg.RecordGrace, ReviewWithin: cfg.ReviewWithin},
	}
	s := &Service{cfg: cfg, env: env}
	s.remotes = remotes.New(remotes.Config{
		Env:       env,
		Approver:  cfg.Approver,
		Operators: cfg.Operators,
		Peers:     cfg.Peers,
		Identity:  cfg.Identity,
		Tracing:   cfg.Tracing,
		Revoked:   runs.StopAllOf,
	})
	s.Board = reviews.New(reviews.Config{Env: env, Outcome: releases.Standing})
	s.Inventory = installs.New(installs.Config{
		Env:         env,
		Approver:    cfg.Approver,
		Operators:   cfg.Operators,
		Remotes:     s.remotes,
		OpenActions: actions.OpenIDs,
	})
	s.Shelf = products.New(
		products.Config{Env: env, Operators: cfg.Operators, Remotes: s.remotes, Inventory: s.Inventory},
	)
	s.Witnesses = trials.New(
		trials.Config{Env: env, Approver: cfg.Approver, Operators: cfg.Operators, Replacing: actions.Replacing},
	)
	s.Log = refusals.New(refusals.Config{Env: env, Inbox: cfg.Inbox, Keep: cfg.Keep.Deliveries})
	s.Desk = actions.New(actions.Config{Env: env, Approver: cfg.Approver, Keep: cfg.Keep.Actions})
	s.Manager = releases.New(releases.Config{
		Env:       env,
		Approver:  cfg.Approver,
		Operators: cfg.Operators,
		Remotes:   s.remotes,
		Inventory: s.Inventory,
		Keep:      cfg.Keep.Actions,
	})
	s.Intake = intake.New(intake.Config{Env: env, Inbox: cfg.Inbox, Operators: cfg.Operators, Remotes: s.remotes})
	s.channels = channels.New(channels.Config{
		Env:       env,
		Approver:  cfg.Approver,
		Operators: cfg.Operators,
		Remotes:   s.remotes,
		Inventory: s.Inventory,
		Releases:  s.Manager,
	})
	s.pins = pins.New(
		pins.Config{Env: env, File: cfg.Pins, Inventory: s.Inventory, Operator: cfg.Peers[service.Operator]},
	)
	s.driver = runs.New(runs.Config{
		Env:          env,
		Approver:     cfg.Approver,
		Crowds:       meshpb.NewCrowdServiceClient(cfg.Peers[service.Approver]),
		Lane:         cfg.Lane,
		Operators:    cfg.Operators,
		Remotes:      s.remotes,
		Releases:     s.Manager,
		Inventory:    s.Inventory,
		Witnesses:    s.Witnesses,
		MaxProcesses: cfg.MaxProcesses,
	})
	return s
}

// Register has a server answer all the router's services. journal is its own, beside which it relays remote operators'.
func (s *Service) Register(server grpc.ServiceRegistrar, journal audit.Server) {
	pb.RegisterRouterServiceServer(server, s)
	answers := meshpb.NewConsentServiceClient(s.cfg.Peers[service.Approver])
	pb.RegisterCustomerServiceServer(server, customers.New(customers.Config{Env: s.env, Approver: answers}))
	pb.RegisterBundleServiceServer(
		server,
		bundles.New(bundles.Config{Env: s.env, Approver: s.cfg.Approver, Driver: s.driver, Releases: s.Manager}),
	)
	pb.RegisterRemoteServiceServer(server, s.remotes)
	pb.RegisterAuditServiceServer(server, s.remotes.Journals(journal))
	pb.RegisterSessionServiceServer(server, sessions.Store{Ledger: s.cfg.Ledger})
}
