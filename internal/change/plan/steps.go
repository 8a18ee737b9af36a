package plan

import (
	"fmt"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Change is a [pb.ImageChange] with its references taken apart.
type Change struct {
	Container string
	Init      bool
	From, To  image.Ref
}

// String returns the change as a line of a step's command.
func (c Change) String() string {
	role := "container"
	if c.Init {
		role = "init container"
	}
	return fmt.Sprintf("%s %s: %s -> %s", role, c.Container, c.From, c.To)
}

// Reversed returns the change that undoes c.
func (c Change) Reversed() Change {
	c.From, c.To = c.To, c.From
	return c
}

// Proto returns the change as the API carries it.
func (c Change) Proto() *pb.ImageChange {
	return &pb.ImageChange{Container: c.Container, Init: c.Init, From: c.From.String(), To: c.To.String()}
}

func changeOf(c *pb.ImageChange) Change {
	return Change{Container: c.Container, Init: c.Init, From: image.Parse(c.From), To: image.Parse(c.To)}
}

// Changes returns the image changes that the steps make.
func Changes(steps ...*pb.Step) (changes []Change) {
	for _, step := range steps {
		for _, w := range append([]*pb.SetImages{step.GetSetImages()}, step.GetChangeHelmRelease().GetWorkloads()...) {
			for _, change := range w.GetChanges() {
				changes = append(changes, changeOf(change))
			}
		}
	}
	return changes
}

// Forward returns the steps that run if nothing fails.
func Forward(p *pb.Plan) []*pb.Step {
	if i := slices.IndexFunc(p.GetSteps(), (*pb.Step).GetWayBack); i >= 0 {
		return p.Steps[:i]
	}
	return p.GetSteps()
}
