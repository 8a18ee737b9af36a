// Package plan is what an approval binds.
//
// The steps of a Roll or Restart are data: each has a kind, from which [EffectsOf] works out
// what the plan does, and rules read only that. [Render] writes a step's name and command from its data, and the digest
// is a hash of this text, which is what a person reads. No two plans that pass
// [Check] have the same text, so the digest binds the data too.
package plan

import (
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/wire"
)

// Digest returns what an approval of p binds.
func Digest(p *pb.Plan) string { return Wire(p).Digest() }

// Wire returns p as the lane carries it.
func Wire(p *pb.Plan) wire.Plan {
	w := wire.Plan{
		Kind: p.GetKind(), Deployment: p.GetDeployment(), Namespace: p.GetNamespace(), Image: p.GetImage(),
		Executor: p.GetExecutor(), Notes: p.GetNotes(),
	}
	for _, s := range p.GetSteps() {
		step := wire.Step{Number: s.Number, Name: s.Name, Command: s.Command, Destructive: s.Destructive}
		for _, t := range s.Targets {
			step.Targets = append(step.Targets, wire.Target{Label: t.Label, Query: t.Query, Count: t.Count})
		}
		w.Steps = append(w.Steps, step)
	}
	return w
}

// Proto returns w as the API carries it.
func Proto(w wire.Plan) *pb.Plan {
	p := &pb.Plan{
		Kind:       w.Kind,
		Deployment: w.Deployment,
		Namespace:  w.Namespace,
		Image:      w.Image,
		Executor:   w.Executor,
		Notes:      w.Notes,
	}
	for _, s := range w.Steps {
		step := &pb.Step{Number: s.Number, Name: s.Name, Command: s.Command, Destructive: s.Destructive}
		for _, t := range s.Targets {
			step.Targets = append(step.Targets, &pb.StepTarget{Label: t.Label, Query: t.Query, Count: t.Count})
		}
		p.Steps = append(p.Steps, step)
	}
	return p
}
