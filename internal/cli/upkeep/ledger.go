package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/ledger/postgres"
)

// exclusive opens a stopped service's store, in a database or in a control plane's directory.
func exclusive(ctx context.Context, location, name string) (ledger.Store, error) {
	if !postgres.IsURL(location) {
		return ledger.OpenFile(home.Dir(location).Ledger(name))
	}
	db, err := postgres.Connect(ctx, location, name)
	if err != nil {
		return nil, err
	}
	if alone, _, err := db.Lead(ctx, ""); !alone {
		return nil, errors.Join(cmp.Or(err, fmt.Errorf("%s is in use; stop all replicas first", db)), db.Close())
	}
	return db, nil
}

// load makes a service's new ledger at location.
func load(
	ctx context.Context,
	location, name string,
	rows ledger.Batches,
	restored time.Time,
) (entries uint64, err error) {
	store, err := exclusive(ctx, location, name)
	if err != nil {
		return 0, err
	}
	entries, err = ledger.Load(store, name, rows, restored)
	return entries, errors.Join(err, store.Close())
}

// Ledger returns the command `fleetlane ledger`.
func Ledger(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy",
		Short: "Copy the ledgers of stopped services to the other back end, with all that is open",
		Args:  cobra.NoArgs,
	}
	from := cmd.Flags().String("from", "", "a postgres:// URL, or a control plane's directory (default --dir)")
	to := cmd.Flags().String("to", "", "likewise; it must have no ledgers yet")
	names := cmd.Flags().StringSlice("service", service.WithLedger, "whose ledgers")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		source := cmp.Or(*from, a.Dir)
		target := cmp.Or(*to, a.Dir)
		if source == target || strings.Contains(target, "://") && !postgres.IsURL(target) {
			return shell.Usage("name another place with --to or --from: a postgres:// URL, or a directory")
		}
		// All are held first, so that the copies are of one instant.
		var stores []ledger.Store
		for _, name := range *names {
			_, err := os.Stat(home.Dir(source).Ledger(name))
			missing := err != nil && !postgres.IsURL(source)
			if service.Kind(name) == "" || missing {
				return status.Errorf(codes.NotFound, "there is no ledger of %q to copy; check --from and --service",
					name)
			}
			store, err := exclusive(cmd.Context(), source, name)
			if err != nil {
				return err
			}
			defer store.Close()
			stores = append(stores, store)
		}
		for i, name := range *names {
			entries, err := load(cmd.Context(), target, name, ledger.Dump(stores[i]), time.Time{})
			if err != nil {
				return err
			}
			a.Say("Copied %s. Its %d audit entries form one chain.", name, entries)
		}
		a.Say("Never start the services on the old ledgers again: what is open there could run twice.")
		return nil
	}
	return shell.Parent("ledger", "Move between bbolt and PostgreSQL", cmd)
}
