package plan

import (
	"errors"
	"strconv"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// As in render.go, this wording is hashed into digests and can never change.
func (r *renderer) changeHelmRelease(h *pb.ChangeHelmRelease) {
	r.words(h.GetChart(), h.GetChartDigest(), h.GetValuesDigest())
	release := r.place("release/"+h.GetRelease(), h.GetContext())
	switch {
	case h.GetInstallation() != nil:
		r.name("install", "release/"+h.GetRelease())
		r.line("helm install %s", release)
		if h.Revision != 0 || h.ToRevision != 0 {
			r.problem = errors.New("installs a release that has a revision")
		}
	case h.GetToRevision() == 0:
		r.name("upgrade", "release/"+h.GetRelease())
		r.line("helm upgrade %s, whose latest revision is %d", release, h.GetRevision())
	default:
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
	if installation := h.GetInstallation(); installation != nil {
		r.installation(installation)
		return
	}
	r.line("overwrite others' changes to what the chart sets, and wait until the workloads have rolled out")
}

func (r *renderer) installation(i *pb.Installation) {
	if i.CreatesNamespace {
		r.line("first create the namespace %q", r.plan.Namespace)
	}
	r.objects("create", i.Creations)
	r.objects("take up again", i.Adoptions)
	r.objects("delete and create again", i.Replacements)
	r.line("wait until the workloads have rolled out")
}

func (r *renderer) uninstallHelmRelease(u *pb.UninstallHelmRelease) {
	r.name("uninstall", "release/"+u.GetRelease())
	release := r.place("release/"+u.GetRelease(), u.GetContext())
	if u.GetRevision() == 0 {
		r.line("see that there is no %s", release)
	} else {
		r.line("helm uninstall %s, whose latest revision is %d", release, u.GetRevision())
	}
	for _, hook := range u.GetHooks() {
		r.line("run the hook %q", hook)
	}
	r.objects("delete", u.GetDeletions())
	r.objects("keep", u.GetKept())
	r.line("wait until all that is deleted is gone")
}

func (r *renderer) objects(verb string, objects []*pb.ClusterObject) {
	for _, o := range objects {
		r.words(o.GetKind(), o.GetApiVersion(), o.GetNamespace())
		r.line(
			"%s %s %q (%s)",
			verb,
			o.GetKind(),
			o.GetName(),
			strings.TrimSuffix(o.GetApiVersion()+" in "+o.GetNamespace(), " in "),
		)
	}
}

func bracketed(digest string) string {
	if digest == "" {
		return ""
	}
	return " (" + digest + ")"
}
