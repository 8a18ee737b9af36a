// Package shell is what all commands share: the global flags and streams, the way to the control plane, and printing.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/wire"
)

// DefaultDir is the directory that commands use without --dir.
const DefaultDir = ".fleetlane"

// App holds the flags and streams that commands share.
type App struct {
	Dir    string
	Server string
	Output string

	// Version is the program's.
	Version string

	In       io.Reader
	Out, Err io.Writer
}

// Home returns the control plane's directory.
func (a *App) Home() home.Dir { return home.Dir(a.Dir) }

// Usage returns the error for a command that was typed wrongly.
func Usage(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// Parent returns a command that only holds others, and refuses a word that is none of them.
func Parent(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// FindServer returns the gateway's URL, and whether that is the control plane in --dir.
func (a *App) FindServer() (server string, local bool, err error) {
	server = strings.TrimSpace(cmp.Or(a.Server, os.Getenv("FLEETLANE_SERVER")))
	endpoints, err := a.Home().Endpoints()
	if err != nil && server == "" {
		return "", false, err
	}
	own := cmp.Or(endpoints[service.Gateway], "http://"+service.DefaultAddress[service.Gateway])
	server = cmp.Or(server, own)
	if !wire.ValidURL(server) {
		return "", false, Usage("FLEETLANE_SERVER must be an http or https URL without a user name")
	}
	return server, strings.TrimRight(server, "/") == own, nil
}

// Client finds the control plane and a token for it. The local admin's goes to the local control plane only.
func (a *App) Client(ctx context.Context) (client.Client, error) {
	server, local, err := a.FindServer()
	c := client.Client{Server: server, Token: strings.TrimSpace(os.Getenv("FLEETLANE_TOKEN"))}
	if err != nil || c.Token != "" {
		return c, err
	}
	for _, login := range a.logins(server, local) {
		if c.Token, err = login.Token(ctx); err != nil || c.Token != "" {
			c.Login = login
			return c, err
		}
	}
	return c, status.Errorf(codes.Unauthenticated,
		"there is no token for %s. "+
			"For a local control plane, run `fleetlane up` or name its directory with --dir; "+
			"for another, run `fleetlane login` or set FLEETLANE_TOKEN",
		server)
}

// logins returns where a token may come from, in the order in which they are tried.
func (a *App) logins(server string, local bool) []client.Login {
	if path := os.Getenv("FLEETLANE_TOKEN_FILE"); path != "" {
		return []client.Login{tokenFile(path)}
	}
	logins := []client.Login{SavedLogin(server)}
	if local {
		logins = append(logins, adminToken(a.Home().AdminToken()))
	}
	if job := fromGitHubActions(); job != nil {
		logins = append(logins, job)
	}
	return logins
}

// adminToken is the file that has the token of a directory's first admin.
type adminToken string

// Token implements [client.Login]. It returns "" if there is no such file.
func (path adminToken) Token(context.Context) (string, error) {
	token, err := text.ReadValue(string(path))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return token, err
}

// Calling adapts a function that calls the control plane to cobra.
func (a *App) Calling(
	run func(ctx context.Context, c client.Client, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.Client(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

// NeedsInit adds the remedy to an error that comes from a directory that was never prepared.
func NeedsInit(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; run `fleetlane init` first, or name the control plane's directory with --dir", err)
	}
	return err
}
