// Package agent is an install's side of Fleetlane, for embedding in a Go
// application. `fleetlane agent` runs the same code beside any other.
//
// It watches a registry for releases, passes each through the gates, and hands
// it over, signed, to the control plane, which decides. It also reports the
// install's inventory, and receives the control lane. Each of the three works
// without the others.
//
//	a, err := agent.New(agent.Config{Dir: dir})
//	if err != nil { ... }
//	defer a.Close()
//	mux.Handle(wire.LanePath, a.LaneHandler())
//	err = a.Run(ctx)
//
// The package links no Kubernetes client. A standalone install that patches
// itself imports package selfpatch for that.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

// Config is what an application gives its agent. Only Dir is required.
type Config struct {
	// Dir holds the agent's ledger. It must survive a restart, and only one agent may use it.
	Dir string
	// Settings is called for each check, report and request, so that a changed
	// key needs no restart. The default is [LoadSettings] with agent.yaml and secrets/ in Dir.
	Settings func() (Settings, error)

	// Availability says whether everything deployed can run on a tag. An error
	// means that it cannot tell, which holds the release. It replaces SelfUpdate:AvailabilityUrl.
	Availability func(ctx context.Context, tag string) (Availability, error)
	// Combo says whether the installed modules pass against a tag. Its answers
	// are recorded, as by [Agent.RecordCombo]. An error means that it cannot tell.
	Combo func(ctx context.Context, tag string) (Combo, error)

	// Updater changes the install's own workload. Without one, the mode is never SelfPatch.
	Updater Updater
	// Migrate prepares the database for an image before Updater patches to it. It replaces SelfUpdate:MigrationUrl.
	Migrate func(ctx context.Context, image string) error

	// LocalInbox takes the requests that would go to the control plane, in an
	// application that is its own control plane. Without it, the route is never Local.
	LocalInbox http.RoundTripper
	// Inventory adds what the application knows, such as its modules, to each report.
	Inventory func(ctx context.Context, report *wire.Inventory) error

	// Operations are all that the control lane may run here. Two with one name are an error.
	Operations []Operation

	// Transport makes all outgoing HTTP requests. The default is [http.DefaultTransport].
	Transport http.RoundTripper
	// Logger defaults to [slog.Default], and Tracing to the global provider.
	Logger  *slog.Logger
	Tracing trace.TracerProvider
}

// Updater changes the workload that the agent runs in.
type Updater interface {
	// CanPatch reports whether it has the right to.
	CanPatch(ctx context.Context) (bool, error)
	// Patch moves the workload to image, which is registry/repository:tag.
	Patch(ctx context.Context, image string) error
	Restart(ctx context.Context) error
}

// ErrMigrationUnavailable is how [Config].Migrate says that migrating is not permitted, so nothing was tried.
var ErrMigrationUnavailable = errors.New("migrating is not permitted here")

// Agent is one install's agent. It is safe for concurrent use.
type Agent struct {
	cfg    Config
	ledger *ledger.Ledger
	log    *slog.Logger
	tracer trace.Tracer
	client *http.Client

	operations *operations
	// strangers bounds the log lines that unsigned requests can cause.
	strangers rate.Sometimes

	// triggers holds a check that is due, and builds a build that has finished.
	triggers chan trigger
	builds   chan struct{}
	// restart is not stored, because the restart that it asks for ends this process.
	restart atomic.Pointer[pendingRestart]
	// quietUntil is when a registry's 429 lapses.
	quietUntil  atomic.Pointer[time.Time]
	warnPattern sync.Once

	// checking lets one check run at a time, and guards lastRoll.
	checking sync.Mutex
	// lastRoll paces self-patching even when the ledger cannot be written.
	lastRoll time.Time
}

// New opens the agent's ledger. It fails if the settings cannot be read, or contradict themselves.
func New(cfg Config) (*Agent, error) {
	if cfg.Dir == "" {
		return nil, errors.New("agent: Config.Dir is empty; name a directory that survives a restart")
	}
	if cfg.Settings == nil {
		cfg.Settings = func() (Settings, error) {
			return LoadSettings(filepath.Join(cfg.Dir, "agent.yaml"), filepath.Join(cfg.Dir, "secrets"))
		}
	}
	a := &Agent{
		cfg:       cfg,
		log:       cmp.Or(cfg.Logger, slog.Default()),
		tracer:    cmp.Or(cfg.Tracing, otel.GetTracerProvider()).Tracer("github.com/fleetlane/fleetlane/agent"),
		client:    &http.Client{Transport: cfg.Transport, CheckRedirect: web.Client.CheckRedirect},
		triggers:  make(chan trigger, 1),
		builds:    make(chan struct{}, 1),
		strangers: rate.Sometimes{Interval: 10 * time.Second},
	}
	o, err := a.options()
	if err != nil {
		return nil, err
	}
	a.operations, err = newOperations(cfg.Operations)
	if err != nil {
		return nil, err
	}
	store, err := ledger.OpenFile(filepath.Join(cfg.Dir, "data", "agent.db"))
	if err != nil {
		return nil, err
	}
	a.ledger, err = ledger.Open(store, "agent")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(a.seedPolicy(o), a.ledger.Update(context.Background(), a.failUnfinished)); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// Close gives running operations ten seconds to finish, and releases the ledger.
// Call it after Run has returned and the handlers are no longer served.
func (a *Agent) Close() error {
	a.operations.close()
	return a.ledger.Close()
}

// Run checks for releases and sends reports until ctx ends.
func (a *Agent) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	loops.Go(func() { a.checkLoop(ctx) })
	loops.Go(func() { a.inventoryLoop(ctx) })
	loops.Go(func() { a.reportLoop(ctx) })
	loops.Go(func() { a.fetchLoop(ctx) })
	loops.Go(func() { a.expireClaims(ctx) })
	loops.Wait()
	return nil
}
