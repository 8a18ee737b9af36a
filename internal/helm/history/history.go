// Package history reads a Helm release's revisions from the Secrets that Helm 3 and 4 keep them in.
// That takes one request, where asking Helm would take a process.
package history

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetlane/fleetlane/internal/kube"
)

// The statuses of a revision that has ended.
const (
	Deployed   = "deployed"
	Superseded = "superseded"
	Failed     = "failed"
)

// Uninstalling is the status of a revision whose uninstall has begun.
const Uninstalling = "uninstalling"

// ServerSide is the ApplyMethod of a revision that Helm 4 applied on the server.
const ServerSide = "ssa"

// ErrNoRelease means that the namespace has no revision of a release.
var ErrNoRelease = errors.New("there is no Helm release")

// MaxSize bounds a revision once it is unpacked.
const MaxSize = 64 << 20

// Revision is one of a release. Helm prints the same form as JSON.
type Revision struct {
	Number int32 `json:"version"`
	Info   struct {
		Status       string `json:"status"`
		Description  string `json:"description"`
		LastDeployed string `json:"last_deployed"`
	} `json:"info"`
	Chart Chart `json:"chart"`
	// Values are those that people have given, without the chart's defaults.
	Values      map[string]any    `json:"config"`
	Manifest    string            `json:"manifest"`
	Hooks       []Hook            `json:"hooks"`
	ApplyMethod string            `json:"apply_method"`
	Labels      map[string]string `json:"-"`
}

// Chart is what a revision keeps of its chart. Subcharts are not kept.
type Chart struct {
	Metadata  map[string]any `json:"metadata"`
	Values    map[string]any `json:"values"`
	Schema    []byte         `json:"schema"`
	Templates []File         `json:"templates"`
	Files     []File         `json:"files"`
}

// File is one of a chart.
type File struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// Hook is a resource that Helm creates before or after a change.
type Hook struct {
	Name     string   `json:"name"`
	Kind     string   `json:"kind"`
	Path     string   `json:"path"`
	Manifest string   `json:"manifest"`
	Events   []string `json:"events"`
	LastRun  struct {
		Phase string `json:"phase"`
	} `json:"last_run"`
}

// Unfinished reports whether Helm began the hook, and did not see it succeed.
func (h Hook) Unfinished() bool { return h.LastRun.Phase != "" && h.LastRun.Phase != "Succeeded" }

// Name returns the chart's name.
func (c Chart) Name() string { return fmt.Sprint(c.Metadata["name"]) }

// Version returns the chart's version.
func (c Chart) Version() string { return fmt.Sprint(c.Metadata["version"]) }

func (c Chart) String() string { return c.Name() + "-" + c.Version() }

// HooksOn returns those that run at an event, such as post-upgrade.
func (r *Revision) HooksOn(event string) []Hook {
	return slices.DeleteFunc(slices.Clone(r.Hooks), func(h Hook) bool { return !slices.Contains(h.Events, event) })
}

// Pending reports whether Helm is at work on the revision, or was when it died.
func (r *Revision) Pending() bool { return strings.HasPrefix(r.Info.Status, "pending-") }

// Succeeded reports whether an upgrade's or a rollback's revision is known to have been deployed.
// Helm also supersedes one that failed or stayed pending, and then only its description tells.
// A rollback has its description from the start, so that tells nothing.
func (r *Revision) Succeeded() bool {
	complete := r.Info.Description == "Upgrade complete" || r.Info.Description == "Install complete"
	return r.Info.Status == Deployed || r.Info.Status == Superseded && complete
}

// Restores returns the number of the revision that this one went back to, or 0 if it is no rollback.
func (r *Revision) Restores() int {
	number, isRollback := strings.CutPrefix(r.Info.Description, "Rollback to ")
	if !isRollback {
		return 0
	}
	restored, _ := strconv.Atoi(number) // Whatever else it says names no revision.
	return restored
}

// Parse reads a revision from JSON.
func Parse(data []byte) (*Revision, error) {
	r := &Revision{}
	return r, unmarshal(data, r)
}

// unmarshal keeps every digit of a number.
func unmarshal(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Release is a Helm release in a namespace.
type Release struct {
	Namespace kube.Namespace
	Name      string
}

// DeployedSelector finds the Secret of the revision that is deployed.
func (r Release) DeployedSelector() string { return r.selector(",status=" + Deployed) }

func (r Release) selector(more string) string { return "owner=helm,name=" + r.Name + more }

// Latest returns the last revision, whatever became of it.
func (r Release) Latest(ctx context.Context) (*Revision, error) {
	return r.require(r.find(ctx, r.selector(",status!="+Superseded)))
}

// Current returns the revision that Helm would upgrade from: the deployed one, or else the latest.
func (r Release) Current(ctx context.Context) (*Revision, error) {
	deployed, err := r.find(ctx, r.DeployedSelector())
	if deployed != nil || err != nil {
		return deployed, err
	}
	return r.Latest(ctx)
}

// Get returns a revision, or nil if there is none of that number.
func (r Release) Get(ctx context.Context, number int32) (*Revision, error) {
	return r.find(ctx, r.selector(fmt.Sprint(",version=", number)))
}

// Count returns how many revisions the history has.
func (r Release) Count(ctx context.Context) (count int, err error) {
	err = r.Namespace.EachSecret(ctx, r.selector(""), func(*unstructured.Unstructured) error {
		count++
		return nil
	})
	return count, err
}

func (r Release) require(found *Revision, err error) (*Revision, error) {
	if found == nil && err == nil {
		err = fmt.Errorf(
			"%w %s in namespace %s; install it first, with `fleetlane install`",
			ErrNoRelease,
			r.Name,
			r.Namespace.Name(),
		)
	}
	return found, err
}

// find returns the latest of the revisions that a selector finds, or nil.
func (r Release) find(ctx context.Context, selector string) (*Revision, error) {
	var latest *unstructured.Unstructured
	highest := 0
	err := r.Namespace.EachSecret(ctx, selector, func(secret *unstructured.Unstructured) error {
		if number, _ := strconv.Atoi(secret.GetLabels()["version"]); number > highest {
			latest = secret
			highest = number
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the Helm release %s: %w", r.Name, err)
	}
	if latest == nil {
		return nil, nil //nolint:nilnil // Each caller has its own words for that.
	}
	data, err := unpack(latest)
	if err != nil {
		return nil, err
	}
	revision, err := Parse(data)
	revision.Labels = latest.GetLabels()
	return revision, err
}

// unpack undoes the Secret's base64, then Helm's, and then Helm's gzip.
func unpack(secret *unstructured.Unstructured) ([]byte, error) {
	encoded, _, _ := unstructured.NestedString(secret.Object, "data", "release")
	inner := base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, inner))
	if err != nil {
		return nil, fmt.Errorf("the Secret %s holds no Helm release: %w", secret.GetName(), err)
	}
	return io.ReadAll(io.LimitReader(unzipped, MaxSize))
}

func pack(revision map[string]any, secret *unstructured.Unstructured) error {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	if err := errors.Join(json.NewEncoder(writer).Encode(revision), writer.Close()); err != nil {
		return err
	}
	inner := base64.StdEncoding.AppendEncode(nil, zipped.Bytes())
	return unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString(inner), "data", "release")
}
