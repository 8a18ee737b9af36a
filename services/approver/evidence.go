package approver

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

const (
	// maxEvidence bounds the entries of one answer, and the installs that each names.
	maxEvidence = 20
	// evidencePause is how long the router waits for news before it asks again regardless.
	evidencePause = time.Hour
)

// checksOf returns the checks that the gates of a's release ask for, and those of a promotion, which may be nil.
func checksOf(a *stored.Approval, p *fleet.Promotion) []string {
	names := slices.Clone(a.GateChecks)
	if p != nil {
		names = append(names, p.Checks...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// evidenceFor returns what a must show before it starts, with its checks, or nil if that is nothing.
// Its trials have only their installs, since the router keeps the rest.
func (t txn) evidenceFor(a *stored.Approval, record *fleet.Record) *pb.Evidence {
	if a.Approval.Plan == nil || !kind.TraitsOf(a.Approval.Work).MovesVersion {
		return nil
	}
	p := record.Promotion
	if p != nil && bringsNothingNew(a, record, histories.Get(t.tx, record.ID)) {
		p = nil
	}
	if p == nil && len(a.GateChecks) == 0 {
		return nil
	}
	content := plan.EffectsOf(a.Approval.Plan).To
	e := &pb.Evidence{
		Images:         image.Strings(content.Artifacts()),
		OverriddenBy:   a.EvidenceOverriddenBy,
		OverrideReason: a.EvidenceOverrideReason,
	}
	if p != nil && p.After != "" {
		e.After = p.After
		e.Needed = durationpb.New(p.For)
		for _, witness := range t.records.Witnesses(record) {
			e.Trials = append(e.Trials, &pb.Trial{Deployment: witness.ID})
		}
	}
	for _, name := range checksOf(a, p) {
		e.Checks = append(e.Checks, t.latestCheck(name, content, record))
	}
	return e
}

// bringsNothingNew reports whether a Roll goes back, or keeps the content that runs. An older
// version that the install has never run is as unproven as a newer one.
func bringsNothingNew(a *stored.Approval, record *fleet.Record, history *stored.History) bool {
	effects := plan.EffectsOf(a.Approval.Plan)
	asked := version.Asked(a.Approval.Work)
	ran := append(versionsOf(history.GetRan()), effects.From)
	isOther := func(left version.Version) bool { return !left.SameName(effects.To) }
	switch {
	case kind.TraitsOf(a.Approval.Work).Creates:
		return false
	case len(a.InheritedApprovers) > 0, effects.Observed && len(effects.Left) == 0:
		return true
	case effects.From.SameName(asked) && effects.To.HasRun(ran, asked) && !slices.ContainsFunc(effects.Left, isOther):
		return true
	case a.Reverts && !goesForward(asked, effects, record, history): // Its plan may lack what the history goes by.
		return true
	}
	return whyNotBack(asked, effects, record, history) == ""
}

// goesForward is true of the revert of a release that itself went back.
func goesForward(asked version.Version, effects plan.Effects, record *fleet.Record, history *stored.History) bool {
	return slices.ContainsFunc(withHistory(effects, history).Left, func(from version.Version) bool {
		if direction, ordered := record.Order().Compare(asked, from); ordered {
			return direction > 0
		}
		return slices.ContainsFunc(versionsOf(history.GetLeft()), asked.SameRevision)
	})
}

// weighEvidence returns the evidence for a's grant, and how long that must wait, if it must.
func (t txn) weighEvidence(a *stored.Approval, record *fleet.Record, trials []*pb.Trial) (*pb.Evidence, *delay) {
	e := t.evidenceFor(a, record)
	if e == nil {
		return nil, nil
	}
	content := promotion.Content(e)
	allGiven := true
	for i, wanted := range e.Trials {
		given := slices.IndexFunc(trials, func(trial *pb.Trial) bool {
			isOfContent := len(trial.Images) == 0 || version.OfReferences(trial.Images).HasContent(content)
			return trial.Deployment == wanted.Deployment && isOfContent
		})
		if given < 0 {
			allGiven = false
		} else {
			e.Trials[i] = trials[given]
		}
	}
	wait := promotion.Judge(e)
	// An override waits for the trials too, so that it is known what it has passed over.
	if e.Lack == "" || promotion.Overridden(e) && allGiven {
		return e, nil
	}
	why, condition := promotion.Waiting(e)
	return e, &delay{until: t.now.Add(cmp.Or(wait, evidencePause)), why: why, condition: condition}
}

// listEvidence returns what an open action must show, or each different thing that a release's members must.
func (t txn) listEvidence(named *stored.Approval) (list []*pb.Evidence) {
	if named.Approval.Release == nil {
		if record := t.recordOf(named); record != nil && !named.Closed {
			list = append(list, t.evidenceFor(named, record))
		}
		return slices.DeleteFunc(list, func(e *pb.Evidence) bool { return e == nil })
	}
	var shared [][]string
	for _, a := range t.members(named.Approval.Work.ActionId) {
		e := t.evidenceFor(a, t.recordOf(a))
		i := slices.IndexFunc(list, func(other *pb.Evidence) bool { return proto.Equal(e, other) })
		switch {
		case i >= 0:
			shared[i] = append(shared[i], a.Approval.Work.Deployment)
		case e != nil && len(list) < maxEvidence:
			list = append(list, e)
			shared = append(shared, []string{a.Approval.Work.Deployment})
		}
	}
	for i, e := range list {
		slices.Sort(shared[i])
		e.Deployments = shared[i][:min(len(shared[i]), maxEvidence)]
		e.DeploymentCount = int32(len(shared[i]))
	}
	return list
}
