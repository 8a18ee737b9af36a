// Package versions has the commands for product versions, which need only the registry, and for the checks of a version.
package versions

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/oci/products"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/text"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

const timeout = 5 * time.Minute

// Command returns the command `fleetlane version`.
func Command(a *shell.App) *cobra.Command {
	cmd := shell.Parent(
		"version",
		"Push and read product versions; --version shows this program's",
		push(a),
		show(a),
		list(a),
	)
	cmd.Aliases = []string{"versions"}
	return cmd
}

// onRegistry returns what runs a command with the means to reach registries.
func onRegistry(
	a *shell.App,
	run func(ctx context.Context, access registry.Access, reference string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		err := run(ctx, registry.Access{PlainHTTP: a.Home().Connections().PlainHTTP}, args[0])
		if _, replaces := errors.AsType[*products.ReplaceError](err); replaces {
			return status.Error(codes.FailedPrecondition, err.Error())
		}
		if errors.Is(err, registry.ErrNotFound) {
			return status.Error(codes.NotFound, err.Error())
		}
		return err
	}
}

func parseTagged(reference string) (image.Ref, error) {
	ref := image.Parse(reference)
	if !image.ValidRepository(ref.Repository) || !tags.Valid(ref.Tag) || !ref.Valid() {
		return ref, shell.Usage("%q must be a lower-case REPOSITORY:TAG, with no scheme", reference)
	}
	return ref, nil
}

func push(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push REPOSITORY:TAG -f FILE",
		Short: "Resolve a chart and images to their digests, and push them as one version",
		Args:  cobra.ExactArgs(1),
	}
	path := cmd.Flags().StringP("file", "f", "version.yaml", "the version's chart, images, values and notes")
	cmd.RunE = onRegistry(a, func(ctx context.Context, access registry.Access, reference string) error {
		ref, err := parseTagged(reference)
		if err != nil {
			return err
		}
		if ref.Digest != "" {
			return shell.Usage("name a tag without a digest, which follows from the content")
		}
		draft, err := readDraft(*path, ref.Tag)
		if err != nil {
			return shell.Usage("%v", err)
		}
		v, isNew, err := products.Push(ctx, access, ref.Repository, draft)
		if err != nil {
			return err
		}
		ref.Digest = v.Digest
		if isNew {
			a.Say("Pushed %s", ref)
		} else {
			a.Say("The registry already has %s", ref)
		}
		warnOfMissingStop(ctx, a, access, ref.Repository, v)
		return a.Show(v.Proto(), func() {})
	})
	return cmd
}

func warnOfMissingStop(
	ctx context.Context,
	a *shell.App,
	access registry.Access,
	repository string,
	v product.Version,
) {
	if v.UpgradeFrom == "" {
		return
	}
	stop := image.Ref{Repository: repository, Tag: v.UpgradeFrom}
	if _, err := access.Digest(ctx, stop); errors.Is(err, registry.ErrNotFound) {
		a.Say(
			"Warning: the required stop %s does not exist, so no older install can reach %s until it does.",
			stop,
			v.Tag,
		)
	}
}

func show(a *shell.App) *cobra.Command {
	return &cobra.Command{
		Use:   "show REPOSITORY:TAG",
		Short: "Show a version's artifacts and notes",
		Args:  cobra.ExactArgs(1),
		RunE: onRegistry(a, func(ctx context.Context, access registry.Access, reference string) error {
			ref, err := parseTagged(reference)
			if err != nil {
				return err
			}
			v, err := products.Fetch(ctx, access, ref)
			if err != nil {
				return err
			}
			return a.Show(v.Proto(), func() { printVersion(a, v) })
		}),
	}
}

func printVersion(a *shell.App, v product.Version) {
	details := []string{"Version", v.Tag, "Digest", v.Digest, "Chart", v.Chart.String()}
	for _, name := range v.Names() {
		details = append(details, "Image "+name, v.Images[name].String())
	}
	for _, at := range slices.Sorted(maps.Keys(v.Set)) {
		details = append(details, "Value "+at, strconv.Quote(v.Set[at]))
	}
	a.Details(append(details, "Upgrade from", v.UpgradeFrom, "Irreversible", yes(v.Irreversible))...)
	if v.Notes != "" {
		a.PrintVersionNotes([]*pb.VersionNotes{{Tag: v.Tag, Text: v.Notes}})
	}
}

func yes(is bool) string {
	if is {
		return "yes"
	}
	return ""
}

func list(a *shell.App) *cobra.Command {
	return &cobra.Command{
		Use:   "list REPOSITORY",
		Short: "List a product's versions, oldest first",
		Args:  cobra.ExactArgs(1),
		RunE: onRegistry(a, func(ctx context.Context, access registry.Access, repository string) error {
			if !image.ValidRepository(repository) {
				return shell.Usage("%q must be a lower-case repository, with no scheme, tag or digest", repository)
			}
			catalog, err := (&products.Catalogs{Access: access}).Since(ctx, repository, time.Now())
			if err != nil {
				return err
			}
			for _, tag := range slices.Sorted(maps.Keys(catalog.Unreadable)) {
				a.Say("Warning: %s cannot be read: %s", tag, catalog.Unreadable[tag])
			}
			all := &pb.ProductVersions{}
			for _, v := range catalog.Candidates(tags.Semver) {
				all.Versions = append(all.Versions, v.Proto())
			}
			return a.Show(all, func() {
				shell.Table(a, "VERSION,CHART,UPGRADE FROM,IRREVERSIBLE,NOTES", all.Versions, row)
			})
		}),
	}
}

func row(v *pb.ProductVersion) []string {
	headline, _, _ := strings.Cut(v.Notes, "\n")
	return []string{v.Tag, image.Parse(v.Chart).Tag, v.UpgradeFrom, yes(v.Irreversible), text.Clip(headline, 60)}
}
