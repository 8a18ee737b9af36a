package importer

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Git has the settings of the git executor that a cluster tells.
type Git struct {
	Repository string            `yaml:"repository"`
	Branch     string            `yaml:"branch"`
	File       string            `yaml:"file"`
	Document   string            `yaml:"document,omitempty"`
	Set        map[string]string `yaml:"set,omitempty"`
	Observe    *Executor         `yaml:"observe"`
}

// unknownFile stands in a record until a person names the file. Planning refuses it, and `doctor` says so.
const unknownFile = "NAME-THE-FILE.yaml"

// A finder returns the one object with a name, of a resource such as applications.argoproj.io.
// Without a namespace it looks in all.
type finder func(resource, namespace, name string, versions ...string) (gjson.Result, error)

func finderIn(ctx context.Context, cluster kube.Namespace) finder {
	return func(resource, namespace, name string, versions ...string) (gjson.Result, error) {
		if name == "" {
			return gjson.Result{}, fmt.Errorf("nothing says which of the %s it belongs to", resource)
		}
		found, err := cluster.In(namespace).Custom(ctx, resource, name, versions...)
		if err != nil {
			return gjson.Result{}, fmt.Errorf("the %s could not be read: %w", resource, err)
		}
		if len(found) != 1 {
			return gjson.Result{}, fmt.Errorf("%d %s are named %s", len(found), resource, name)
		}
		encoded, err := found[0].MarshalJSON()
		return gjson.ParseBytes(encoded), err
	}
}

// A trail leads from a workload to the value in Git that decides its version.
type trail struct {
	Git
	find finder
	// tag is what runs, and repositories are the record's images.
	tag          string
	repositories []string
	// byChart asks for the chart's version, and not the image's.
	byChart bool
	// ofProduct is true if a product's version says where its values stand.
	ofProduct bool

	// applier is the Application or Kustomization that applies the file.
	applier string
	// verifier, if set, is what accepts only signed commits.
	verifier string
	// chartVersion is set if the value is a chart's version.
	chartVersion string
	remarks      []string
}

func (t *trail) remark(format string, args ...any) {
	t.remarks = append(t.remarks, fmt.Sprintf(format, args...))
}

func (t *trail) follow(w *kube.Workload) error {
	if w.GitOps() == "Flux" {
		return t.fromFlux(w.Metadata.Labels)
	}
	return t.fromArgo(w.Metadata.Labels, w.Metadata.Annotations)
}

// Verifier names what makes Flux or Argo CD accept only signed commits for a workload. It is "" if none is seen.
func Verifier(ctx context.Context, namespace kube.Namespace, w *kube.Workload) string {
	t := &trail{find: finderIn(ctx, namespace)}
	if w.GitOps() != "" {
		_ = t.follow(w) // A trail that breaks off has shown what it could.
	}
	return t.verifier
}

// describeGitOps fills in what the workload's Application, Kustomization or HelmRelease reveals.
func (in *Install) describeGitOps(ctx context.Context, namespace kube.Namespace, observe *Executor, cfg Config) {
	w := in.running(cfg.Image)[0]
	running, _ := image.Ref{Repository: cfg.Image}.Find(w.Images())
	t := &trail{
		Git:          Git{Observe: observe},
		find:         finderIn(ctx, namespace),
		tag:          running.Tag,
		repositories: append([]string{cfg.Image}, in.Record.Images...),
		byChart:      cfg.ByChart,
		ofProduct:    cfg.Product != "",
	}
	if err := t.follow(w); err != nil {
		in.remark("%s manages it, so it needs executor.git, but %v.", w.GitOps(), err)
		return
	}
	if address, err := url.Parse(t.Repository); err == nil && address.Scheme != "ssh" {
		address.User = nil // A record holds no secret.
		t.Repository = address.String()
	}
	in.Remarks = append(in.Remarks, t.remarks...)
	if t.verifier != "" {
		in.remark("Warning: %s takes only signed commits. Put a signing-key beside the credentials.", t.verifier)
	}
	if cfg.ByChart {
		in.followChart(cfg, t.chartVersion)
	}
	in.remark("%s manages it. Add executor.git.credentials, and have `fleetlane doctor` try the file.", w.GitOps())
	in.applier = t.applier
	in.Record.Executor.Git = &t.Git
	in.Record.Migration = "off" // Only the kubernetes executor runs one.
}

// inValues sets the paths that hold the version in some Helm values, and reports whether there are any.
func (t *trail) inValues(leaves map[string]any) bool {
	if t.tag != "" {
		t.Set = versionValues(leaves, t.tag, t.repositories)
	}
	return len(t.Set) > 0
}

func leavesOf(tree gjson.Result) map[string]any {
	members, _ := tree.Value().(map[string]any)
	return values.Leaves(members)
}

// ours reports whether a reference is to one of the record's images.
func (t *trail) ours(reference string) bool {
	return slices.ContainsFunc(t.repositories, image.Parse(reference).In)
}

func (t *trail) guessTagPath() {
	if t.ofProduct {
		return
	}
	t.Set = map[string]string{"image.tag": values.Tag}
	t.remark("That the chart's tag is image.tag is a guess.")
}

// inDocument says that the version is in an object's own manifest, somewhere below a directory.
func (t *trail) inDocument(object gjson.Result, dir string) {
	t.Document = object.Get("kind").Str + "/" + object.Get("metadata.name").Str
	t.File = pathIn(dir, unknownFile)
	t.remark("The version is set in %s. Name the file that holds it as executor.git.file.", t.Document)
}

// pathIn returns a path from the repository's top.
func pathIn(dir, file string) string { return strings.TrimPrefix(path.Join("/", dir, file), "/") }

// nameOf returns an object as in "the Application argocd/shop".
func nameOf(object gjson.Result) string {
	return fmt.Sprintf("the %s %s/%s", object.Get("kind").Str,
		object.Get("metadata.namespace").Str, object.Get("metadata.name").Str)
}

func textsOf(members gjson.Result) map[string]string {
	texts := map[string]string{}
	for name, value := range members.Map() {
		texts[name] = value.Str
	}
	return texts
}

// separate takes the executor from installs that have one value in Git, since a Roll of one would roll the other.
func separate(installs []*Install) {
	type value struct{ repository, branch, file, document string }
	sharing := map[value][]*Install{}
	for _, in := range installs {
		if g := in.Record.Executor.Git; g != nil {
			at := value{strings.TrimSuffix(g.Repository, ".git"), g.Branch, g.File, g.Document}
			sharing[at] = append(sharing[at], in)
		}
	}
	for at, sharers := range sharing {
		for _, in := range sharers {
			// What one applier finds below its directory may be in several files.
			i := slices.IndexFunc(sharers, func(other *Install) bool {
				return other != in && (path.Base(at.file) != unknownFile || other.applier != in.applier)
			})
			if i < 0 {
				continue
			}
			in.Record.Executor.Git = nil
			in.Remarks = nil
			in.remark("Warning: it has no executor. The installs in %s and %s both take their version from %s, "+
				"so a Roll of one would roll the other. Give each a value of its own, and import again.",
				in.namespace, sharers[i].namespace, strings.TrimSuffix(at.file, unknownFile))
		}
	}
}

// exactVersion matches one version, and no range.
var exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$`)
