package simulation

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/text"
)

// did notes what a person asked for, and what they were told. They may be refused, but never by accident.
func (w *world) did(err error, format string, args ...any) {
	w.t.Helper()
	what := fmt.Sprintf(format, args...)
	if err != nil {
		what += ": " + text.Clip(status.Convert(err).Message(), 120)
	}
	w.note("%s", what)
	if code := status.Code(err); code == codes.Internal || code == codes.Unknown {
		w.t.Fatalf("%s was answered with %v", what, err)
	}
}

const reason = "a simulation"

// The methods below return the id of what they have opened, or "" if they were refused.

func (w *world) askForRelease(tag string, waves ...string) string {
	request := &pb.CreateReleaseRequest{Image: w.followed(), ImageTag: tag, Reason: reason}
	for _, spec := range waves {
		request.Waves = append(request.Waves, Must(release.ParseWave(spec))(w.t))
	}
	created, err := w.router.CreateRelease(w.requester, request)
	id := created.GetRelease().GetId()
	w.did(err, "somebody asks for release %s of %s, in %q", id, tag, waves)
	return id
}

func (w *world) revert(bad string, breakGlass bool) string {
	request := &pb.RevertReleaseRequest{Id: bad, Reason: reason, BreakGlass: breakGlass}
	created, err := w.router.RevertRelease(w.asker(breakGlass), request)
	id := created.GetRelease().GetId()
	w.did(err, "somebody asks for revert %s of %s (break-glass: %v)", id, bad, breakGlass)
	return id
}

func (w *world) asker(breakGlass bool) context.Context {
	if breakGlass {
		return w.onCall
	}
	return w.requester
}

func (w *world) ask(i *install, request *pb.CreateActionRequest) string {
	request.Deployment = i.id
	request.Confirmation = i.id
	request.Reason = reason
	created, err := w.router.CreateAction(w.asker(request.BreakGlass), request)
	id := created.GetAction().GetId()
	w.did(err, "somebody asks for %s %s of %s %s (break-glass: %v)",
		request.Kind, id, i.id, request.ImageTag, request.BreakGlass)
	return id
}

func (w *world) roll(i *install, tag string) string {
	return w.ask(i, &pb.CreateActionRequest{Kind: kind.Roll.Word(), ImageTag: tag})
}

func (w *world) restart(i *install, breakGlass bool) string {
	return w.ask(i, &pb.CreateActionRequest{Kind: kind.Restart.Word(), BreakGlass: breakGlass})
}

// rollBack asks for what the last Roll replaced, as `fleetlane rollback --break-glass` does.
func (w *world) rollBack(i *install) string {
	found, _ := w.router.GetDeployment(w.onCall, &pb.GetDeploymentRequest{Id: i.id})
	previous := found.GetDeployment().GetPrevious()
	if previous == nil {
		return ""
	}
	request := &pb.CreateActionRequest{Kind: kind.Roll.Word(), BreakGlass: true}
	request.ImageTag = previous.Tag
	request.ImageDigest = previous.Digest
	return w.ask(i, request)
}

// approve votes for an action or a release, as it stands.
func (w *world) approve(id string) {
	w.voted[id] = true
	found, err := w.approver.GetApproval(w.approving, &pb.GetApprovalRequest{Id: id})
	switch approval := found.GetApproval(); {
	case err != nil:
	case approval.Release != nil:
		_, err = w.approver.ApproveRelease(
			w.approving,
			&pb.ApproveReleaseRequest{Id: id, PlanDigest: approval.PlanDigest},
		)
	default:
		_, err = w.approver.Approve(w.approving, &pb.ApproveRequest{Id: id, PlanDigest: approval.PlanDigest})
	}
	w.did(err, "somebody approves %s", id)
}

func (w *world) reject(id string, isRelease bool) {
	var err error
	if isRelease {
		_, err = w.approver.RejectRelease(w.approving, &pb.RejectReleaseRequest{Id: id, Reason: reason})
	} else {
		_, err = w.approver.Reject(w.approving, &pb.RejectRequest{Id: id, Reason: reason})
	}
	w.did(err, "somebody rejects %s", id)
}

func (w *world) pause(id string) {
	_, err := w.router.PauseRelease(w.approving, &pb.PauseReleaseRequest{Id: id, Reason: reason})
	w.did(err, "somebody pauses %s", id)
}

func (w *world) resume(id string) {
	found, _ := w.router.GetRelease(w.approving, &pb.GetReleaseRequest{Id: id})
	w.forgiven[id] = w.forgiven[id] || found.GetRelease().GetState() == release.Halted
	for _, m := range release.Members(cmp.Or(found.GetRelease(), &pb.Release{})) {
		hasFailed := m.SoakFailure != "" || !action.Open(m.State) && m.State != action.Done
		w.forgiven[id] = w.forgiven[id] || hasFailed
	}
	_, err := w.router.ResumeRelease(w.approving, &pb.ResumeReleaseRequest{Id: id, Reason: reason})
	w.did(err, "somebody resumes %s", id)
}

func (w *world) cancelRelease(id string) {
	_, err := w.router.CancelRelease(w.approving, &pb.CancelReleaseRequest{Id: id, Reason: reason})
	w.did(err, "somebody cancels release %s", id)
}

func (w *world) cancelAction(id string) {
	_, err := w.router.CancelAction(w.approving, &pb.CancelActionRequest{Id: id, Reason: reason})
	w.did(err, "somebody cancels action %s", id)
}

func (w *world) lift(tag string) {
	w.blockOf(tag).set(false)
	_, err := w.approver.LiftBlock(
		w.approving,
		&pb.LiftBlockRequest{Image: w.followed(), ImageTag: tag, Reason: reason},
	)
	w.did(err, "somebody lifts the block of %s", tag)
}

// movePins edits the records.
func (w *world) movePins(tag string, installs ...*install) {
	var ids []string
	for _, i := range installs {
		i.pin = tag
		ids = append(ids, i.id)
	}
	w.writeRecords()
	w.note("somebody pins %s in %s", tag, ids)
}
