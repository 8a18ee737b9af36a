// Package console is the web interface: pages rendered on the server from the same RPCs that everyone calls.
//
// It holds no rights of its own. A cookie unlocks the session that holds the person's bearer token,
// which goes with each call to the service that acts on it.
//
// This package is no API: only the gateway builds it, and it may change in any release.
package console

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/web"
)

//go:embed templates static
var files embed.FS

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
	maxForm = 64 << 10
	// maxReceiptForm has room for the largest receipt.
	maxReceiptForm = bundle.MaxReceipt + maxForm
	callTimeout    = 30 * time.Second
)

// Config is what a console needs.
type Config struct {
	Inbox     pb.InboxServiceClient
	Router    pb.RouterServiceClient
	Customers pb.CustomerServiceClient
	Sessions  pb.SessionServiceClient
	Remotes   pb.RemoteServiceClient
	Bundles   pb.BundleServiceClient
	Approver  pb.ApprovalServiceClient
	Audit     pb.AuditServiceClient
	Access    *live.Value[*access.Rules]
	Secrets   keyring.Dir
	// Authorities returns those of the services' certificates, in PEM.
	Authorities func() []byte
	// PublicURL, if set, is the address in the browser.
	PublicURL string
	Tracing   trace.TracerProvider
}

type console struct{ Config }

// visit is one request by someone who has signed in.
type visit struct {
	*http.Request
	Status *pb.GetStatusResponse
	// lasting is the request's context, without the deadline.
	lasting context.Context
}

// field returns what was typed, without the space that a phone's keyboard adds.
func (v visit) field(name string) string { return strings.TrimSpace(v.FormValue(name)) }

// view is what a template gets.
type view struct {
	Title, Section, Path string
	// Status is nil before sign-in.
	Status *pb.GetStatusResponse
	Query  url.Values
	Data   any
}

