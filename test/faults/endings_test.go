package faults

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// collectEndings reads the releases, and what each workload runs beside what is shown for it.
func (r *rig) collectEndings() {
	listed := &pb.ListReleasesResponse{}
	Check(r.T, protojson.Unmarshal([]byte(r.Succeed("release", "list", "--limit", "0", "-o", "json")), listed))
	r.history.note(func(h *history) {
		for _, brief := range listed.Releases {
			h.releases = append(h.releases, r.AwaitRelease(brief.Id, brief.State))
		}
		h.runs = map[string]string{}
		h.shown = map[string]string{}
		for id, repository := range r.workloads {
			running := r.Deployment(id).GetRunning()
			h.runs[id] = r.ns.Image("deployment/" + id)
			h.shown[id] = image.Ref{
				Repository: repository,
				Tag:        running.GetTag(),
				Digest:     running.GetDigest(),
			}.String()
		}
	})
}

// checkEndings holds the history against invariant 7: endings are true.
func (h *history) checkEndings() (breaches []string) {
	patched := map[string]bool{}
	for _, p := range h.patches {
		patched[p.Action] = true
	}
	for _, r := range h.releases {
		for _, m := range release.Members(r) {
			if r.State == release.Done && r.NotRolled == 0 && !patched[m.ActionId] {
				breaches = append(
					breaches,
					fmt.Sprintf("untrue: release %s is done, and never patched %s", r.Id, m.Deployment),
				)
			}
		}
	}
	for id, runs := range h.runs {
		if h.shown[id] != runs {
			breaches = append(
				breaches,
				fmt.Sprintf("untrue: %s runs %s, and is shown to run %s", id, runs, h.shown[id]),
			)
		}
	}
	return breaches
}

// checkPatience holds the history against invariant 8. Every fault here passes, so only a person may stop a Roll or a Restart.
func (h *history) checkPatience() (breaches []string) {
	for _, a := range h.actions {
		if !kind.TraitsOf(a).OnLane && !lostItsHelm(a) &&
			slices.Contains([]pb.ActionState{action.Refused, action.Failed, action.Cancelled}, a.State) {
			breaches = append(
				breaches,
				fmt.Sprintf("impatient: %s is %s: %s", action.Title(a), action.Name(a.State), a.Message),
			)
		}
	}
	opened := map[string]int{}
	for _, r := range h.releases {
		opened[r.Channel+" "+r.ImageTag]++
		if r.Channel != "" && opened[r.Channel+" "+r.ImageTag] > 1 {
			breaches = append(breaches, "repeated: the channel opened another release for "+r.ImageTag)
		}
		if !release.Succeeded(r) {
			breaches = append(
				breaches,
				fmt.Sprintf(
					"impatient: %s is %s: %s (%s)",
					release.Title(r),
					release.Status(r),
					r.Message,
					release.Tally(r.Waves...),
				),
			)
		}
	}
	for _, d := range h.deliveries {
		for _, o := range d.Outcomes {
			if o.Disposition == pb.Disposition_DISPOSITION_REFUSED && strings.Contains(o.Message, "no record") {
				breaches = append(breaches, fmt.Sprintf("impatient: delivery %s was refused: %s", d.Id, o.Message))
			}
		}
	}
	return breaches
}
