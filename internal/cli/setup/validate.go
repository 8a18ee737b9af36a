package setup

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/config/hooks"
	"github.com/fleetlane/fleetlane/internal/config/limits"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Validate returns the command `fleetlane validate`.
func Validate(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [DIRECTORY]",
		Short: "Check a directory of records, or a whole --dir, without a network",
		Args:  cobra.MaximumNArgs(1),
	}
	against := cmd.Flags().String(
		"against",
		"",
		"also show which installs differ from those of this directory, and how",
	)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir := home.Dir(cmp.Or(append(args, a.Dir)...))
		records, err := validate(dir)
		if err != nil {
			return err
		}
		var edit *fleet.Edit
		if *against != "" {
			before, err := fleet.Load(recordsIn(home.Dir(*against)))
			if err != nil {
				return fmt.Errorf("the directory that --against names is not valid itself:\n%w", err)
			}
			edit = new(fleet.Compare(before, records))
		}
		if a.WantsJSON() {
			return printValidJSON(a, records, edit)
		}
		for _, folder := range records.Unread {
			a.Say("The subfolder %s is not read; records count only directly in %s.", folder, recordsIn(dir))
		}
		if ids := records.WithoutExecutor(); len(ids) > 0 {
			a.Say("These have no executor, so they cannot be rolled: %s.", text.List(ids, 300))
		}
		if edit != nil {
			printEdit(a, *edit)
		}
		a.Say("Valid: %d records, %s", len(records.Records), records.Hash())
		return nil
	}
	return cmd
}

// recordsIn takes a directory without fleet/ for one of records.
func recordsIn(dir home.Dir) string {
	if _, err := os.Stat(dir.Fleet()); err != nil {
		return string(dir)
	}
	return dir.Fleet()
}

func validate(dir home.Dir) (*fleet.Fleet, error) {
	var problems []error
	if recordsIn(dir) == dir.Fleet() {
		_, badHooks := hooks.Load(dir.Hooks())
		_, badTargets := notify.Load(dir.Notifications())
		if _, badAccess := access.Load(dir.Access()); !errors.Is(badAccess, fs.ErrNotExist) {
			problems = append(problems, badAccess)
		}
		_, badChannels := channels.Load(dir.Channels())
		_, badLimits := limits.Load(dir.Limits())
		_, badConnections := dir.Connections().Load()
		_, badPins := fleet.LoadPinTarget(dir.Pins())
		problems = append(problems, badHooks, badTargets, badChannels, badLimits, badConnections, badPins)
	}
	records, err := fleet.Load(recordsIn(dir))
	if err := errors.Join(append(problems, err)...); err != nil {
		return nil, err
	}
	for _, record := range records.Records {
		if err := records.CheckOwnValue(record); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func printValidJSON(a *shell.App, records *fleet.Fleet, edit *fleet.Edit) error {
	var more string
	if edit != nil {
		encoded, _ := json.Marshal(edit) // It is only text.
		more = `, "against": ` + string(encoded)
	}
	_, err := fmt.Fprintf(
		a.Out,
		"{\"deployments\": %d, \"fleetHash\": %q%s}\n",
		len(records.Records),
		records.Hash(),
		more,
	)
	return err
}

func printEdit(a *shell.App, edit fleet.Edit) {
	const longestList = 2000
	for _, alike := range edit.Changed {
		a.Say("Changed, in %s: %s", text.Count(len(alike.Installs), "install"), text.List(alike.Installs, longestList))
		for _, c := range alike.Changes {
			a.Say("  %s: %s -> %s", c.Path, cmp.Or(c.From, "(none)"), cmp.Or(c.To, "(none)"))
		}
	}
	if len(edit.Added) > 0 {
		a.Say("Added: %s", text.List(edit.Added, longestList))
	}
	if len(edit.Removed) > 0 {
		a.Say("Removed: %s", text.List(edit.Removed, longestList))
		a.Say("Warning: an install keeps running when its record goes. Retire it first, with `fleetlane retire`.")
	}
	if edit.Freezes {
		a.Say("The freezes change.")
	}
	if len(edit.Changed)+len(edit.Added)+len(edit.Removed) == 0 {
		a.Say("No install changes.")
	}
}
