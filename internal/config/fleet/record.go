package fleet

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/config/schedule"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

// Record describes one install. docs/records.md explains each field. With a product, Image is that too.
type Record struct {
	ID                    string                       `yaml:"id"`
	Image                 string                       `yaml:"image"`
	Images                []string                     `yaml:"images" json:",omitzero"`
	Product               string                       `yaml:"product" json:",omitzero"`
	Hold                  string                       `yaml:"hold" json:",omitzero"`
	PinnedImageTag        string                       `yaml:"pinnedImageTag"`
	UpdatePolicy          tags.Channel                 `yaml:"updatePolicy"`
	Pattern               string                       `yaml:"pattern"`
	Versioning            tags.Scheme                  `yaml:"versioning"`
	RequireCIGreen        bool                         `yaml:"requireCiGreen"`
	PinDigest             bool                         `yaml:"pinDigest"`
	URL                   string                       `yaml:"url"`
	Labels                map[string]string            `yaml:"labels"`
	AnnouncementKeySecret string                       `yaml:"announcementKeySecret"`
	ControlLaneKeySecret  string                       `yaml:"controlLaneKeySecret"`
	Approval              Approval                     `yaml:"approval"`
	Executor              Executor                     `yaml:"executor"`
	Maintenance           schedule.Maintenance         `yaml:"maintenance"`
	Health                *Health                      `yaml:"health"`
	Rollback              Rollback                     `yaml:"rollback"`
	Migration             *Migration                   `yaml:"migration"`
	Soak                  *Soak                        `yaml:"soak" json:",omitzero"`
	Verify                *Verify                      `yaml:"verify" json:",omitzero"`
	Promotion             *Promotion                   `yaml:"promotion" json:",omitzero"`
	Jobs                  map[string]workload.Template `yaml:"jobs" json:",omitzero"`
	Consent               *Consent                     `yaml:"consent" json:",omitzero"`
	Retire                *Retire                      `yaml:"retire" json:",omitzero"`
	SilentAfter           time.Duration                `yaml:"silentAfter"`
	Registry              Registry                     `yaml:"registry"`
	// Settings are added to those that `fleetlane render` derives.
	Settings map[string]string `yaml:"settings"`

	// Hash covers the record with its defaults filled in.
	Hash string `json:"-"`
	// Source is the record's file and line.
	Source string `json:"-"`
	// ownOperator is the operator that it has without any layer.
	ownOperator string
}

// Registry declares that an install serves an image registry, and where that
// registry checks install tokens. With no host, it speaks for the record's own install only.
type Registry struct {
	Host          string `yaml:"host"`
	ValidationURL string `yaml:"validationUrl"`
}

// Health is a URL that must answer with a 2xx after a rollout.
type Health struct {
	URL     string        `yaml:"url"`
	Timeout time.Duration `yaml:"timeout"`
}

// Patience returns how long that may take.
func (h Health) Patience() time.Duration { return cmp.Or(h.Timeout, 2*time.Minute) }

// Rollback says whether a failed Roll takes itself back.
type Rollback bool

// RollbackAuto makes the way back part of each Roll's plan.
const RollbackAuto Rollback = true

// UnmarshalText reads auto or off, in any letter case.
func (r *Rollback) UnmarshalText(text []byte) error {
	*r = Rollback(strings.EqualFold(string(text), "auto"))
	if *r != RollbackAuto && !strings.EqualFold(string(text), "off") {
		return fmt.Errorf("rollback %q is not auto or off", text)
	}
	return nil
}

func (r Rollback) String() string {
	if r == RollbackAuto {
		return "auto"
	}
	return "off"
}

// Migration names a Job that runs on the new image before the workloads are patched.
type Migration struct {
	Job          workload.Template `yaml:"job"`
	Irreversible bool              `yaml:"irreversible"`
}

// Retire says what comes before an install is removed.
type Retire struct {
	// Job names one of the record's jobs, which must succeed.
	Job string `yaml:"job"`
}

// Approval says who decides an install's actions.
type Approval struct {
	Quorum int `yaml:"quorum"`
	// Approvers, unless empty, are the only people whose votes count.
	Approvers []string `yaml:"approvers"`
	// BreakGlass is nil unless set; see [Approval.AllowsBreakGlass].
	BreakGlass *bool `yaml:"breakGlass" json:",omitzero"`
	// Signed has only votes count that their voter has signed.
	Signed bool `yaml:"signed" json:",omitzero"`
	// Automatic has a channel's Roll run without a vote.
	Automatic    bool          `yaml:"automatic" json:",omitzero"`
	SelfApproval bool          `yaml:"selfApproval"`
	Unattended   bool          `yaml:"unattended"`
	ExpiresAfter time.Duration `yaml:"expiresAfter"`
}

// AllowsBreakGlass is true by default, but not where votes must be signed: a token alone would then be enough again.
func (a Approval) AllowsBreakGlass() bool {
	if a.BreakGlass == nil {
		return !a.Signed
	}
	return *a.BreakGlass
}

// Policy returns the rule for which announced tags the record admits.
func (r *Record) Policy() tags.Policy {
	return tags.Policy{
		Scheme:         r.Versioning,
		Channel:        r.UpdatePolicy,
		Pattern:        r.Pattern,
		RequireCIGreen: r.RequireCIGreen,
	}
}

// Repositories returns the record's image and its further ones.
func (r *Record) Repositories() []string { return append([]string{r.Image}, r.Images...) }

// Further returns where the further images go in a Roll to a tag. One that has an exact reference goes there.
func (r *Record) Further(tag string, exact []string) (refs []image.Ref) {
	for _, repository := range r.Images {
		ref := image.Ref{Repository: repository, Tag: tag}
		if chosen, ok := ref.Find(image.ParseAll(exact)); ok {
			ref.Tag = chosen.Tag
			ref.Digest = chosen.Digest
		}
		refs = append(refs, ref)
	}
	return refs
}

// Matches reports whether the record has every label in selector.
func (r *Record) Matches(selector map[string]string) bool { return label.Match(selector, r.Labels) }

func newRecord() *Record {
	return &Record{
		UpdatePolicy:   tags.Stable,
		Versioning:     tags.Semver,
		RequireCIGreen: true,
		PinDigest:      true,
		SilentAfter:    3 * time.Hour,
		Approval:       Approval{Quorum: 1, Unattended: true, ExpiresAfter: 7 * 24 * time.Hour},
		Executor:       Executor{Operator: "operator", Timeout: 15 * time.Minute},
	}
}

// Pin returns the version that the record pins, which may be none.
func (r *Record) Pin() version.Version { return version.Named(r.PinnedImageTag).In(r.Image) }

// Order returns how the record's versions follow each other.
func (r *Record) Order() version.Order { return version.Order{Scheme: r.Versioning} }
