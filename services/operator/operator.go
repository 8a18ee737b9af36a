// Package operator plans and runs Roll and Restart. It is the one identity that
// may change a workload.
//
// A request chooses only a tag: repository, namespace, workloads and command
// come from the record. A run needs a grant, plans again, and goes on only if
// the digest is the granted one. Each step is stored as begun before it has any
// effect, so after a crash the step looks for its effect and never repeats it.
//
// This package is no API: only the fleetlane command builds it, and it may change in any release.
package operator

import (
	"context"
	"crypto/ed25519"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/singleflight"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/config/connections"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/products"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

const (
	// runs is keyed by action id.
	runs ledger.Table[*stored.Run] = "runs"
	// rolled holds each install's last finished Roll.
	rolled ledger.Table[*pb.Version] = "rolled"
)

// shutdownGrace is how long runs may go on at shutdown. A command that is cut
// short cannot be resumed.
const shutdownGrace = 10 * time.Second

// Config is what an operator needs.
type Config struct {
	// Name is how records name this operator.
	Name      string
	Ledger    *ledger.Ledger
	Fleet     *live.Value[*fleet.Fleet]
	GrantKeys grant.PublicKeysFile
	// Remote is set, in place of GrantKeys, for an operator that dials out.
	Remote Remote
	// Mirror is set too at a site that only files reach.
	Mirror Mirror
	// Limits is the file of the owner's limits, which may be missing.
	Limits string
	// Pins is the file that names the records' repository, which may be missing too.
	Pins string
	// VerifyKeys is the directory of the public keys that images are verified with.
	VerifyKeys string
	// Commands is the directory of the executables that records may name.
	Commands string
	// Charts is the directory of the Helm charts that records may name.
	Charts string
	// Git is the directory of the credentials for Git servers.
	Git string
	// GitHub is the directory of a GitHub App's credentials.
	GitHub string
	// Connections says how registries and Prometheus servers are reached.
	Connections connections.Dir
	// Kubeconfig, if set, replaces the usual search for one.
	Kubeconfig string
	// Processes belongs to the program, and is given to each operator that it builds in turn.
	Processes *Processes
	// Keep is how long a finished run is kept.
	Keep   time.Duration
	Clock  func() time.Time
	Tracer trace.Tracer
}

// Remote is what an operator that dials out knows of its control plane.
type Remote interface {
	// GrantKey returns the one key that it trusts.
	GrantKey() ed25519.PublicKey
	// KeyID tells its own key from any other operator's.
	KeyID() string
	// Assign verifies and stores its records.
	Assign(*pb.Assignment) error
}

// Processes keeps commands running while the operator is without its ledger. The zero value is ready for use.
type Processes = executor.Processes

// Service implements [pb.OperatorServiceServer].
type Service struct {
	pb.UnimplementedOperatorServiceServer
	cfg                  Config
	clusters             *kube.Clusters
	executors            map[string]executor.Factory
	registry             registry.Access
	catalogs             *products.Catalogs
	resolving, verifying singleflight.Group

	// limitsMu orders the readings of the limits, and guards limited, which is what hasLimits says.
	limitsMu sync.Mutex
	limited  bool

	mu sync.Mutex
	// active holds the unfinished runs of this process, by action id. It is nil after shutdown.
	active map[string]*runner
}

// New returns an operator.
func New(ctx context.Context, cfg Config) (*Service, error) {
	if _, err := cfg.GrantKeys.Read(); err != nil && cfg.Remote == nil {
		return nil, err
	}
	access := registry.Access{RateLimits: &registry.RateLimits{}, PlainHTTP: cfg.Connections.PlainHTTP}
	s := newService(cfg, access)
	return s, s.openLimits(ctx)
}

func newService(cfg Config, access registry.Access) *Service {
	clusters := &kube.Clusters{Kubeconfig: cfg.Kubeconfig}
	return &Service{
		cfg:       cfg,
		clusters:  clusters,
		executors: newExecutors(cfg, clusters, access),
		registry:  access,
		catalogs:  &products.Catalogs{Access: access},
		active:    make(map[string]*runner),
	}
}

// Run follows the records until ctx ends, and then winds the runs down.
func (s *Service) Run(ctx context.Context) error {
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	sweeping.Go(func() {
		_ = retention.Run(ctx, s.cfg.Ledger, "runs", grant.Outlast(s.cfg.Keep), s.sweepRuns)
	})
	sweeping.Go(func() {
		_ = retention.Run(
			ctx,
			s.cfg.Ledger,
			"versions of removed records",
			retention.Removed,
			absences.Sweep(forgetInstall),
		)
	})
	err := audit.Follow(ctx, s.cfg.Ledger, s.cfg.Fleet, func(tx *ledger.Tx, records *fleet.Fleet) {
		absences.Update(tx, ledger.Index(rolled), records.Has, s.cfg.Clock())
		absences.Update(tx, ledger.Index(productRolls), records.Has, s.cfg.Clock())
	})
	s.mu.Lock()
	active := s.active
	s.active = nil
	s.mu.Unlock()

	grace := time.Now().Add(shutdownGrace)
	cause := executor.ErrShutdown
	if errors.Is(context.Cause(ctx), ledger.ErrUnavailable) {
		grace = time.Now() // The runs belong to whoever gets the ledger next.
		cause = executor.ErrLedgerLost
	}
	for _, r := range active {
		defer time.AfterFunc(time.Until(grace), func() { r.stop(cause) }).Stop()
	}
	for _, r := range active {
		<-r.done
	}
	return err
}
