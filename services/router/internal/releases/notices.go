package releases

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

var releaseEvents = map[pb.ReleaseState]string{
	release.Awaiting: notify.Waiting,
	release.Halted:   notify.Failed,
	release.Failed:   notify.Failed,
	release.Refused:  notify.Refused,
	release.Done:     notify.Done,
}

// notifyOf notifies of a release's new state.
func notifyOf(t txn.Txn, r *pb.Release) {
	if r.Gated {
		tell(t, r, notify.Waiting)
	} else if event := releaseEvents[r.State]; event != "" {
		tell(t, r, event)
	}
}

func tell(t txn.Txn, r *pb.Release, event string) {
	if !t.Notifies() { // That spares reading the members.
		return
	}
	notice := &stored.Notice{
		Subject: "release",
		Event:   event,
		Path:    "/releases/" + r.Id,
		Title:   release.Title(r) + ": " + release.Status(r),
		Message: r.Message,
		Reason:  r.Reason,
		Notes:   notify.VersionNotes(r.VersionNotes),
		Image:   r.Image,
		Tag:     r.ImageTag,
	}
	r = proto.CloneOf(r)
	describeMembers(t.Tx, r)
	var labelSets []map[string]string
	for wave, m := range release.Members(r) {
		labels := t.Labels(m.Deployment)
		labelSets = append(labelSets, labels)
		notice.Members = append(notice.Members, &stored.NoticeMember{
			Deployment: m.Deployment,
			ActionId:   m.ActionId,
			Wave:       wave,
			FromTag:    m.From.GetTag(),
			ToTag:      m.To.GetTag(),
			State:      release.StateOf(m),
			Labels:     labels,
		})
	}
	t.Notify(notice, labelSets...)
}
