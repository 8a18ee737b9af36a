package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/kube"
)

// name gives each install an id that no record has, or finds the record that it has already.
func name(installs []*Install, cfg Config) {
	taken := map[string]bool{"defaults": true, "freezes": true}
	for _, r := range cfg.Existing.Records {
		taken[strings.ToLower(r.ID)] = true
	}
	perNamespace := map[string]int{}
	for _, in := range installs {
		perNamespace[in.namespace]++
	}
	for _, in := range installs {
		id := in.namespace
		if perNamespace[in.namespace] > 1 && in.release != "" {
			id += "-" + in.release
		}
		covers := func(r *fleet.Record) bool { return in.isRecordedBy(r, id, cfg) }
		if i := slices.IndexFunc(cfg.Existing.Records, covers); i >= 0 {
			in.RecordedAs = cfg.Existing.Records[i].ID
			continue
		}
		in.Record.ID = fmt.Sprintf("%.63s", id)
		for n := 2; taken[in.Record.ID]; n++ {
			in.Record.ID = fmt.Sprintf("%.58s-%d", id, n)
		}
		taken[in.Record.ID] = true
	}
}

// isRecordedBy goes by where the record's executor acts. If that does not say, it goes by the id.
func (in *Install) isRecordedBy(r *fleet.Record, id string, cfg Config) bool {
	if h := r.Executor.Helm; h != nil {
		return h.Context == cfg.Context && h.Namespace == in.namespace && h.Release == in.release
	}
	k := r.Executor.Kubernetes
	if g := r.Executor.Git; g != nil && g.Observe != nil {
		k = &fleet.Kubernetes{
			Context:   g.Observe.Context,
			Namespace: g.Observe.Namespace,
			Workloads: g.Observe.Workloads,
		}
	}
	if k != nil {
		listed := func(w *kube.Workload) bool { return slices.Contains(k.Workloads, w.Name) }
		return k.Context == cfg.Context && k.Namespace == in.namespace &&
			slices.ContainsFunc(in.running(cfg.anchors()...), listed)
	}
	return strings.EqualFold(r.ID, id)
}
