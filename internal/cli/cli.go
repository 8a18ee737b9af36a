// Package cli is the fleetlane command line. Each group of commands is a package below it, around the core in shell.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/cli/actions"
	"github.com/fleetlane/fleetlane/internal/cli/bundles"
	"github.com/fleetlane/fleetlane/internal/cli/installs"
	"github.com/fleetlane/fleetlane/internal/cli/journals"
	"github.com/fleetlane/fleetlane/internal/cli/people"
	"github.com/fleetlane/fleetlane/internal/cli/releases"
	"github.com/fleetlane/fleetlane/internal/cli/serve"
	"github.com/fleetlane/fleetlane/internal/cli/setup"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/cli/upkeep"
	"github.com/fleetlane/fleetlane/internal/cli/versions"
	"github.com/fleetlane/fleetlane/internal/text"
)

// The exit codes, which the root command's help lists.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitDenied      = 3
	exitNotFound    = 4
	exitRefused     = 5
	exitUnreachable = 6
)

var exitCodes = map[codes.Code]int{
	codes.InvalidArgument:    exitUsage,
	codes.Unauthenticated:    exitDenied,
	codes.PermissionDenied:   exitDenied,
	codes.NotFound:           exitNotFound,
	codes.FailedPrecondition: exitRefused,
	codes.ResourceExhausted:  exitRefused,
	codes.Unavailable:        exitUnreachable,
}

// Run runs the command in args, and returns its exit code.
func Run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	a := &shell.App{Version: version(), In: in, Out: out, Err: errOut}
	root, parsed := root(a), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if a.Output != "table" && a.Output != "json" && (a.Output != "csv" || cmd.Name() != "report") {
			return fmt.Errorf("--output %q is not table or json", a.Output)
		}
		err := cmd.ValidateRequiredFlags()
		parsed = err == nil
		return err
	}
	root.SetArgs(args)
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(errOut)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	for line := range strings.Lines(status.Convert(err).Message()) {
		fmt.Fprintln(errOut, "fleetlane:", text.Line(strings.TrimSuffix(line, "\n")))
	}
	if !parsed {
		fmt.Fprintf(errOut, "Usage: %s\nSee `%s --help`.\n", cmd.UseLine(), cmd.CommandPath())
		return exitUsage
	}
	return cmp.Or(exitCodes[status.Code(err)], exitFailure)
}

func root(a *shell.App) *cobra.Command {
	root := &cobra.Command{
		Use:   "fleetlane",
		Short: "Plan, approve, make and record changes to a fleet of installs",
		Long: `Fleetlane plans, approves, makes and records changes to a fleet of installs.

Client commands use FLEETLANE_SERVER, and FLEETLANE_TOKEN, FLEETLANE_TOKEN_FILE,
a login or a GitHub Actions job's own token. Without them, they call the control
plane that runs in --dir, as its first admin.

Exit codes: 1 failure, 2 bad usage or input, 3 not allowed, 4 not found,
5 refused or did not finish, 6 control plane unreachable.`,
		Version:       a.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "deployment" { // It is the released name.
			name = "install"
		}
		return pflag.NormalizedName(name)
	})
	flags := root.PersistentFlags()
	flags.StringVar(&a.Dir, "dir", cmp.Or(os.Getenv("FLEETLANE_DIR"), shell.DefaultDir),
		"the directory of records, keys and data ($FLEETLANE_DIR)")
	flags.StringVar(&a.Server, "server", "", "the gateway's URL ($FLEETLANE_SERVER)")
	flags.StringVarP(&a.Output, "output", "o", "table", "table or json")
	_ = root.RegisterFlagCompletionFunc(
		"output",
		cobra.FixedCompletions([]string{"table", "json"}, cobra.ShellCompDirectiveNoFileComp),
	)

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group(
		"Look:",
		installs.List(a),
		actions.List(a),
		actions.Watch(a),
		actions.Consents(a),
		installs.Deliveries(a),
		installs.Refusals(a),
		installs.Status(a),
		installs.Tags(a),
		journals.Command(a),
	)
	group(
		"Ask and decide:",
		people.Login(a),
		people.Logout(a),
		actions.Roll(a),
		actions.Apply(a),
		actions.Restart(a),
		actions.Rollback(a),
		actions.RunInside(a),
		actions.Install(a),
		actions.Retire(a),
		actions.Approve(a),
		actions.Reject(a),
		actions.Cancel(a),
		releases.Command(a),
		versions.Command(a),
		versions.Check(a),
		bundles.Command(a),
		actions.Override(a),
		releases.Reviews(a),
		releases.Blocks(a),
	)
	group(
		"Set up and run:",
		serve.Up(a),
		setup.Init(a),
		serve.Command(a),
		setup.Import(a),
		setup.Validate(a),
		setup.Schema(a),
		people.Token(a),
		setup.Operator(a),
		setup.Cert(a),
		setup.Key(a),
		serve.Render(a),
		serve.Agent(a),
	)
	group("Operate:", upkeep.Doctor(a), upkeep.Backup(a), upkeep.Restore(a), upkeep.Ledger(a))
	root.AddCommand(serve.DemoParts(a))
	return root
}

// stamp is set by the linker in `make dist`.
var stamp string

func version() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
