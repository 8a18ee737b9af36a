package shell

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/store/ledger/postgres"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Prompt asks on a terminal. Elsewhere it names the flag to use instead.
func (a *App) Prompt(ctx context.Context, question, flag string) (string, error) {
	if file, ok := a.In.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return "", Usage("there is no terminal to ask on; pass %s", flag)
	}
	fmt.Fprint(a.Err, text.Line(question))
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.In).ReadString('\n') // The end of input is an empty answer.
		answer <- strings.TrimSpace(line)
	}()
	select {
	case line := <-answer:
		return line, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// Confirm asks for a yes as [App.Prompt] does. Any other answer is a refusal with the given message.
func (a *App) Confirm(ctx context.Context, question, flag, refusal string) error {
	answer, err := a.Prompt(ctx, question+" [y/N] ", flag)
	if err == nil && !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
		return status.Error(codes.FailedPrecondition, refusal)
	}
	return err
}

// SecretStore returns the keys in a Kubernetes Secret, whose name may begin with its namespace and a slash.
func SecretStore(name string) (keyring.Store, error) {
	namespace, rest, qualified := strings.Cut(name, "/")
	if !qualified {
		namespace, rest = "", name
	}
	n, err := new(kube.Clusters).Namespace("", namespace)
	if err != nil {
		return nil, err
	}
	return n.Secret(rest), nil
}

// LedgerFlag adds --ledger. Its default stays out of the help, since it may hold a password.
func LedgerFlag(cmd *cobra.Command, url *string) {
	cmd.Flags().StringVar(url, "ledger", "",
		"a postgres:// URL, instead of bbolt files in DIR/data ($FLEETLANE_LEDGER)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		*url = strings.TrimSpace(cmp.Or(*url, os.Getenv("FLEETLANE_LEDGER")))
		if *url != "" && !postgres.IsURL(*url) {
			return Usage("--ledger must be a URL that starts with postgres://")
		}
		return nil
	}
}

// Days is a flag for a duration that may also be written as 30d.
type Days time.Duration

func (d *Days) String() string { return model.Duration(*d).String() }

// Type implements [pflag.Value].
func (d *Days) Type() string { return "duration" }

// Set implements [pflag.Value].
func (d *Days) Set(text string) error { return (*model.Duration)(d).Set(text) }

// ParseRole reads a role's name from the command line.
func ParseRole(name string) (role access.Role, err error) {
	if err := role.UnmarshalText([]byte(name)); err != nil {
		return 0, Usage("%v", err)
	}
	return role, nil
}
