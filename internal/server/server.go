// Package server assembles services into a process: all of them for
// `fleetlane up`, one for `fleetlane serve`. Either way they meet only over gRPC.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh/pki"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

// A gateway holds only requests, so its need does not grow with the fleet. In a flood it collects sooner.
const gatewayMemory = 288 << 20

// DefaultMaxCommands keeps an operator well within a pod's usual limit of processes.
const DefaultMaxCommands = 64

// DefaultReviewWithin lets the day shift review the night's.
const DefaultReviewWithin = 24 * time.Hour

// Config is what the command line says about a process.
type Config struct {
	Dir home.Dir
	// Files, if set, has the records and the YAML files instead. Fleet, if set, has the records.
	Files home.Dir
	Fleet string
	// Listen is the address of the gateway under Up, and of the service under Serve.
	Listen string
	// MetricsListen, if set, is the only place where metrics are served.
	MetricsListen string
	// Ledger is the URL of a PostgreSQL database, or empty for files in Dir.
	Ledger string
	// Peers fixes services' gRPC addresses. Those of replicas are joined by commas.
	Peers      home.Endpoints
	Kubeconfig string
	// PublicURL is where people reach the gateway. The default is its own address.
	PublicURL string
	// TLSCert and TLSKey are files that make the gateway serve HTTPS.
	TLSCert, TLSKey string
	Keep            retention.Policy
	// RecordGrace is how long a record may be gone before it counts as removed. The default is a minute.
	RecordGrace time.Duration
	// ReviewWithin is how long a review of break-glass may be open. The default is a day.
	ReviewWithin time.Duration
	// MaxCommands bounds the commands that one operator runs at a time. The default is 64.
	MaxCommands int
	// Network, if set, takes the place of the machine's between the services.
	Network Network
	// Ready, if set, is called once everything listens.
	Ready func(home.Endpoints)
}

// Network is what services listen on, and reach each other by. Its addresses are TCP's.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Up runs the whole control plane until ctx ends, first creating what is missing in its directory.
func Up(ctx context.Context, cfg Config) error {
	if err := cfg.Dir.Init(pki.DefaultTrustDomain); err != nil {
		return err
	}
	listen := home.Endpoints{}
	for _, name := range service.All {
		listen[name] = cmp.Or(cfg.Peers[name], "127.0.0.1:0")
	}
	listen[service.Gateway] = cmp.Or(cfg.Listen, service.DefaultAddress[service.Gateway])
	return run(ctx, cfg, listen, home.Endpoints{}, func(p *process) error {
		p.background(func(ctx context.Context) error { return renewCertificates(ctx, cfg.Dir) })
		return cfg.Dir.WriteEndpoints(p.endpoints)
	})
}

// Serve runs the named service until ctx ends. It finds its peers by
// cfg.Peers, then by endpoints.json, and else at their default ports on loopback.
func Serve(ctx context.Context, name string, cfg Config) error {
	if !slices.Contains(service.All, service.Kind(name)) {
		return fmt.Errorf("there is no service %q; use one of %s, or operator-NAME", name,
			strings.Join(service.All, ", "))
	}
	written, err := cfg.Dir.Endpoints()
	if err != nil {
		return err
	}
	known := home.Endpoints(maps.Clone(service.DefaultAddress))
	maps.Copy(known, written)
	withoutScheme := known[name][strings.LastIndex(known[name], "/")+1:]
	address := cmp.Or(cfg.Listen, cfg.Peers[name], withoutScheme)
	if address == "" || strings.Contains(address, ",") {
		return fmt.Errorf("%s has no one address; give it one with --listen", name)
	}
	if name == service.Gateway && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(gatewayMemory)
	}
	return run(ctx, cfg, home.Endpoints{name: address}, known, func(*process) error { return nil })
}

// run builds the services in listen, calls built, and runs them.
func run(ctx context.Context, cfg Config, listen, known home.Endpoints, built func(*process) error) (err error) {
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
	p := newProcess(ctx, cfg)
	defer func() { err = errors.Join(err, p.close()) }()
	if cfg.PublicURL != "" && !wire.ValidURL(cfg.PublicURL) {
		return errors.New("--public-url must be an http or https URL without a user name")
	}
	p.endpoints = known
	for name, address := range cfg.Peers {
		if kind := service.Kind(name); kind == "" || kind == service.Gateway {
			return fmt.Errorf("--peer %s names no gRPC service", name)
		}
		p.endpoints[name] = address
	}

	listeners := make(map[string]net.Listener)
	for name, address := range listen {
		listeners[name], err = p.listen(name, address)
		if err != nil {
			return err
		}
		p.endpoints[name] = dialable(listeners[name].Addr())
	}
	if front := listeners[service.Gateway]; front != nil {
		scheme := "http://"
		if cfg.TLSCert+cfg.TLSKey != "" {
			listeners[service.Gateway], err = web.ListenTLS(front, cfg.TLSCert, cfg.TLSKey)
			if err != nil {
				return err
			}
			scheme = "https://"
		}
		p.endpoints[service.Gateway] = scheme + p.endpoints[service.Gateway]
	}
	for _, name := range slices.Sorted(maps.Keys(listeners)) {
		if err := p.build(name, listeners[name]); err != nil {
			return err
		}
	}
	if err := errors.Join(p.serveMetrics(), built(p)); err != nil {
		return err
	}
	for name, listener := range listeners {
		slog.Debug("listening", "service", name, "address", listener.Addr().String())
	}
	if cfg.Ready != nil {
		cfg.Ready(p.endpoints)
	}
	return p.run(ctx)
}

// dialable turns a wildcard address into one that this machine can call.
func dialable(address net.Addr) string {
	tcp := *address.(*net.TCPAddr)
	if tcp.IP.IsUnspecified() {
		tcp.IP = net.IPv4(127, 0, 0, 1)
	}
	return tcp.String()
}

func (p *process) serveMetrics() error {
	if p.cfg.MetricsListen == "" {
		return nil
	}
	listener, err := p.listen("metrics", p.cfg.MetricsListen)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	p.background(func(ctx context.Context) error { return web.Serve(ctx, listener, mux) })
	return nil
}

// run stops the front first, so that requests under way still find the services behind it.
func (p *process) run(ctx context.Context) error {
	back, stopBack := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBack()
	group, back := errgroup.WithContext(back)
	for _, task := range p.tasks {
		group.Go(func() error { return task(back) })
	}
	group.Go(func() error {
		defer stopBack()
		front, stopFront := context.WithCancel(back)
		defer context.AfterFunc(ctx, stopFront)()
		return p.front(front)
	})
	return group.Wait()
}

func renewCertificates(ctx context.Context, dir home.Dir) error {
	for tick := time.Tick(time.Hour); ; {
		select {
		case now := <-tick:
			if err := dir.RenewCertificates(now); err != nil {
				slog.Error("cannot renew the certificates", "error", err)
			}
		case <-ctx.Done():
			return nil
		}
	}
}
