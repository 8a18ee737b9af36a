package releases

import (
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

func notifyOf(t txn.Txn, r *pb.Release) {
	var labelSets []map[string]string
	for _, m := range release.Members(r) {
		labelSets = append(labelSets, t.Labels(m.Deployment))
	}
	event := releaseEvents[r.State]
	if r.Gated {
		event = notify.Waiting
	}
	if event != "" {
		t.Notify(&stored.Notice{
			Subject: "release",
			Event:   event,
			Path:    "/releases/" + r.Id,
			Title:   release.Title(r) + ": " + release.Status(r),
			Message: r.Message,
			Reason:  r.Reason,
			Notes:   notify.VersionNotes(r.VersionNotes),
		}, labelSets...)
	}
}
