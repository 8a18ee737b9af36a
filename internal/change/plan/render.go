package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
)

// The wording in this file is hashed into digests that people have approved.
// It can never change: a new fact needs a new line, which older plans lack.

const chosenDigestLine = "the requester chose the digest; the tag may point elsewhere in the registry"

// Render numbers the steps of a Roll or Restart, and writes their names and
// commands. It fails if the text would not say all that the data does.
func Render(p *pb.Plan) error {
	var lastChange *pb.Step
	wayBack := false
	for i, step := range p.Steps {
		step.Number = int32(i + 1)
		if wayBack && !step.WayBack {
			return fmt.Errorf("step %d follows the way back, which must come last", step.Number)
		}
		wayBack = step.WayBack
		r := renderer{plan: p, step: step}
		if err := r.render(); err != nil {
			return fmt.Errorf("step %d %w", step.Number, err)
		}
		if !wayBack && step.GetCheckHealth() == nil {
			lastChange = step
		}
	}
	if lastChange == nil {
		return errors.New("the plan has no step that changes anything")
	}
	for _, reference := range p.Images {
		if strings.ContainsFunc(reference, unicode.IsSpace) {
			return fmt.Errorf("the image %.100q has white space", reference)
		}
		lastChange.Command += "\nthe Roll includes " + reference
	}
	if p.Product != nil {
		lines, err := productLines(p)
		if err != nil {
			return fmt.Errorf("the product's version is malformed: %w", err)
		}
		lastChange.Command += "\n" + strings.Join(lines, "\n")
	}
	if p.Operator+p.SettingsDigest != "" {
		lastChange.Command += fmt.Sprintf("\nit is run by %q, with the settings %q", p.Operator, p.SettingsDigest)
	}
	if p.DigestChosen {
		lastChange.Command += "\n" + chosenDigestLine
	}
	return nil
}

// Check fails unless the text of p, which its digest covers, is what its data renders to.
func Check(p *pb.Plan) error {
	if !kind.TraitsOf(p).ByOperator {
		if typed(p) {
			return errors.New("the plan of an operation has only text")
		}
		return nil
	}
	rendered := proto.CloneOf(p)
	if err := Render(rendered); err != nil {
		return err
	}
	if !proto.Equal(rendered, p) {
		return errors.New("the text of the plan does not say what its steps do")
	}
	return nil
}

// typed reports whether p has any data beside its text.
func typed(p *pb.Plan) bool {
	hasData := func(step *pb.Step) bool { return step.Kind != nil || step.WayBack }
	return p.GetDigestChosen() || p.GetOperator()+p.GetSettingsDigest() != "" || len(p.GetImages()) > 0 ||
		p.GetProduct() != nil || slices.ContainsFunc(p.GetSteps(), hasData)
}

// renderer writes the text of one step.
type renderer struct {
	plan    *pb.Plan
	step    *pb.Step
	lines   []string
	problem error
}

func (r *renderer) name(verb, object string) { r.step.Name = verb + " " + object }

