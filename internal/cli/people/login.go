// Package people has the commands for signing in, and for tokens.
package people

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/internal/web/signin"
	"github.com/fleetlane/fleetlane/wire"
)

// Login returns the command `fleetlane login`.
func Login(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{Use: "login", Short: "Sign in through the team's provider", Args: cobra.NoArgs}
	port := cmd.Flags().Uint16("port", 0, "the port of the redirect URL http://127.0.0.1:PORT/callback (default any)")
	noBrowser := cmd.Flags().Bool("no-browser", false, "only print the link")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), 10*time.Minute)
		defer cancel()
		server, _, err := a.FindServer()
		if err != nil {
			return err
		}
		var l shell.Login
		answer, err := web.Get(ctx, web.Client, strings.TrimRight(server, "/")+"/auth/settings")
		if err != nil {
			return status.Errorf(codes.Unavailable, "cannot reach %s: %v", server, err)
		}
		if json.Unmarshal(answer.Body, &l.Settings) != nil || l.Settings.Check() != nil {
			return status.Errorf(codes.FailedPrecondition,
				"%s has no sign-in; add oidc to its access.yaml, or use FLEETLANE_TOKEN", server)
		}
		l.Settings.ClientID = cmp.Or(l.Settings.CLIClientID, l.Settings.ClientID)
		l.Session, err = visitProvider(ctx, l.Flow(), *port, func(location string) {
			a.Say("Sign in at %s", location)
			if !*noBrowser {
				go browser.OpenURL(location) //nolint:errcheck // The link has been printed.
			}
		})
		if err != nil {
			return status.Error(codes.Unauthenticated, err.Error())
		}
		s := &pb.GetStatusResponse{}
		if err := (client.Client{Server: server, Token: l.Session.Token}).Get(ctx, "/v1/status", nil, s); err != nil {
			return err
		}
		if err := l.Save(server); err != nil {
			return err
		}
		a.Say("Signed in to %s as %s (%s).", server, s.Caller, s.Role)
		return nil
	}
	return cmd
}

// visitProvider has show send the person off, and waits on loopback for their return.
func visitProvider(
	ctx context.Context,
	flow signin.Flow,
	port uint16,
	show func(location string),
) (signin.Session, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return signin.Session{}, err
	}
	defer listener.Close()
	flow.RedirectURL = "http://" + listener.Addr().String() + "/callback"
	location, attempt, err := flow.Begin(ctx)
	if err != nil || !wire.ValidURL(location) {
		return signin.Session{}, cmp.Or(err, errors.New("the provider's sign-in page is not a web address"))
	}
	show(location)
	waiting, returned := context.WithCancel(ctx)
	defer returned()
	var query atomic.Pointer[url.Values]
	err = web.Serve(waiting, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("state") != attempt.State {
			http.NotFound(w, r)
			return
		}
		query.Store(&r.Form)
		fmt.Fprintln(w, "You can close this tab, and go back to the terminal.")
		returned()
	}))
	if query.Load() == nil {
		return signin.Session{}, cmp.Or(err, ctx.Err())
	}
	return flow.Finish(ctx, attempt, *query.Load())
}

// Logout returns the command `fleetlane logout`.
func Logout(a *shell.App) *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "End the sign-in, on this machine and at the provider",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			server, _, err := a.FindServer()
			path, pathErr := shell.LoginPath(server)
			if err := cmp.Or(err, pathErr); err != nil {
				return err
			}
			l, unlock, _ := shell.SavedLogin(server).Open(cmd.Context()) // One that cannot be read is removed too.
			defer unlock()                                               //nolint:errcheck // The lock ends with the process.
			if err := l.Flow().Revoke(cmd.Context(), l.Session); err != nil {
				a.Say("The refresh token was not revoked: %v", err)
			}
			return os.RemoveAll(path)
		},
	}
}
