package bundles

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/oci/archive"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/products"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/wire"
)

// A maker writes one bundle. It reads the registry with the credentials of whoever runs it.
type maker struct {
	app                *shell.App
	access             registry.Access
	operator, platform string
	thin               bool
	validFor           shell.Days
}

func create(a *shell.App) *cobra.Command {
	m := &maker{app: a, validFor: shell.Days(bundle.DefaultLife)}
	cmd := &cobra.Command{
		Use:   "create ACTION-OR-RELEASE FILE",
		Short: "Write an approved change, with its artifacts, for a site with no network",
		Args:  cobra.ExactArgs(2),
	}
	cmd.Flags().StringVar(
		&m.operator,
		"operator",
		"",
		"whose members of a release to take, if it has several such sites",
	)
	cmd.Flags().StringVar(&m.platform, "platform", "", "carry only this one, as in linux/amd64")
	cmd.Flags().BoolVar(&m.thin, "thin", false, "leave out the layers of the version that the last receipt names")
	cmd.Flags().Var(&m.validFor, "expires", "how long the site can apply it")
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		m.access = registry.Access{PlainHTTP: a.Home().Connections().PlainHTTP}
		chosen, err := m.choose(ctx, c, args[0])
		if err != nil {
			return err
		}
		return m.write(ctx, c, chosen, args[1])
	})
	return cmd
}

// choose returns the action with an id, or those members of that release which are one site's.
func (m *maker) choose(ctx context.Context, c client.Client, id string) ([]*pb.Action, error) {
	ids := []string{id}
	found := &pb.GetReleaseResponse{}
	if err := c.Get(ctx, client.Path("/v1/releases", id), nil, found); err == nil {
		ids = nil
		for _, member := range release.Members(found.Release) {
			if member.Offline && action.Open(member.State) {
				ids = append(ids, member.ActionId)
			}
		}
	} else if status.Code(err) != codes.NotFound {
		return nil, err
	}
	byOperator := map[string][]*pb.Action{}
	for _, id := range ids {
		got := &pb.GetActionResponse{}
		if err := c.Get(ctx, client.Path("/v1/actions", id), nil, got); err != nil {
			return nil, err
		}
		operator, _, _ := strings.Cut(got.Action.Plan.GetOperator(), " ")
		if got.Action.Offline && (m.operator == "" || m.operator == operator) {
			byOperator[operator] = append(byOperator[operator], got.Action)
		}
	}
	operators := slices.Sorted(maps.Keys(byOperator))
	switch len(operators) {
	case 0:
		return nil, status.Errorf(codes.FailedPrecondition, "%s has nothing open for such a site", id)
	case 1:
		m.operator = operators[0]
		return byOperator[m.operator], nil
	}
	return nil, shell.Usage("a bundle is for one site; pass --operator with one of %s", strings.Join(operators, ", "))
}

// gather reads the manifests of all that the actions need.
func (m *maker) gather(ctx context.Context, chosen []*pb.Action) (*archive.Cargo, error) {
	choice := archive.Choice{Platform: m.platform}
	for _, a := range chosen {
		choice.Artifacts = append(choice.Artifacts, bundle.Artifacts(a.Plan)...)
		change := a.Plan.Product
		if !m.thin || change.GetFromTag() == "" {
			continue
		}
		from := image.Ref{
			Repository: image.Parse(a.Plan.Image).Repository,
			Tag:        change.FromTag,
			Digest:     change.FromDigest,
		}
		running, err := products.Fetch(ctx, m.access, from)
		if err != nil {
			return nil, err
		}
		choice.Present = append(choice.Present, running.Artifacts()...)
	}
	return archive.Gather(ctx, m.access, choice)
}

// write hands nothing over before it knows that the file can be begun, and that all artifacts exist.
func (m *maker) write(ctx context.Context, c client.Client, chosen []*pb.Action, path string) error {
	file, err := renameio.NewPendingFile(
		path,
		renameio.WithPermissions(0o600),
		renameio.WithTempDir(filepath.Dir(path)),
	)
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // After a success there is nothing to remove.
	cargo, err := m.gather(ctx, chosen)
	if err != nil {
		return err
	}
	request := &pb.CreateBundleRequest{
		ContentsDigest: cargo.Digest(),
		ValidFor:       durationpb.New(time.Duration(m.validFor)),
	}
	for _, a := range chosen {
		request.ActionIds = append(request.ActionIds, a.Id)
	}
	response := &pb.CreateBundleResponse{}
	if err := c.Post(ctx, "/v1/bundles", request, response); err != nil {
		return err
	}
	note, err := protojson.MarshalOptions{Multiline: true}.Marshal(response.Bundle)
	if err != nil {
		return err
	}
	err = withProgress(m.app, "Writing", cargo.Size(), func(progress io.Writer) error {
		return cargo.Write(ctx, file, note, progress)
	})
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("%w; the change counts as handed over, and the same command writes its bundle again", err)
	}
	for _, a := range chosen {
		m.app.Say("%s", action.Title(a))
	}
	expiry := response.Bundle.Orders[0].Grant.ExpireTime
	m.app.Say("Wrote %s for %s, which can apply it until %s.", path, m.operator, wire.Stamp(expiry.AsTime()))
	return nil
}
