// Package routing decides what becomes of an announcement. It is pure: the router
// reads what is known, passes it in, and stores the verdict.
package routing

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// MaxOpen bounds the open actions that announcements, or any one person, may have on an install.
const MaxOpen = 100

// Verdict is what becomes of a delivery. The zero Verdict lets it go on to the next rule.
type Verdict struct {
	Disposition pb.Disposition
	Deployment  string
	// Cause names the rule behind a refusal.
	Cause    string
	Message  string
	ActionID string
}

// Decided reports whether a rule has had the last word.
func (v Verdict) Decided() bool { return v.Disposition != 0 }

// Passed reports whether every rule has let an install's event through.
func (v Verdict) Passed() bool {
	return v.Deployment != "" &&
		(v.Disposition == pb.Disposition_DISPOSITION_ACCEPTED || v.Disposition == pb.Disposition_DISPOSITION_DUPLICATE)
}

// Refuse returns a refusal.
func Refuse(deployment, cause, format string, args ...any) Verdict {
	return Verdict{
		Disposition: pb.Disposition_DISPOSITION_REFUSED,
		Deployment:  deployment,
		Cause:       cause,
		Message:     fmt.Sprintf(format, args...),
	}
}

func duplicate(deployment, actionID, format string, args ...any) Verdict {
	return Verdict{
		Disposition: pb.Disposition_DISPOSITION_DUPLICATE,
		Deployment:  deployment,
		ActionID:    actionID,
		Message:     fmt.Sprintf(format, args...),
	}
}

// Authorize refuses an event unless its signer speaks for the install that it names.
func Authorize(deployment string, record *fleet.Record, signer *pb.Signer, revoked bool) Verdict {
	switch {
	case !wire.ValidDeployment(deployment):
		return Refuse("", "no-record", "an event names no valid install; set Hosting:Deployment on the install")
	case record == nil:
		return Refuse(deployment, "no-record",
			"there is no record of %s; add one to the fleet directory, or correct the install's Hosting:Deployment",
			deployment)
	case revoked:
		return Refuse(deployment, "wrong-key", "the event is signed with a value of keys/%s that has been revoked",
			signer.Key)
	case signer.GetDeployment() != "" && signer.Deployment != deployment:
		return Refuse(deployment, "wrong-key",
			"the event is signed with the key of %s, which speaks for no other install", signer.Deployment)
	case signer.GetDeployment() == "" && record.AnnouncementKeySecret != "":
		return Refuse(deployment, "wrong-key",
			"the record names keys/%s, so the shared secret no longer speaks for %s; give the install its own key",
			record.AnnouncementKeySecret, deployment)
	case signer.GetDeployment() != "" && signer.Key != record.AnnouncementKeySecret:
		return Refuse(deployment, "wrong-key",
			"the event is signed with keys/%s, which is not the record's announcementKeySecret; name it there",
			signer.Key)
	}
	return Verdict{}
}

// AnnouncedTag returns the one thing that an event may choose. It is empty for a restart.
func AnnouncedTag(event wire.Announcement, record *fleet.Record) (string, Verdict) {
	if event.Event == wire.EventRestartPending {
		return "", Verdict{}
	}
	// A tag cannot hold build metadata.
	tag, _, _ := strings.Cut(event.NewVersion, "+")
	named := image.Parse(event.NewImage)
	switch {
	case !tags.Valid(tag):
		return "", Refuse(record.ID, "malformed", "newVersion %q is not an image tag", text.Clip(event.NewVersion, 200))
	case event.NewImage == "":
	case !slices.ContainsFunc(record.Repositories(), named.In):
		return "", Refuse(record.ID, "other-repository",
			"the announced image is from %q, and the record's image is %q; correct one of them",
			text.Clip(named.Repository, 200), record.Image)
	case !version.OfImages(named).SameName(version.Named(tag)):
		return "", Refuse(record.ID, "image-and-version-disagree", "newImage has the tag %q, and newVersion is %q",
			text.Clip(named.Tag, 200), tag)
	}
	return tag, Verdict{}
}

// Admit refuses what the record's policy does not allow.
func Admit(a *stored.Announcement, record *fleet.Record, state *stored.Deployment) Verdict {
	switch {
	case state.GetLife() == pb.Life_LIFE_RETIRED:
		return Refuse(
			record.ID,
			"retired",
			"the install is retired, and something still announces in its name; stop that",
		)
	case record.UpdatePolicy == tags.None:
		return Refuse(record.ID, "updates-disabled",
			"the record's updatePolicy is None; change it, or let a person ask for the action")
	case a.Tag == "" && a.DetectTime == nil:
		return Refuse(record.ID, "malformed", "a restart needs a detectedAt in RFC 3339, to tell it from a replay")
	case a.Tag == "" || version.Named(a.Tag).SameName(record.Pin()):
		return Verdict{}
	}
	// Any of these shows which shape the install's tags have. A tag that is not the pin waits for a person anyway.
	models := []string{record.PinnedImageTag, state.GetReportedVersion(), state.GetRunning().GetTag()}
	if record.UpdatePolicy == tags.Patch {
		models = []string{Installed(record, state)} // Only one line runs.
	}
	var objection string
	for _, model := range models {
		if objection = record.Policy().Objection(a.Tag, model); objection == "" {
			return Verdict{}
		}
	}
	return Refuse(record.ID, "not-admitted",
		"%s is neither pinned nor admitted by updatePolicy %s with pattern %q, since %s; pin it, or widen the policy",
		a.Tag, record.UpdatePolicy, record.Pattern, objection)
}

// Repeats finds an open action that already does what a asks for.
func Repeats(a *stored.Announcement, record *fleet.Record, open []*stored.ActionBrief_Brief) Verdict {
	wanted := version.Named(a.Tag)
	announced := 0
	for _, other := range open {
		if other.Origin == action.OriginSelfUpdate {
			announced++
		}
		// A Roll that waits for a person may wait for days, so it does not stand in for a restart.
		underWay := other.State != action.Awaiting && !other.Held
		restarts := kind.Of(other) == kind.Restart || kind.TraitsOf(other).ReplacesPods && underWay
		if !other.DryRun && (a.Tag == "" && restarts || a.Tag != "" && wanted.SameName(version.Tagged(other))) {
			return duplicate(record.ID, other.Id, "a %s for this is already open", other.Kind)
		}
	}
	// The pin and a restart always have room, since each can be open only once.
	if announced >= MaxOpen && a.Tag != "" && !wanted.SameName(record.Pin()) {
		return Refuse(record.ID, "too-many-open", "the install has %d open announced actions; decide or cancel some",
			MaxOpen)
	}
	return Verdict{}
}
