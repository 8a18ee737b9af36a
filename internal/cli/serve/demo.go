package serve

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/cli/demo"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/text"
)

// DemoParts are the processes that `up --demo` starts.
func DemoParts(a *shell.App) *cobra.Command {
	cmd := shell.Parent("demo", "Parts of the demo",
		&cobra.Command{
			Use:  "instance ID",
			Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				return demo.Instance(cmd.Context(), a.Home(), args[0])
			},
		},
		&cobra.Command{
			Use: "replace", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return demo.Replace(cmd.Context(), a.Home(), a.Out) },
		},
	)
	cmd.Hidden = true
	return cmd
}

// invocation returns how to call this program again, on the same directory.
func invocation(a *shell.App) string {
	command := text.Word(os.Args[0])
	if strings.Contains(command, "go-build") {
		command = "go run ./cmd/fleetlane"
	}
	if a.Dir != shell.DefaultDir {
		command += " --dir " + text.Word(a.Dir)
	}
	return command
}
