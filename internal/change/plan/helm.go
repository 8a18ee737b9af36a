package plan

import (
	"strconv"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// As in render.go, this wording is hashed into digests and can never change.
func (r *renderer) changeHelmRelease(h *pb.ChangeHelmRelease) {
	r.words(h.GetChart(), h.GetChartDigest(), h.GetValuesDigest())
	release := r.place("release/"+h.GetRelease(), h.GetContext())
	if h.GetToRevision() == 0 {
		r.name("upgrade", "release/"+h.GetRelease())
		r.line("helm upgrade %s, whose latest revision is %d", release, h.GetRevision())
	} else {
		r.name("rollback", "release/"+h.GetRelease())
		r.line(
			"helm rollback %s, whose latest revision is %d, to revision %d",
			release,
			h.GetRevision(),
			h.GetToRevision(),
		)
	}
	if h.GetFromRevision() != 0 || h.GetFromTag()+h.GetFromDigest() != "" {
		r.words(h.GetFromDigest())
		r.line(
			"from revision %d, which runs %s%s",
			h.GetFromRevision(),
			strconv.Quote(h.GetFromTag()),
			bracketed(h.GetFromDigest()),
		)
	}
	if h.GetChart()+h.GetChartDigest() != "" {
		r.line("to the chart %s%s", h.GetChart(), bracketed(h.GetChartDigest()))
	}
	if h.GetValuesDigest() != "" {
		r.line("with the values %s", h.GetValuesDigest())
	}
	for _, hook := range h.GetHooks() {
		r.line("run the hook %q", hook)
	}
	for _, w := range h.GetWorkloads() {
		r.line("set the images of %s", r.place(w.GetWorkload(), w.GetContext()))
		r.changes(w.GetChanges())
	}
	for _, resource := range h.GetDeletions() {
		r.line("delete %q", resource)
	}
	for _, overwritten := range h.GetOverwrites() {
		r.line("undo another's change to %q", overwritten)
	}
	for _, definition := range h.GetDefinitions() {
		r.line("first apply the definition %q", definition)
	}
	r.line("overwrite others' changes to what the chart sets, and wait until the workloads have rolled out")
}

func bracketed(digest string) string {
	if digest == "" {
		return ""
	}
	return " (" + digest + ")"
}
