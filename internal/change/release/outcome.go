package release

import (
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
)

// Status spells how a release stands, where its state alone would mislead.
func Status(r *pb.Release) string {
	switch {
	case r.State == Running && r.Held:
		return "held"
	case r.State == Paused && r.Gated:
		return "gated"
	case r.State == Done && r.NotRolled+r.FailedInSoak > 0:
		return "incomplete"
	}
	return Name(r.State)
}

// NotRolled returns the installs of the members that neither are done nor run, nor wait for their customers or sites.
func NotRolled(waves ...*pb.Wave) (deployments []string) {
	for _, wave := range waves {
		for _, m := range wave.Members {
			if m.State != action.Done && m.State != action.Running && !awaitsConsent(m) && !awaitsReceipt(m) {
				deployments = append(deployments, m.Deployment)
			}
		}
	}
	return deployments
}

// AwaitingConsent returns the installs of the members that have not started, and whose customers choose when they do.
func AwaitingConsent(waves ...*pb.Wave) (deployments []string) {
	for _, m := range Members(&pb.Release{Waves: waves}) {
		if awaitsConsent(m) {
			deployments = append(deployments, m.Deployment)
		}
	}
	return deployments
}

func awaitsConsent(m *pb.Member) bool { return m.State == action.Queued && m.Consent != nil }

// AwaitingReceipt returns the installs of the approved members that only files reach, until their receipts come.
func AwaitingReceipt(waves ...*pb.Wave) (deployments []string) {
	for _, m := range Members(&pb.Release{Waves: waves}) {
		if awaitsReceipt(m) {
			deployments = append(deployments, m.Deployment)
		}
	}
	return deployments
}

func awaitsReceipt(m *pb.Member) bool {
	return m.Offline && (m.State == action.Queued || m.State == action.Running)
}

// FailedInSoak returns the installs of the members that were rolled, and then failed in a soak.
func FailedInSoak(waves ...*pb.Wave) (deployments []string) {
	for _, m := range Members(&pb.Release{Waves: waves}) {
		if m.SoakFailure != "" {
			deployments = append(deployments, m.Deployment)
		}
	}
	return deployments
}

// Succeeded reports whether r is done, and each wave tolerates the members that it did not roll, or lost in a soak.
func Succeeded(r *pb.Release) bool {
	beyondTolerance := func(wave *pb.Wave) bool {
		return len(NotRolled(wave))+len(FailedInSoak(wave)) > int(wave.ToleratedFailures)
	}
	return r.State == Done && !slices.ContainsFunc(r.Waves, beyondTolerance)
}

// RevertStatus spells how far a release has been taken back, or returns "" if nobody has asked for that.
func RevertStatus(r *pb.Release) string {
	switch {
	case r.RevertedBy == "":
		return ""
	case r.RevertState == Done && r.PartlyReverted:
		return "partly reverted"
	case r.RevertState == Done:
		return "reverted"
	case r.RevertState == unborn:
		return "revert asked for"
	}
	return "revert " + Name(r.RevertState)
}
