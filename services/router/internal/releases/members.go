package releases

import (
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// NewMember returns an install's part in a release, on a path that ends at the release's tag.
// It takes in an announced Roll that waits for the same tag.
func NewMember(t txn.Txn, r *pb.Release, record *fleet.Record, path []string) (*pb.Member, error) {
	m := &pb.Member{Deployment: record.ID, ActionId: action.NewID()}
	if release.KindOf(r) == release.Rollback {
		state := installs.State(t.Tx, record.ID)
		m.To = state.GetPrevious()
		if !version.Of(m.To).Known() || state.RolledBack {
			return &pb.Member{
				Deployment: record.ID,
				State:      action.Refused,
				Message:    "it has been rolled back already, or no earlier version is known",
			}, nil
		}
	}
	if release.KindOf(r) == release.Install {
		m.To = &pb.Version{Tag: r.ImageTag}
	}
	if release.KindOf(r) != release.Roll {
		return m, nil
	}
	m.To = &pb.Version{Tag: path[0]}
	if len(path) > 1 {
		m.Path = path
	}
	for _, a := range actions.OpenOf(t.Tx, record.ID) {
		if !version.Tagged(a).SameName(version.Of(m.To)) {
			continue
		}
		if a.Release != "" {
			return nil, status.Errorf(
				codes.FailedPrecondition,
				"release %s already rolls %s to %s; resume or cancel that",
				a.Release,
				record.ID,
				m.To.Tag,
			)
		}
		if action.Routed(a) && a.State == action.Awaiting {
			m.ActionId = a.Id
		}
	}
	return m, nil
}

// Enrol makes an install a member of a wave, or says in the release why it is left out.
func Enrol(t txn.Txn, r *pb.Release, wave *pb.Wave, record *fleet.Record, path []string) error {
	state := installs.State(t.Tx, record.ID)
	if installs.Absent(state) && !release.TraitsOf(r).Members.Traits().ChangesLife() {
		left := &pb.HeldInstall{Deployment: record.ID, Reason: installs.SayLife(state.Life), Life: state.Life}
		r.OnHold = append(r.OnHold, left)
		return nil
	}
	if record.Hold != "" {
		r.OnHold = append(r.OnHold, &pb.HeldInstall{Deployment: record.ID, Reason: record.Hold})
		return nil
	}
	m, err := NewMember(t, r, record, path)
	if err == nil {
		wave.Members = append(wave.Members, m)
	}
	return err
}

// WithoutEmpty returns the waves that have members. The gates of one that has none stay, before the next.
func WithoutEmpty(all []*pb.Wave) (kept []*pb.Wave) {
	var gate bool
	var checks []string
	for _, wave := range all {
		gate = gate || wave.Gate
		checks = append(checks, wave.GateChecks...)
		if len(wave.Members) > 0 {
			wave.Gate, gate = gate, false
			wave.GateChecks, checks = slices.Compact(slices.Sorted(slices.Values(checks))), nil
			kept = append(kept, wave)
		}
	}
	return kept
}

// HoldOn returns why a member must not start, if its record has been put on hold since its release was opened.
func HoldOn(t txn.Txn, a *pb.Action) string {
	record := t.Records.Recent(a.Deployment)
	if record == nil || record.Hold == "" || a.Release == "" || release.KindOf(releaseOf(t, a)) == release.Revert {
		return ""
	}
	return "its record is on hold: " + record.Hold
}

// policyNotes says if a release that people have asked for goes where a member's own policy would not.
func policyNotes(t txn.Txn, r *pb.Release, m *pb.Member) []plan.Note {
	record := t.Records.Recent(m.Deployment)
	if record == nil || release.KindOf(r) != release.Roll || release.TriggerOf(r) != release.Request {
		return nil
	}
	tag := version.Tagged(r)
	running := installs.Shown(installs.State(t.Tx, record.ID))
	objection := record.Policy().Objection(tag.Tag, running.Tag)
	if objection == "" || tag.SameName(record.Pin()) || tag.SameName(running) {
		return nil
	}
	return []plan.Note{{Text: fmt.Sprintf("Its own updatePolicy would not admit %s: %s.", tag.Tag, objection)}}
}

// gatherVersionNotes gives a release that has been planned the notes of all versions that its members pass.
// A remote operator's copy of one counts only where no other plan has it.
func (s *Manager) gatherVersionNotes(t txn.Txn, current *stored.Release) {
	var local, remote []*pb.ProductChange
	var scheme tags.Scheme
	for _, m := range release.Members(current.Release) {
		record := t.Records.Recent(m.Deployment)
		if record == nil || !record.FollowsProduct() {
			continue
		}
		scheme = record.Versioning
		change := actions.Get(t.Tx, m.ActionId).GetAction().GetPlan().GetProduct()
		if s.cfg.Remotes.Has(record.Executor.Operator) {
			remote = append(remote, change)
		} else {
			local = append(local, change)
		}
	}
	if notes := product.MergeNotes(scheme, append(local, remote...)); len(notes) > 0 {
		current.Release.VersionNotes = notes
		table.Put(t.Tx, current.Release.Id, current)
	}
}
