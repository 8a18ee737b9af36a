// Package upkeep has the commands that check a control plane, and that back up, restore and move its ledgers.
package upkeep

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/backup"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Backup returns the command `fleetlane backup`.
func Backup(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the ledgers of a running control plane into a file",
		Args:  cobra.ExactArgs(1),
	}
	named := cmd.Flags().StringSlice("service", nil, "only these services' ledgers")
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		names, err := shell.Ledgers(ctx, c, *named)
		if err != nil {
			return err
		}
		file, err := renameio.NewPendingFile(
			args[0],
			renameio.WithPermissions(0o600),
			renameio.WithTempDir(filepath.Dir(args[0])),
		)
		if err != nil {
			return err
		}
		defer file.Cleanup() //nolint:errcheck // It only matters after another error.
		for _, name := range names {
			if err := backup.Write(ctx, c, name, file); err != nil {
				return err
			}
		}
		if err := file.CloseAtomicallyReplace(); err != nil {
			return err
		}
		a.Say("%s holds the ledgers of %s. It holds no record, key or certificate.", args[0], strings.Join(names, ", "))
		return nil
	})
	return cmd
}

// Restore returns the command `fleetlane restore`.
func Restore(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make new ledgers from a backup, while all services are stopped",
		Args:  cobra.ExactArgs(1),
		Long: "Make new ledgers from a backup, while all services are stopped. " +
			"FILE may be - for standard input.\nWhen they start, they end every action that was open, " +
			"and honour no earlier grant.",
	}
	named := cmd.Flags().StringSlice("service", nil, "only these services' ledgers, where each has a volume of its own")
	var database string
	shell.LedgerFlag(cmd, &database)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from := a.In
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			from = file
		}
		// Grants tell time in whole seconds, so the restore takes effect on one.
		now := time.Now().Truncate(time.Second).Add(time.Second)
		defer func() { time.Sleep(time.Until(now)) }()
		missing := slices.Clone(*named)
		if len(missing) == 0 {
			missing = slices.Clone(service.WithLedger)
		}
		err := backup.Read(from, func(name string, taken time.Time, rows ledger.Batches) error {
			if len(*named) > 0 && !slices.Contains(*named, name) {
				return nil
			}
			missing = slices.DeleteFunc(missing, func(other string) bool { return other == name })
			entries, err := load(cmd.Context(), cmp.Or(database, a.Dir), name, rows, now)
			if err == nil {
				a.Say("Restored %s as of %s. Its %d audit entries form one chain.", name, taken.Format(time.DateTime),
					entries)
			}
			return err
		})
		if err == nil && len(missing) > 0 {
			return status.Errorf(codes.NotFound, "the backup has no ledger of %s", strings.Join(missing, ", "))
		}
		return err
	}
	return cmd
}
