package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/web/signin"
)

// attemptLife is how long a person may take at the provider.
const attemptLife = 10 * time.Minute

// attemptCookie has a name for each sign-in under way, so that two tabs do not overwrite each other's.
func attemptCookie(state string) string { return "attempt-" + state }

// validToken is what a header can carry.
var validToken = regexp.MustCompile(`^[!-~]+$`)

var ownPage = regexp.MustCompile(`^/[a-z][\w./?=&%+,-]*$`)

// nextPage never leaves this site.
func nextPage(asked string) string {
	if ownPage.MatchString(asked) && !strings.Contains(asked, "..") && len(asked) <= 500 {
		return asked
	}
	return "/"
}

func (c *console) flow(r *http.Request) (signin.Flow, error) {
	settings := c.Access.Fresh().SignIn
	if settings == nil {
		return signin.Flow{}, errors.New("there is no sign-in provider; add oidc to access.yaml")
	}
	secret, err := c.Secrets.Get("client-secret")
	return signin.Flow{Settings: *settings, Secret: string(secret), RedirectURL: c.base(r) + "/auth/callback"}, err
}

// settings tells `fleetlane login` where to go.
func (c *console) settings(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(c.Access.Fresh().SignIn)
}

func (c *console) signInPage(w http.ResponseWriter, r *http.Request) {
	c.offerSignIn(w, http.StatusOK, r.FormValue("next"), nil)
}

func (c *console) offerSignIn(w http.ResponseWriter, code int, next string, problem error) {
	rules := c.Access.Fresh()
	offer := struct {
		Provider      bool
		Next, Problem string
	}{rules.SignIn != nil, nextPage(next), status.Convert(problem).Message()}
	if offer.Next != customerPath {
		render(w, code, "sign-in", view{Title: "Sign in", Data: offer})
		return
	}
	if problem != nil { // The cause is about the vendor's own files and machines.
		offer.Problem = "That sign-in did not work. Try again, or ask " + rules.Vendor.Name + "."
	}
	c.renderForCustomer(w, code, "sign-in", customerView{Title: "Sign in", Data: offer})
}

func (c *console) start(w http.ResponseWriter, r *http.Request) {
	var location string
	var a signin.Attempt
	next := nextPage(r.FormValue("next"))
	flow, err := c.flow(r)
	if err == nil {
		location, a, err = flow.Begin(r.Context())
	}
	if err != nil {
		c.offerSignIn(w, http.StatusServiceUnavailable, next, err)
		return
	}
	kept := url.Values{"nonce": {a.Nonce}, "verifier": {a.Verifier}, "next": {next}}
	c.keep(w, r, attemptCookie(a.State), kept.Encode(), attemptLife)
	http.Redirect(w, r, location, http.StatusSeeOther) //nolint:gosec // It is the provider's.
}

func (c *console) callback(w http.ResponseWriter, r *http.Request) {
	var a signin.Attempt
	var s signin.Session
	state := r.FormValue("state")
	kept, _ := url.ParseQuery(c.recall(r, attemptCookie(state))) // Finish refuses an empty attempt.
	if kept.Get("nonce") != "" {
		a = signin.Attempt{State: state, Nonce: kept.Get("nonce"), Verifier: kept.Get("verifier")}
		c.keep(w, r, attemptCookie(state), "", -time.Second)
	}
	flow, err := c.flow(r)
	if err == nil {
		s, err = flow.Finish(r.Context(), a, r.Form)
	}
	c.admit(w, r, s, kept.Get("next"), err)
}

func (c *console) useToken(w http.ResponseWriter, r *http.Request) {
	c.admit(
		w,
		r,
		signin.Session{Token: validToken.FindString(strings.TrimSpace(r.PostFormValue("token")))},
		r.FormValue("next"),
		nil,
	)
}

// admit keeps a session that the router accepts.
func (c *console) admit(w http.ResponseWriter, r *http.Request, s signin.Session, next string, err error) {
	var person string
	var isCustomer bool
	if err == nil {
		person, isCustomer, err = c.identify(mesh.WithBearer(r.Context(), s.Token))
	}
	if err == nil {
		err = c.beginSession(w, r, person, s)
	}
	if err != nil {
		c.offerSignIn(w, http.StatusUnauthorized, next, err)
		return
	}
	if isCustomer {
		next = customerPath
	}
	http.Redirect(w, r, nextPage(next), http.StatusSeeOther) //nolint:gosec // nextPage checks it.
}

// identify has the router say whose a token is.
func (c *console) identify(ctx context.Context) (person string, isCustomer bool, err error) {
	who, err := c.Router.GetStatus(ctx, &pb.GetStatusRequest{})
	if status.Code(err) != codes.PermissionDenied {
		return who.GetCaller(), false, err
	}
	customer, notCustomer := c.Customers.GetCustomer(ctx, &pb.GetCustomerRequest{})
	if notCustomer != nil {
		return "", false, err
	}
	return nameOf(customer), true, nil
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	if err := c.endSession(w, r); err != nil {
		p := problemOf(err)
		p.Message = "You are still signed in. " + p.Message
		p.MaySignOut = true
		render(w, http.StatusServiceUnavailable, "problem", view{Title: "Sign out", Data: p})
		return
	}
	if r.PostFormValue("next") == customerPath {
		http.Redirect(w, r, customerPath, http.StatusSeeOther)
		return
	}
	http.Redirect(w, r, "/auth/sign-in", http.StatusSeeOther)
}
