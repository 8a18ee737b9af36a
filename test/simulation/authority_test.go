package simulation

import (
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
)

// trespass has somebody whose labels cover no install try to change one. They may do anything elsewhere.
func (w *walk) trespass() {
	refused := func(what string, err error) {
		w.did(err, "an outsider tries to %s", what)
		w.claim("nobody changes an install beyond their labels", err != nil, "an outsider could %s", what)
	}
	as := w.outsider
	w.withRelease(hasStarted, func(id string) {
		_, err := w.router.RevertRelease(as, &pb.RevertReleaseRequest{Id: id, Reason: reason, BreakGlass: w.oneIn(2)})
		refused("revert "+id, err)
	})
	w.withRelease(isOpen, func(id string) {
		_, err := w.router.PauseRelease(as, &pb.PauseReleaseRequest{Id: id})
		refused("pause "+id, err)
		_, err = w.router.ResumeRelease(as, &pb.ResumeReleaseRequest{Id: id})
		refused("resume "+id, err)
		_, err = w.approver.RejectRelease(as, &pb.RejectReleaseRequest{Id: id})
		refused("reject "+id, err)
		_, err = w.router.CancelRelease(as, &pb.CancelReleaseRequest{Id: id})
		refused("cancel "+id, err)
	})
	i := w.anyInstall()
	found, _ := w.router.GetDeployment(as, &pb.GetDeploymentRequest{Id: i.id})
	for _, id := range found.GetDeployment().GetOpenActions() {
		_, err := w.router.CancelAction(as, &pb.CancelActionRequest{Id: id})
		refused("cancel "+id, err)
	}
	restart := &pb.CreateActionRequest{
		Deployment:   i.id,
		Kind:         kind.Restart.Word(),
		Confirmation: i.id,
		Reason:       reason,
		BreakGlass:   true,
	}
	_, err := w.router.CreateAction(as, restart)
	refused("restart "+i.id, err)
}