func (r *renderer) line(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

// words refuses white space in values, with which one could pass for other text.
func (r *renderer) words(values ...string) {
	for _, value := range values {
		if strings.ContainsFunc(value, unicode.IsSpace) {
			r.problem = fmt.Errorf("has white space in %.100q", value)
		}
	}
}

func (r *renderer) render() error {
	if r.step.WayBack {
		r.renderWayBack()
	} else {
		r.renderForward()
	}
	r.step.Command = strings.Join(r.lines, "\n")
	return r.problem
}

func (r *renderer) renderForward() {
	switch does := r.step.Kind.(type) {
	case *pb.Step_SetImages:
		r.setImages(does.SetImages)
	case *pb.Step_RestartPods:
		r.name("patch", does.RestartPods.GetWorkload())
		r.line("restart the pods of %s", r.place(does.RestartPods.GetWorkload(), does.RestartPods.GetContext()))
	case *pb.Step_AwaitRollout:
		r.name("await", does.AwaitRollout.GetWorkload())
		r.line("wait until %s has rolled out", r.place(does.AwaitRollout.GetWorkload(), ""))
	case *pb.Step_RunJob:
		r.runJob(does.RunJob)
	case *pb.Step_CheckHealth:
		r.name("check", "health")
		r.line("wait up to %s for a 2xx from %s", does.CheckHealth.GetTimeout().AsDuration(), does.CheckHealth.GetUrl())
	case *pb.Step_RunCommand:
		r.runCommand(does.RunCommand)
	case *pb.Step_DispatchWorkflow:
		r.dispatchWorkflow(does.DispatchWorkflow)
	case *pb.Step_ChangeHelmRelease:
		r.changeHelmRelease(does.ChangeHelmRelease)
	case *pb.Step_CommitValues:
		r.commitValues(does.CommitValues)
	case *pb.Step_AwaitSync:
		r.awaitSync(does.AwaitSync)
	case *pb.Step_UninstallHelmRelease:
		r.uninstallHelmRelease(does.UninstallHelmRelease)
	case *pb.Step_CommitFiles:
		r.commitFiles(does.CommitFiles)
	case *pb.Step_AwaitAbsence:
		r.awaitAbsence(does.AwaitAbsence)
	case *pb.Step_HandOver:
		r.name("hand", "over")
		r.line("hand this to its site in a bundle; a person there sees the real plan, and agrees to it")
		if does.HandOver.GetDeleteData() {
			r.line("and delete its data")
		}
	default:
		r.problem = errors.New("is of a kind that this release does not know; upgrade all services")
	}
}

func (r *renderer) renderWayBack() {
	restore := r.step.GetSetImages()
	await := r.step.GetAwaitRollout()
	switch {
	case restore != nil && restore.Context == "":
		r.name("restore", restore.Workload)
		r.line("only if a step above fails: put the images of %s back", r.place(restore.Workload, ""))
		r.changes(restore.Changes)
	case r.step.GetChangeHelmRelease() != nil, r.step.GetCommitValues() != nil, r.step.GetAwaitSync() != nil,
		r.step.GetUninstallHelmRelease() != nil, r.step.GetCommitFiles() != nil, r.step.GetAwaitAbsence() != nil:
		r.line("only if a step above fails:")
		r.renderForward()
	case await != nil:
		r.name("settle", await.Workload)
		r.line("only then: wait until %s has rolled out", r.place(await.Workload, ""))
	default:
		r.problem = errors.New("cannot be part of the way back")
	}
}

func (r *renderer) place(object, context string) string {
	r.words(object)
	if context == "" {
		return object
	}
	return fmt.Sprintf("%s in context %q", object, context)
}

func (r *renderer) changes(changes []*pb.ImageChange) {
	for _, c := range changes {
		r.words(c.Container, c.From, c.To)
		change := changeOf(c)
		if !proto.Equal(change.Proto(), c) {
			r.problem = fmt.Errorf("has a malformed change of the container %.100q", c.Container)
		}
		r.line("%s", change)
	}
}

func (r *renderer) setImages(s *pb.SetImages) {
	r.name("patch", s.GetWorkload())
	place := r.place(s.GetWorkload(), s.GetContext())
	if len(s.GetChanges()) == 0 {
		r.line("leave %s, which already names this image", place)
		return
	}
	r.line("set the images of %s", place)
	r.changes(s.Changes)
}

func (r *renderer) runJob(job *pb.RunJob) {
	r.words(job.GetTemplate(), job.GetSpecDigest())
	if k := kind.Of(r.plan); k == kind.Job || k == kind.Retire {
		r.name("run", job.GetTemplate())
		r.line("run a copy of %s once, with the spec %s", job.GetTemplate(), job.GetSpecDigest())
		return
	}
	r.name("migrate", job.GetTemplate())
	r.line("run a copy of %s once, on %s", job.GetTemplate(), r.plan.Image)
	r.line("with the spec %s", job.GetSpecDigest())
	if r.step.Destructive {
		r.line("it is irreversible")
	}
}

func (r *renderer) runCommand(command *pb.RunCommand) {
	r.words(command.GetName(), command.GetFileDigest())
	r.name("run", command.GetName())
	switch kind.Of(r.plan) {
	case kind.Roll:
		r.line("roll %s to %s", r.plan.Deployment, r.plan.Image)
	case kind.Install:
		r.line("install %s at %s", r.plan.Deployment, r.plan.Image)
	case kind.Retire:
		r.line("retire %s", r.plan.Deployment)
	case kind.Restart, kind.Job, kind.Operation, kind.None:
		r.line("restart %s", r.plan.Deployment)
	}
	if command.GetDeleteData() {
		r.line("and delete its data")
	}
	r.line("with commands/%s (%s)", command.GetName(), command.GetFileDigest())
}

func (r *renderer) dispatchWorkflow(w *pb.DispatchWorkflow) {
	r.words(w.GetWorkflow(), w.GetRepository(), w.GetRef(), w.GetImage())
	r.name("run", w.GetWorkflow())
	r.line("dispatch the workflow %s of %s at %s", w.GetWorkflow(), w.GetRepository(), w.GetRef())
	r.line("with kind %s, deployment %s and image %s", r.plan.Kind, r.plan.Deployment, w.GetImage())
}
