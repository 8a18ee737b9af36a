package release

import (
	"fmt"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/wire"
)

// Digest returns what an approval of r binds.
func Digest(r *pb.Release) string {
	bound := binding{id: r.Id, reverts: r.Reverts, image: r.Image + ":" + r.ImageTag}
	if r.Kind != "" {
		bound.work = fmt.Sprintf("%q %q", r.Kind, r.Target)
	}
	if r.DeleteData {
		bound.work += " with their data"
	}
	if r.StartTime != nil {
		bound.work += " from " + r.StartTime.AsTime().Format(time.RFC3339Nano)
	}
	for _, wave := range r.Waves {
		bound.waves = append(bound.waves, bindWave(wave))
	}
	return bound.digest()
}

// binding is all that a release's digest covers. People have approved such digests, so no byte of it can change.
type binding struct {
	id, reverts, image string
	// work is the kind and the target of a release that is no Roll or revert, and any time at which it starts.
	work  string
	waves []waveBinding
}

type waveBinding struct {
	limits  string
	members []string
}

func bindWave(wave *pb.Wave) waveBinding {
	bound := waveBinding{
		limits: fmt.Sprint(wave.Parallelism, wave.Soak.AsDuration().Nanoseconds(), wave.ToleratedFailures),
	}
	if wave.Gate {
		bound.limits += " gate"
	}
	if wave.CatchUp {
		bound.limits += " catch-up"
	}
	for _, check := range wave.GateChecks {
		bound.limits += " gate:" + check
	}
	for _, m := range wave.Members {
		facts := []string{m.Deployment, m.ActionId, m.To.GetTag(), m.To.GetDigest(), m.PlanDigest}
		bound.members = append(bound.members, fmt.Sprintf("%q", facts))
	}
	return bound
}

// digest borrows the encoding of a plan, with a step for each wave, since that keeps any two lists of texts apart.
// Which of a plan's fields holds what has no meaning.
func (b binding) digest() string {
	p := wire.Plan{Kind: ApprovalKind, Deployment: b.id, Namespace: b.reverts, Image: b.image, Executor: b.work}
	for i, wave := range b.waves {
		step := wire.Step{Number: int32(i + 1), Command: wave.limits}
		for _, member := range wave.members {
			step.Targets = append(step.Targets, wire.Target{Query: member})
		}
		p.Steps = append(p.Steps, step)
	}
	return p.Digest()
}
