// Package limits reads limits.yaml, in which a cluster's owner says what its operator
// may do, whatever the control plane says.
package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Limits is one reading of the file. The zero value allows everything.
type Limits struct {
	// Repositories, unless nil, are the only ones whose images and charts may run. One that ends in /* takes all below it.
	Repositories []string `yaml:"repositories"`
	// Sources, unless nil, are the only Git, GitHub and chart repositories that are contacted, and URLs that a soak asks.
	Sources []string `yaml:"sources"`
	// Actions names those of Install and Retire that may run.
	Actions []string `yaml:"actions"`
	// Secrets has, as NAMESPACE/NAME, those that a record's valuesFrom may read. A * stands for any text.
	Secrets []string `yaml:"secrets"`
	// TemplatedValues lets Helm values hold templates, which a chart may run while it is only being planned.
	TemplatedValues bool `yaml:"templatedValues"`
	// Logs lets a remote operator tell the control plane what a failed container has written.
	Logs    bool     `yaml:"logs"`
	Signers *Signers `yaml:"signers"`
	Verify  struct {
		// CosignKey, if set, names a key in the verify directory that must have signed every image of a Roll.
		CosignKey string `yaml:"cosignKey"`
	} `yaml:"verify"`

	// missing and present are both false for limits that were not read.
	missing, present bool
}

// Load reads the file, which may be missing. One that is empty may be half written, and is an error.
func Load(path string) (l Limits, err error) {
	file, err := yamlfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Limits{missing: true}, nil
	}
	if err != nil {
		return l, err
	}
	l.present = true
	root, err := file.Decode(&l)
	if err != nil {
		return l, err
	}
	if len(file.Documents) == 0 {
		return l, root.Errorf("the file is empty; write {} for no limits")
	}
	for name, list := range map[string]*[]string{"repositories": &l.Repositories, "sources": &l.Sources, "secrets": &l.Secrets} {
		if root.Names(name) && *list == nil {
			*list = []string{} // An empty list allows nothing.
		}
	}
	for _, repository := range l.Repositories {
		if !image.ValidRepository(strings.TrimSuffix(repository, "/*") + "/a") {
			list := root.At("repositories")
			return l, list.Errorf("%q is not a repository without a tag, or a path that ends in /*", repository)
		}
	}
	for _, name := range l.Actions {
		if !strings.EqualFold(name, kind.Install.Word()) && !strings.EqualFold(name, kind.Retire.Word()) {
			return l, root.At("actions").Errorf("%q is not Install or Retire; the other actions need no entry", name)
		}
	}
	for _, name := range l.Secrets {
		if strings.Count(name, "/") != 1 {
			return l, root.At("secrets").Errorf("%q is not NAMESPACE/NAME", name)
		}
	}
	if root.Names("verify") && strings.TrimSpace(l.Verify.CosignKey) == "" {
		return l, root.Errorf("verify needs a cosignKey; remove it to ask for no signed images")
	}
	if root.Names("signers") {
		if l.Signers == nil {
			return l, root.Errorf("signers needs a file; remove it to ask for no signatures")
		}
		err = l.Signers.load(filepath.Dir(path), root.At("signers"))
	}
	return l, err
}

// AllowImage says why an image, or a chart in a registry, may not run.
func (l Limits) AllowImage(ref image.Ref) error {
	allows := func(allowed string) bool {
		if parent, wild := strings.CutSuffix(allowed, "*"); wild {
			return strings.HasPrefix(ref.Repository, parent) && image.ValidRepository(ref.Repository)
		}
		return ref.In(allowed)
	}
	if l.Repositories != nil && !slices.ContainsFunc(l.Repositories, allows) {
		return fmt.Errorf(
			"the cluster's owner does not allow the repository %.200s; they can add it to limits.yaml",
			ref.Repository,
		)
	}
	return nil
}

// AllowSource says why a URL may not be contacted. An owner who limits anything allows only those listed.
func (l Limits) AllowSource(url string) error {
	if l.Limited() && !slices.Contains(l.Sources, url) {
		return fmt.Errorf(
			"the cluster's owner does not allow the source %.200s; they can add it to sources in limits.yaml",
			url,
		)
	}
	return nil
}

// AllowAction says why an action of a kind may not run. Any file at all must name Install and Retire.
func (l Limits) AllowAction(k kind.Kind) error {
	named := slices.ContainsFunc(l.Actions, func(name string) bool { return strings.EqualFold(name, k.Word()) })
	if l.present && k.Traits().ChangesLife() && !named {
		return fmt.Errorf("the cluster's owner does not allow %s; they can add it to actions in limits.yaml", k.Word())
	}
	return nil
}

// AllowSecret says why a record may not take values from a Secret. An owner who limits anything allows only those listed.
func (l Limits) AllowSecret(namespace, name string) error {
	secret := namespace + "/" + name
	listed := slices.ContainsFunc(l.Secrets, func(pattern string) bool { return match.Match(secret, pattern) })
	if l.Limited() && !listed {
		return fmt.Errorf("the cluster's owner does not allow values from the Secret %s; "+
			"they can add it to secrets in limits.yaml", secret)
	}
	return nil
}

// Missing reports whether there was no file. Unlike {}, that is not the owner's word.
func (l Limits) Missing() bool { return l.missing }

// Limited reports whether the owner limits anything.
func (l Limits) Limited() bool {
	return l.Sources != nil || l.Secrets != nil || l.Repositories != nil || l.Signers != nil || l.Verify.CosignKey != ""
}

// AllowValues says why a record's Helm values may not be used. A chart that passes one through
// `tpl` would let it read Secrets, and name another image at each rendering.
func (l Limits) AllowValues(values map[string]any) error {
	if l.Limited() && !l.TemplatedValues && strings.Contains(fmt.Sprint(values), "{{") {
		return errors.New(
			"the record's values hold a template; the cluster's owner can allow that with templatedValues in limits.yaml",
		)
	}
	return nil
}

// Showable returns those of a record's names for public values that count. Like a template, they
// would let the control plane read the release's secrets, so the same setting allows both.
func (l Limits) Showable(names []string) []string {
	if l.Limited() && !l.TemplatedValues {
		return nil
	}
	return names
}
