package approver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

const (
	// histories is keyed by deployment.
	histories ledger.Table[*stored.History] = "histories"
	// holds is keyed by deployment and tag. Each value is the id of the action that
	// placed the hold, a space, and why the tag no longer runs unattended there.
	holds ledger.Index = "holds"
	// absences has the deployments with a history and no record.
	absences retention.Absences = "absences"
)

func (t txn) amendHistory(deployment string, amend func(*stored.History)) {
	history := cmp.Or(histories.Get(t.tx, deployment), &stored.History{})
	amend(history)
	histories.Put(t.tx, deployment, history)
}

// countUnattended counts one unattended action against the deployment's budget.
func (t txn) countUnattended(deployment string) {
	t.amendHistory(
		deployment,
		func(h *stored.History) { h.UnattendedTimes = append(recent(h, t.now), timestamppb.New(t.now)) },
	)
}

// hold says why another action has ruled out running a's tag unattended, or "".
func (t txn) hold(a *stored.Approval) string {
	work := a.Approval.Work
	placedBy, why, _ := strings.Cut(holds.Get(t.tx, ledger.Key(work.Deployment, work.ImageTag)), " ")
	if placedBy == work.ActionId && a.Granted {
		return ""
	}
	return why
}

// placeHolds remembers a Roll that is about to run. If its tag is ever wanted
// again, it failed or was undone; and a tag that it goes back from was unwanted.
func (t txn) placeHolds(approval *pb.Approval, record *fleet.Record) {
	work := approval.Work
	if work.Kind != plan.Roll {
		return
	}
	place := func(tag, why string) {
		if key := ledger.Key(record.ID, tag); holds.Get(t.tx, key) == "" {
			holds.Put(t.tx, key, work.ActionId+" "+why)
		}
	}
	place(work.ImageTag,
		fmt.Sprintf("action %s already rolled %s, and it failed or was undone", work.ActionId, work.ImageTag),
	)
	t.amendHistory(record.ID, func(history *stored.History) {
		if history.LastGranted != work.ActionId { // An action may be granted again.
			noteRoll(history, approval)
		}
		left := replaced(approval.Plan, history)
		if len(left) == 0 && !plan.Observed(approval.Plan) {
			left = []string{record.PinnedImageTag} // With nothing else known, it may be what runs.
		}
		for _, tag := range left {
			if tag != "" && record.Versioning.Newer(tag, work.ImageTag) {
				place(tag, fmt.Sprintf("action %s rolled back from %s", work.ActionId, tag))
			}
		}
	})
}

// remember takes in how a granted Roll ended.
func (t txn) remember(approval *pb.Approval, ending pb.ActionState) {
	work := approval.Work
	if work.Kind != plan.Roll {
		return
	}
	touched := ending == action.Done || ending == action.Failed
	t.amendHistory(work.Deployment, func(h *stored.History) {
		settleRoll(h, work.ActionId, touched)
		if ending == action.Done {
			h.RolledTag = work.ImageTag
			to := image.Parse(approval.Plan.Image)
			addRan(h, &pb.Version{Tag: to.Tag, Digest: to.Digest, Images: approval.Plan.Images})
		}
	})
	if touched {
		return
	}
	for key, hold := range holds.Scan(t.tx, ledger.Under(work.Deployment)) {
		if strings.HasPrefix(hold, work.ActionId+" ") {
			holds.Delete(t.tx, key)
		}
	}
}

// forgetDeployment lets an id that has long had no record start afresh.
func forgetDeployment(tx *ledger.Tx, deployment string) {
	histories.Delete(tx, deployment)
	holds.Clear(tx, ledger.Under(deployment))
}

// maxRan bounds the versions that are remembered of one deployment.
const maxRan = 50

func addRan(h *stored.History, v *pb.Version) {
	if v.GetTag()+v.GetDigest() == "" {
		return
	}
	h.Ran = slices.DeleteFunc(h.Ran, func(other *pb.Version) bool { return proto.Equal(other, v) })
	h.Ran = append(h.Ran[max(0, len(h.Ran)-maxRan+1):], v)
}

// hasRun reports whether the deployment is known to have run all the images of a plan.
func hasRun(h *stored.History, p *pb.Plan) bool {
	images := plan.Images(p)
	return slices.ContainsFunc(h.GetRan(), func(v *pb.Version) bool { return sameContent(v, images) })
}

// sameContent reports whether a version has all the images. One that it names by tag alone counts by its tag.
func sameContent(v *pb.Version, images []image.Ref) bool {
	return slices.EqualFunc(imagesOf(v, images), images, func(was, ref image.Ref) bool {
		if was.Digest != "" {
			return was.Digest == ref.Digest
		}
		return was.Tag == ref.Tag
	})
}

// imagesOf returns what a version has in the repository of each of the images, of which the first is the record's own.
func imagesOf(v *pb.Version, images []image.Ref) (own []image.Ref) {
	all := append(image.ParseAll(v.Images), image.Ref{Repository: images[0].Repository, Tag: v.Tag, Digest: v.Digest})
	for _, ref := range images {
		was, named := ref.Find(all)
		if !named {
			was = image.Ref{Repository: ref.Repository, Tag: v.Tag}
		}
		own = append(own, was)
	}
	return own
}

// noteRoll remembers what a Roll that is about to run leaves behind.
func noteRoll(history *stored.History, approval *pb.Approval) {
	work := approval.Work
	from := plan.From(approval.Plan)
	history.BeforeGrant = &stored.History{
		Ran:         slices.Clone(history.Ran),
		Left:        slices.Clone(history.Left),
		LastGranted: history.LastGranted,
	}
	history.LastGranted = work.ActionId
	wanted := wantedBy(work)
	returns := slices.ContainsFunc(history.Left, wanted)
	goesBack := !returns && hasRun(history, approval.Plan)
	history.Left = slices.DeleteFunc(history.Left, wanted)
	left := &pb.Version{Tag: cmp.Or(from.GetTag(), history.RolledTag), Revision: from.GetRevision()}
	if goesBack && (work.Revision != 0 || left.Tag != work.ImageTag) {
		history.Left = append(history.Left[max(0, len(history.Left)-maxRan+1):], left)
	}
	addRan(history, from)
	irreversible := func(step *pb.Step) bool { return step.GetRunJob() != nil && step.Destructive }
	if slices.ContainsFunc(approval.Plan.Steps, irreversible) {
		history.Ran = nil // Nothing from before it may be gone back to on one person's word.
	}
}

// settleRoll keeps what [noteRoll] noted if the Roll has touched anything, and else takes it back.
func settleRoll(history *stored.History, id string, touched bool) {
	before := history.BeforeGrant
	if before == nil || history.LastGranted != id {
		return
	}
	history.BeforeGrant = nil
	if !touched {
		history.Ran = before.Ran
		history.Left = before.Left
		history.LastGranted = before.LastGranted
	}
}

// wantedBy returns a test for the version that a Roll goes to.
func wantedBy(work *pb.Work) func(*pb.Version) bool {
	return func(v *pb.Version) bool { return v.Tag == work.ImageTag && v.Revision == work.Revision }
}
