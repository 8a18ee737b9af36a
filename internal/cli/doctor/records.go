package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/cli/importer"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/github"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

func recordChecks(cfg Config, records *fleet.Fleet, keys keyring.Keys) (checks []check) {
	dir := cfg.Dir
	holders := map[keyring.Secret][]string{keys[keyring.Fleet]: {"the fleet secret"}}
	for _, r := range records.Records {
		for _, name := range r.Keys() {
			holders[keys[name]] = append(holders[keys[name]], r.ID)
		}
	}
	clusters := new(kube.Clusters)
	app := github.New(dir.GitHub())
	registries := registry.Access{PlainHTTP: dir.Connections().PlainHTTP}
	seen := map[image.Ref]bool{}
	absentIDs := sets.New(cfg.Absent...)
	for _, r := range records.Records {
		add := func(name string, applies bool, run func(context.Context) error) {
			if applies {
				checks = append(checks, check{name, r.ID, run})
			}
		}
		pinned := image.Ref{Repository: r.Image, Tag: r.PinnedImageTag}
		e := r.Executor
		add("keys", len(r.Keys()) > 0, func(context.Context) error { return ownKeys(r, keys, holders) })
		if absentIDs.Has(r.ID) {
			continue
		}
		add(
			"lane",
			r.ControlLaneKeySecret != "" && r.URL != "",
			func(ctx context.Context) error { return reachable(ctx, r, keys) },
		)
		if slices.ContainsFunc(cfg.Remotes, func(o *pb.RemoteOperator) bool { return o.Name == e.Operator }) {
			continue
		}
		add(
			"registry",
			r.PinDigest && r.Image != "" && !seen[pinned],
			func(ctx context.Context) error { return readable(ctx, registries, pinned) },
		)
		add(
			"self-patching",
			e.Kubernetes != nil,
			func(ctx context.Context) error { return powerless(ctx, clusters, e.Kubernetes) },
		)
		add(
			"plan",
			e.Abilities().Observe || e.Abilities().Deferred,
			func(ctx context.Context) error { return cfg.Plan(ctx, r) },
		)
		add("signed commits", e.Git != nil && e.Git.Observe != nil, func(ctx context.Context) error {
			return signsIfDemanded(ctx, clusters, e.Git, dir.Git())
		})
		add("command", e.Command != nil, func(context.Context) error {
			if _, err := exec.LookPath(filepath.Join(dir.Commands(), e.Command.Name)); err != nil {
				return fmt.Errorf("%w; put an executable file there", err)
			}
			return nil
		})
		add("workflow", e.GitHub != nil, func(ctx context.Context) error {
			return github.Workflow{App: app, Repository: e.GitHub.Repository, File: e.GitHub.Workflow}.Check(ctx)
		})
		seen[pinned] = seen[pinned] || r.PinDigest
	}
	return checks
}

func ownKeys(r *fleet.Record, keys keyring.Keys, holders map[keyring.Secret][]string) error {
	for _, name := range r.Keys() {
		if err := present(keys, name); err != nil {
			return err
		}
		if shared := holders[keys[name]]; len(shared) > 1 {
			return fmt.Errorf(
				"one value is held by %s; give each record a key of its own, or `fleetlane key rotate %s`",
				strings.Join(shared, " and "),
				name,
			)
		}
	}
	return nil
}

func readable(ctx context.Context, registries registry.Access, ref image.Ref) (err error) {
	if ref.Tag == "" {
		_, err = registries.Tags(ctx, ref.Repository)
	} else {
		_, err = registries.Digest(ctx, ref)
	}
	if err != nil {
		return fmt.Errorf("%w; check the record's image and pin, and `docker login`", err)
	}
	return nil
}

// reachable sends a signed request that has expired. Only an armed lane with
// the same key gets as far as saying so, and it stores nothing.
func reachable(ctx context.Context, r *fleet.Record, keys keyring.Keys) error {
	name, err := r.LaneKey()
	if err := cmp.Or(err, present(keys, name)); err != nil {
		return err
	}
	endpoint, valid := wire.LaneEndpoint(r.URL)
	if !valid {
		return errors.New("the record has no url; say where its lane listens")
	}
	issued := time.Now().UTC().Add(-24 * time.Hour).Truncate(time.Second)
	probe := wire.Request{
		ID:          strings.Repeat("0", 32),
		Deployment:  r.ID,
		Operation:   wire.Recycle,
		Target:      "Doctor",
		DryRun:      true,
		Reason:      "a probe by fleetlane doctor",
		RequestedBy: "doctor",
		Action:      action.Path("doctor"),
		IssuedAt:    issued,
		ExpiresAt:   issued.Add(time.Minute),
	}
	response, err := web.Post(ctx, web.Client, endpoint, string(keys[name]), probe.Encode(), nil)
	if err != nil {
		return fmt.Errorf("%w; check the record's url, and that the install runs", err)
	}
	answer := wire.ReadAnswer(
		response.Status,
		response.Body,
		response.Header.Get(wire.SignatureHeader),
		string(keys[name]),
		probe.ID,
	)
	switch answer.Verdict {
	case wire.Expired:
		return nil
	case wire.SignatureInvalid:
		return fmt.Errorf("the install has another key; set its ControlLane:Key to the value of the key %s", name)
	default:
		return fmt.Errorf(
			"the install answered %.40s %.200s; "+
				"check its Hosting:Deployment and ControlLane:Key, and the record's url",
			answer.Verdict,
			answer.Why,
		)
	}
}

func powerless(ctx context.Context, clusters *kube.Clusters, k *fleet.Kubernetes) error {
	namespace, err := clusters.Namespace(k.Context, k.Namespace)
	if err != nil {
		return err
	}
	for _, name := range k.Workloads {
		w, err := namespace.Get(ctx, name)
		if err != nil {
			return fmt.Errorf("%w; check the record's workloads, and your kubeconfig", err)
		}
		if account, err := namespace.SelfPatcher(ctx, w); err != nil {
			return fmt.Errorf(
				"%w; this check needs the rights to list serviceaccounts and to create subjectaccessreviews",
				err,
			)
		} else if account != "" {
			return fmt.Errorf(
				"the service account %s may change its own %s; "+
					"remove that binding, or set selfUpdate.canPatch=false in the agent's chart",
				account,
				name,
			)
		}
	}
	return nil
}

// signsIfDemanded fails if Flux or Argo CD would stop at the operator's first commit.
func signsIfDemanded(ctx context.Context, clusters *kube.Clusters, g *fleet.Git, credentials string) error {
	if g.Credentials != "" {
		by, err := git.CredentialsIn(filepath.Join(credentials, g.Credentials)).Committer()
		if err != nil || by.Signs() {
			return err
		}
	}
	namespace, err := clusters.Namespace(g.Observe.Context, g.Observe.Namespace)
	if err != nil {
		return err
	}
	w, err := namespace.Get(ctx, g.Observe.Workloads[0])
	if err != nil {
		return err
	}
	if verifier := importer.Verifier(ctx, namespace, w); verifier != "" && !g.PullRequest {
		return fmt.Errorf(
			"%s takes only signed commits; put a signing-key that it trusts beside the credentials",
			verifier,
		)
	}
	return nil
}
