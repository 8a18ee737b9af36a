// Package gateway is the control plane's HTTP front: webhooks, whose bytes it
// passes on untouched, the REST form of the gRPC API, and the console.
//
// It keeps no state and decides nothing. A bearer token goes on to the service
// that acts on it, and a signature to the inbox.
//
// This package is no API: only the fleetlane command builds it, and it may change in any release.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/gen/openapi"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/lanefetch"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/services/gateway/console"
	"github.com/fleetlane/fleetlane/wire"
)

// Config is what a gateway needs.
type Config struct {
	// Peers are the services by name. The inbox, the router, the approver and the lane are required.
	Peers map[string]grpc.ClientConnInterface
	// Metrics, if set, is served at /metrics.
	Metrics http.Handler
	Tracing trace.TracerProvider
	// Access says how people sign in, and Secrets may hold the client-secret for that.
	Access  *live.Value[*access.Rules]
	Secrets keyring.Dir
	// Authorities are those of the services' certificates, in PEM. The console checks the journals against them.
	Authorities func() []byte
	// PublicURL may be empty.
	PublicURL string
}

// New returns the gateway's handler. It works until ctx ends.
func New(ctx context.Context, cfg Config) (http.Handler, error) {
	rest, err := newREST(ctx, cfg.Peers)
	if err != nil {
		return nil, err
	}
	hooks := hook{
		startBatcher(ctx, pb.NewInboxServiceClient(cfg.Peers[service.Inbox])),
		cfg.Tracing.Tracer("github.com/fleetlane/fleetlane"),
	}
	mux := http.NewServeMux()
	mux.Handle("/", console.New(console.Config{
		Inbox:       pb.NewInboxServiceClient(cfg.Peers[service.Inbox]),
		Router:      pb.NewRouterServiceClient(cfg.Peers[service.Router]),
		Customers:   pb.NewCustomerServiceClient(cfg.Peers[service.Router]),
		Sessions:    pb.NewSessionServiceClient(cfg.Peers[service.Router]),
		Remotes:     pb.NewRemoteServiceClient(cfg.Peers[service.Router]),
		Bundles:     pb.NewBundleServiceClient(cfg.Peers[service.Router]),
		Authorities: cfg.Authorities,
		Approver:    pb.NewApprovalServiceClient(cfg.Peers[service.Approver]),
		Audit:       ledgers(cfg.Peers),
		Access:      cfg.Access,
		Secrets:     cfg.Secrets,
		PublicURL:   cfg.PublicURL,
		Tracing:     cfg.Tracing,
	}))
	mux.Handle("/v1/", otelhttp.NewHandler(rest, "/v1", otelhttp.WithTracerProvider(cfg.Tracing),
		otelhttp.WithSpanNameFormatter(func(route string, r *http.Request) string { return r.Method + " " + route })))
	mux.Handle("GET "+tunnel.Path, relayOperators(pb.NewRemoteServiceClient(cfg.Peers[service.Router])))
	mux.Handle(
		"POST "+lanefetch.Path+"{deployment}",
		relayFetches(pb.NewControlLaneServiceClient(cfg.Peers[service.Lane])),
	)
	mux.Handle("GET /v1/changes.csv", changesAsCSV(pb.NewRouterServiceClient(cfg.Peers[service.Router])))
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, openapi.ControlPlane)
	})
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := ready(r.Context(), cfg.Peers); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	if cfg.Metrics != nil {
		mux.Handle("GET /metrics", cfg.Metrics)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// The mux would redirect a target with doubled slashes, which the protocol normalises or refuses.
		if strings.HasPrefix(r.URL.Path, wire.HookPath) {
			hooks.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}), nil
}

// ready says which of the services that answer requests do not answer.
func ready(ctx context.Context, peers map[string]grpc.ClientConnInterface) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var problems []error
	for _, name := range []string{service.Inbox, service.Router, service.Approver} {
		// Anyone may ask this, so the cause is left to `fleetlane status`.
		if serving, _ := mesh.CheckHealth(ctx, peers[name]); !serving {
			problems = append(problems, fmt.Errorf("the %s is not serving", name))
		}
	}
	return errors.Join(problems...)
}
