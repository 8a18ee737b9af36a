package demo

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/products"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// shops is how many installs follow the product's versions. They run no agent: a channel finds their releases.
const shops = 6

// shopVersion is one version of the product, by the tags of its images.
type shopVersion struct {
	tag, web, worker, upgradeFrom, notes string
	// runBy selects the shops that begin on it.
	runBy string
}

var shopVersions = []shopVersion{
	{tag: "1.8.0", web: "3.8.0", worker: "0.6.0", runBy: "@id in (shop-1,shop-2,shop-3)"},
	{
		tag:    "2.0.0",
		web:    "4.0.0",
		worker: "0.7.0",
		runBy:  "@id in (shop-4,shop-5,shop-6)",
		notes:  "Moves invoices to new tables",
	},
	{tag: "3.0.0", web: "5.0.0", worker: "0.7.0", upgradeFrom: "2.0.0", notes: "Faster invoices"},
}

func (s *stage) shopRepository() string { return strings.TrimSuffix(s.repository, "portal") + "shop" }

// prepareShops writes their command, and returns their records.
func (s *stage) prepareShops() (records string, err error) {
	for i := range shops {
		records += fmt.Sprintf("---\n{id: shop-%d, product: %q, silentAfter: 0s, executor: {command: {name: ship}}}\n",
			i+1, s.shopRepository())
	}
	records += fmt.Sprintf(`---
{id: birch, product: %q, silentAfter: 0s, labels: {customer: birch}, consent: {required: true},
  executor: {command: {name: ship, lifecycle: true}}}
`, s.shopRepository())
	const command = "#!/bin/sh\necho \"$FLEETLANE_DEPLOYMENT would now run $FLEETLANE_IMAGES\"\n"
	path := s.dir.Path("commands", "ship")
	return records, os.WriteFile(path, []byte(command), 0o700) //nolint:gosec // It is a program.
}

// playShops pushes the versions, and says how to approve the release that a channel opens for the last.
func (s *stage) playShops(ctx context.Context, api client.Client) (err error) {
	asker := api
	if asker.Token, err = access.CreateToken(s.dir.Access(), "installer", access.Requester, 0); err != nil {
		return err
	}
	for _, v := range shopVersions {
		if err := s.pushVersion(ctx, v); err != nil {
			return err
		}
		if v.runBy == "" {
			continue
		}
		if err := s.install(ctx, asker, api, kind.Roll, v.tag, v.runBy); err != nil {
			return err
		}
	}
	customerToken, err := s.welcomeCustomer(ctx, asker, api)
	if err != nil {
		return err
	}
	channel := fmt.Sprintf(`channels:
  - {name: shop, image: %q, every: 1s, waves: ["10%% soak:2s", "* parallelism:2"]}
`, s.shopRepository())
	if err := os.WriteFile(s.dir.Channels(), []byte(channel), 0o600); err != nil {
		return err
	}
	r, err := awaitLatestRelease(ctx, api, release.Awaiting)
	if err != nil {
		return err
	}
	s.say(
		"\n%d installs run the versions 1.8.0 and 2.0.0 of %s. Pushing 3.0.0, which requires 2.0.0, has opened",
		shops+1,
		s.shopRepository(),
	)
	s.say(
		"a release in two waves. In another terminal, approve it. Those on 1.8.0 stop at 2.0.0, and get a second leg:\n",
	)
	s.say("  %s release approve %s --wait --digest %s", s.command, r.Id, r.PlanDigest)
	s.say("  %s installs -l @version=2.0.0\n", s.command)
	s.say(
		"The customer birch is then asked. Answer for them at %s/customer, with the token\n%s\n",
		api.Server,
		customerToken,
	)
	return nil
}

// welcomeCustomer creates the install of a customer who has a say, and returns their token.
func (s *stage) welcomeCustomer(ctx context.Context, asker, approver client.Client) (token string, err error) {
	rules, err := os.ReadFile(s.dir.Access())
	if err != nil {
		return "", err
	}
	const entry = "vendor: {name: Acme Shop}\ncustomers:\n  - {name: birch, labels: {customer: birch}}\n"
	if err := renameio.WriteFile(s.dir.Access(), append(rules, entry...), 0o600); err != nil {
		return "", err
	}
	customer := approver
	if customer.Token, err = access.CreateCustomerToken(s.dir.Access(), "it", "birch", 0); err != nil {
		return "", err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.install(ctx, asker, approver, kind.Install, "2.0.0", "@id=birch") })
	group.Go(func() error { return consentOnce(ctx, approver, customer) })
	return customer.Token, group.Wait()
}

// consentOnce answers for birch, as soon as they are asked.
func consentOnce(ctx context.Context, vendor, customer client.Client) error {
	list := &pb.ListActionsResponse{}
	err := poll(ctx, func() bool {
		return vendor.Get(ctx, "/v1/actions", url.Values{"deployment": {"birch"}}, list) == nil &&
			len(list.Actions) > 0 && list.Actions[0].Condition == pb.Condition_CONDITION_CONSENT
	})
	if err != nil {
		return err
	}
	path := client.Path("/v1/customer/changes", list.Actions[0].Id) + ":consent"
	return customer.Post(ctx, path, &pb.ConsentToChangeRequest{}, &pb.ConsentToChangeResponse{})
}

// pushVersion pushes a version, after those of its images that are new.
func (s *stage) pushVersion(ctx context.Context, v shopVersion) error {
	draft := product.Version{Tag: v.tag, UpgradeFrom: v.upgradeFrom, Notes: v.notes, Images: map[string]image.Ref{
		"web":    {Repository: s.shopRepository() + "/web", Tag: v.web},
		"worker": {Repository: s.shopRepository() + "/worker", Tag: v.worker},
	}}
	anyone := registry.Access{Anonymous: true}
	for _, ref := range draft.Images {
		_, err := anyone.Digest(ctx, ref)
		if errors.Is(err, registry.ErrNotFound) {
			err = publish(ctx, ref.Repository, ref.Tag)
		}
		if err != nil {
			return err
		}
	}
	_, _, err := products.Push(ctx, anyone, s.shopRepository(), draft)
	return err
}

// install rolls the shops that begin on a version. A command cannot see what runs, so only that tells.
func (s *stage) install(ctx context.Context, asker, approver client.Client, k kind.Kind, tag, selection string) error {
	request := &pb.CreateReleaseRequest{
		Image:    s.shopRepository(),
		Kind:     k.Word(),
		ImageTag: tag,
		Reason:   "the shops' first version",
		Waves:    []*pb.Wave{{Conditions: []string{selection}}},
	}
	if err := asker.Post(ctx, "/v1/releases", request, &pb.CreateReleaseResponse{}); err != nil {
		return err
	}
	r, err := awaitLatestRelease(ctx, approver, release.Awaiting)
	if err != nil {
		return err
	}
	vote := &pb.ApproveReleaseRequest{PlanDigest: r.PlanDigest}
	if err := approver.Post(
		ctx,
		client.Path("/v1/releases", r.Id)+":approve",
		vote,
		&pb.ApproveReleaseResponse{},
	); err != nil {
		return err
	}
	_, err = awaitLatestRelease(ctx, approver, release.Done)
	return err
}

func awaitLatestRelease(ctx context.Context, api client.Client, state pb.ReleaseState) (*pb.Release, error) {
	list := &pb.ListReleasesResponse{}
	err := poll(ctx, func() bool {
		return api.Get(ctx, "/v1/releases", nil, list) == nil && len(list.Releases) > 0 &&
			list.Releases[0].State == state
	})
	if err != nil {
		return nil, err
	}
	return list.Releases[0], nil
}