// New returns the console's handler.
func New(cfg Config) http.Handler {
	c := &console{Config: cfg}
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(files))
	mux.HandleFunc("GET /auth/sign-in", c.signInPage)
	mux.HandleFunc("GET /auth/start", c.start)
	mux.HandleFunc("GET /auth/callback", c.callback)
	mux.HandleFunc("GET /auth/settings", c.settings)
	mux.HandleFunc("POST /auth/token", c.useToken)
	mux.HandleFunc("POST /auth/sign-out", c.signOut)
	mux.HandleFunc("GET /events", c.events)
	c.serveCustomers(mux)

	page := func(route, name, section string, load func(visit) (title string, data any, err error)) {
		mux.Handle("GET "+route, c.signedIn(func(w http.ResponseWriter, v visit) error {
			title, data, err := load(v)
			if err == nil {
				render(w, http.StatusOK, name, view{title, section, v.URL.Path, v.Status, v.Form, data})
			}
			return err
		}))
	}
	page("/{$}", "attention", "attention", c.attention)
	page("/waiting", "waiting", "attention", c.waiting)
	page("/refusals", "refusals", "attention", c.refusals)
	page("/reviews", "reviews", "attention", c.reviews)
	page("/consents", "consents", "attention", c.consents)
	page("/down", "down", "fleet", c.down)
	page("/versions", "versions", "fleet", c.versions)
	page("/spread", "spread", "fleet", c.spread)
	page("/operators", "operators", "fleet", c.operators)
	page("/deployments", "fleet", "fleet", c.fleet)
	page("/deployments/{id}", "deployment", "fleet", c.deployment)
	page("/deployments/{id}/settings", "settings", "fleet", c.recordSettings)
	page("/actions", "actions", "actions", c.actions)
	page("/actions/{id}", "action", "actions", c.action)
	page("/releases", "releases", "releases", c.releases)
	page("/releases/new", "preview", "releases", c.preview)
	page("/channels", "channels", "releases", c.channels)
	page("/releases/{id}", "release", "releases", c.release)
	page("/releases/{id}/members", "members", "releases", c.members)
	page("/bundles", "bundles", "releases", c.bundles)
	page("/deliveries", "deliveries", "deliveries", c.deliveries)
	page("/audit", "audit", "audit", c.audit)
	page("/audit/changes", "changes", "audit", c.changes)
	page("/audit/verify", "verify", "audit", c.verify)
	mux.Handle("GET /audit/changes.csv", c.signedIn(c.downloadReport))
	mux.Handle("GET /audit/journals.jsonl", c.signedIn(c.downloadJournals))
	mux.Handle("GET /open/{id}", c.signedIn(c.openByID))

	form := func(route string, act func(visit) (next string, err error)) {
		traced := otelhttp.NewHandler(c.signedIn(func(w http.ResponseWriter, v visit) error {
			if err := v.checkShownTo(); err != nil {
				return err
			}
			next, err := act(v)
			if err == nil {
				http.Redirect(w, v.Request, next, http.StatusSeeOther)
			}
			return err
		}), route, otelhttp.WithTracerProvider(cfg.Tracing))
		mux.Handle("POST "+route, traced)
	}
	form("/deployments/{id}/ask", c.ask)
	form("/deployments/{id}/generate", c.generate)
	form("/actions/{id}/{verb}", c.decide)
	form("/releases", c.createRelease)
	form("/releases/{id}/{verb}", c.controlRelease)
	form("/blocks/lift", c.lift)
	form("/reviews/{id}/close", c.closeReview)
	form("/operators/{name}/revoke", c.revokeOperator)
	form("/operators/{name}/readmit", c.readmitOperator)
	form(receiptsPath, c.receiveReceipt)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { c.fail(w, r, nil, errNoPage) })

	protection := http.NewCrossOriginProtection()
	// A proxy may send its own Host header, which the browser's origin would not match.
	if public, err := url.Parse(cfg.PublicURL); err == nil && public.Host != "" {
		_ = protection.AddTrustedOrigin(public.Scheme + "://" + public.Host) // It is well-formed.
	}
	return protection.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		limit := maxForm
		if r.URL.Path == receiptsPath {
			limit = maxReceiptForm
		}
		body, code, release := web.ReadBody(w, r, int64(limit))
		defer release()
		r.Body = io.NopCloser(bytes.NewReader(body))
		if code != http.StatusOK || parseForm(r) != nil || !utf8.ValidString(fmt.Sprint(r.URL.Path, r.Form)) {
			c.fail(
				w,
				r,
				nil,
				status.Errorf(codes.InvalidArgument, "a request must be UTF-8, and at most %d KiB", limit>>10),
			)
			return
		}
		mux.ServeHTTP(w, r)
	}))
}

// parseForm keeps a file in memory, which is no more than the body that has been read.
func parseForm(r *http.Request) error {
	if err := r.ParseForm(); err != nil {
		return err
	}
	err := r.ParseMultipartForm(maxReceiptForm) //nolint:gosec // The body has been read within its limit.
	if errors.Is(err, http.ErrNotMultipart) {
		return nil
	}
	return err
}

// signedIn has the router say who is there, and sends a stranger to sign in.
func (c *console) signedIn(serve func(http.ResponseWriter, visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		var who *pb.GetStatusResponse
		token, err := c.token(r.WithContext(ctx))
		ctx = mesh.WithBearer(ctx, token)
		if err == nil {
			who, err = c.Router.GetStatus(ctx, &pb.GetStatusRequest{})
		}
		if err == nil {
			err = serve(w, visit{r.WithContext(ctx), who, mesh.WithBearer(r.Context(), token)})
		}
		if who == nil && status.Code(err) == codes.PermissionDenied && r.URL.Path == "/" {
			if _, notCustomer := c.Customers.GetCustomer(ctx, &pb.GetCustomerRequest{}); notCustomer == nil {
				http.Redirect(w, r, customerPath, http.StatusSeeOther)
				return
			}
		}
		if status.Code(err) == codes.Unauthenticated && r.Method == http.MethodGet {
			http.Redirect(w, r, "/auth/sign-in?next="+url.QueryEscape(r.URL.RequestURI()), http.StatusSeeOther)
		} else if err != nil {
			c.fail(w, r, who, err)
		}
	})
}
