package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Effects are what a plan does, as far as any rule cares. Rules read these, and never a plan's steps.
// They leave out the way back, which only undoes them.
type Effects struct {
	// To is the version that a Roll moves to.
	To version.Version
	// From is the version that it moves away from, with all that going back to it takes.
	// It is not known if the plan does not say, or changes nothing.
	From version.Version
	// Left has each version of the record's images that it is seen to move away from. One without a name may be any.
	Left []version.Version
	// Changed has each image that it is seen to replace, also those that are not the record's.
	Changed []image.Ref
	// Observed: it was made from a look at what runs, so Left is all that it replaces.
	Observed bool
	// Migrates: it runs a job. Irreversible: that job cannot be undone, or a product version that it applies.
	Migrates, Irreversible bool
	// Destroys: a step is destructive, or of a kind that this release does not know.
	Destroys bool
	// Reconfigures: beside the version, it applies the record's present chart and values.
	Reconfigures bool
	// KeepsVersion: it changes only what is beside the version.
	KeepsVersion bool
	// AwaitsMerge: it waits for people to merge a pull request.
	AwaitsMerge bool
	// Unseen: it hands its change to something else, and does not look at what becomes of it.
	Unseen bool
	// ByTagAlone: it writes a version down without the digest that the plan names.
	ByTagAlone bool
	// Offline: it hands its change to a site that only files reach.
	Offline bool
	// UndoesItself: it has a way back, which it takes after a failure.
	UndoesItself bool
	// Sources are the repositories that it writes to, which an owner's limits must allow.
	Sources []string
}

// StepEffects are what one step does.
type StepEffects struct {
	// SetsVersion: the step names what it replaces, or says that it replaces nothing.
	SetsVersion bool
	// AwaitsMerge: it waits for people to merge a pull request.
	AwaitsMerge bool

	// replaces has the images that it moves away from. A step that knows their whole version has start instead.
	replaces []image.Ref
	start    *version.Version
	// alsoReplaces has images that change with that version, whether or not they are part of it.
	alsoReplaces []image.Ref
	// replacesAny is true if what it replaces is left to a default, which may be any version.
	replacesAny                               bool
	migrates, reconfigures, destroys, unknown bool
	// delegates is true if something else carries its change out, and awaitsDelegate if it waits for that.
	delegates, awaitsDelegate bool
	handsOver                 bool
	source                    string
	// writes has the values that it puts in a file.
	writes []string
}

// EffectsOfStep is the one place that knows what each kind of step does. A kind that is missing here counts as destructive.
func EffectsOfStep(step *pb.Step) (e StepEffects) {
	switch does := step.GetKind().(type) {
	case nil: // The step of an operation has only its text, and its own word for being destructive.
	case *pb.Step_RestartPods, *pb.Step_AwaitRollout, *pb.Step_CheckHealth:
	case *pb.Step_RunCommand, *pb.Step_DispatchWorkflow: // They cannot say what they replace.
	case *pb.Step_SetImages:
		e.SetsVersion = true
		for _, change := range Changes(step) {
			e.replaces = append(e.replaces, change.From)
		}
	case *pb.Step_RunJob:
		e.migrates = true
	case *pb.Step_ChangeHelmRelease:
		h := does.ChangeHelmRelease
		e.SetsVersion = true
		e.reconfigures = h.GetToRevision() == 0
		if h.GetInstallation() != nil {
			break // It replaces nothing.
		}
		// A chart's other images have versions of their own, so its changes of images say nothing.
		e.start = &version.Version{Tag: h.GetFromTag(), Digest: h.GetFromDigest(), Revision: h.GetFromRevision()}
		for _, workload := range h.GetWorkloads() {
			for _, change := range workload.Changes {
				e.alsoReplaces = append(e.alsoReplaces, image.Parse(change.From))
			}
		}
	case *pb.Step_CommitValues:
		c := does.CommitValues
		e.SetsVersion = true
		e.AwaitsMerge = c.GetPullRequest()
		e.replaces = image.ParseAll(c.GetReplaces())
		e.replacesAny = len(e.replaces) == 0
		e.delegates = true
		e.source = c.GetRepository()
		for _, value := range c.GetValues() {
			e.writes = append(e.writes, value.To)
		}
	case *pb.Step_UninstallHelmRelease:
		e.destroys = true
	case *pb.Step_CommitFiles:
		c := does.CommitFiles
		e.SetsVersion = !c.GetRemoves()
		e.destroys = c.GetRemoves()
		e.AwaitsMerge = c.GetPullRequest()
		e.delegates = true
		e.source = c.GetRepository()
	case *pb.Step_HandOver:
		e.handsOver = true
	case *pb.Step_AwaitSync, *pb.Step_AwaitAbsence:
		e.awaitsDelegate = true
	default:
		e.unknown = true
	}
	return e
}

// EffectsOf returns what a plan does. The plan may be nil.
func EffectsOf(p *pb.Plan) Effects {
	e := Effects{
		To:           version.OfImages(image.Parse(p.GetImage()), image.ParseAll(p.GetImages())...),
		Destroys:     slices.ContainsFunc(p.GetSteps(), (*pb.Step).GetDestructive),
		UndoesItself: len(Forward(p)) < len(p.GetSteps()),
	}
	var replaced []image.Ref
	var start *version.Version
	var delegates, awaitsDelegate bool
	for _, step := range Forward(p) {
		does := EffectsOfStep(step)
		e.Observed = e.Observed || does.SetsVersion
		e.Offline = e.Offline || does.handsOver
		e.Migrates = e.Migrates || does.migrates
		e.Irreversible = e.Irreversible || does.migrates && step.Destructive
		e.Destroys = e.Destroys || does.destroys || does.unknown
		e.Reconfigures = e.Reconfigures || does.reconfigures
		e.AwaitsMerge = e.AwaitsMerge || does.AwaitsMerge
		e.ByTagAlone = e.ByTagAlone || len(does.writes) > 0 && !strings.Contains(fmt.Sprint(does.writes), e.To.Digest)
		delegates = delegates || does.delegates
		awaitsDelegate = awaitsDelegate || does.awaitsDelegate
		replaced = append(replaced, does.replaces...)
		e.Changed = slices.Concat(e.Changed, does.replaces, does.alsoReplaces)
		start = cmp.Or(start, does.start)
		if does.replacesAny {
			e.Left = append(e.Left, version.Version{})
		}
		if does.source != "" {
			e.Sources = append(e.Sources, does.source)
		}
	}
	e.Unseen = delegates && !awaitsDelegate
	for _, ref := range replaced {
		e.Left = append(e.Left, version.OfImages(ref))
	}
	e.From = before(e.To, replaced)
	if start != nil {
		e.From = *start
		e.Left = append(e.Left, *start)
		e.KeepsVersion = start.SameName(e.To)
	}
	if change := p.GetProduct(); change != nil {
		e.takeProduct(change, len(replaced) > 0 || start != nil)
	}
	return e
}

// takeProduct puts the product's version in place of the images that the steps replace, which are only its parts.
func (e *Effects) takeProduct(change *pb.ProductChange, replacesAny bool) {
	from := version.Version{Tag: change.FromTag, Digest: change.FromDigest, Revision: e.From.Revision}
	e.Irreversible = e.Irreversible || len(change.Irreversible) > 0
	e.Destroys = e.Destroys || len(change.GoesBackAcross) > 0
	e.ByTagAlone = false
	e.From = version.Version{}
	e.Left = nil
	for _, tag := range change.FromParts {
		e.Left = append(e.Left, version.Named(tag))
	}
	if len(e.Left) == 0 && (replacesAny || !from.Equal(e.To)) {
		e.From = from
		e.Left = []version.Version{from}
	}
}

// before returns a version as it was before some of its images were replaced. It is not known if none were.
func before(to version.Version, replaced []image.Ref) (from version.Version) {
	if len(replaced) == 0 {
		return from
	}
	from = to.Own()
	for i, ref := range to.Artifacts() {
		was, found := ref.Find(replaced)
		was.Repository = ref.Repository
		switch {
		case !found: // Perhaps only a migration runs it.
		case i == 0:
			from = version.OfImages(was)
		case version.OfImages(was).Known():
			from.Further = append(from.Further, was)
		}
	}
	return from
}

// GoesBack returns the first version that the plan leaves for an older one, if there is one.
func (e Effects) GoesBack(order version.Order) (from version.Version, ok bool) {
	for _, left := range e.Left {
		if order.Newer(left, e.To) {
			return left, true
		}
	}
	return from, false
}

// PassesOver returns what a plan that is meant to take a bad version away would replace instead, if it finds none of that.
func (e Effects) PassesOver(bad version.Version) (other version.Version, ok bool) {
	mayBeBad := func(v version.Version) bool { return v.Tag == "" || v.SameName(bad) }
	isBad := func(ref image.Ref) bool {
		_, ours := ref.Find(e.To.Artifacts())
		return ours && version.OfImages(ref).SameName(bad)
	}
	if slices.ContainsFunc(e.Left, mayBeBad) || slices.ContainsFunc(e.Changed, isBad) {
		return other, false
	}
	for _, left := range e.Left {
		if !e.To.Includes(left.In(cmp.Or(left.Repository, e.To.Repository))) {
			return left, true
		}
	}
	return other, false
}

// OnlyApply reports whether a release's plans all keep the version that runs, and only apply
// their records' values. A member that has no plan does not count.
func OnlyApply(plans []*pb.Plan) bool {
	plans = slices.DeleteFunc(slices.Clone(plans), func(p *pb.Plan) bool { return p == nil })
	return len(plans) > 0 && !slices.ContainsFunc(plans, func(p *pb.Plan) bool { return !EffectsOf(p).KeepsVersion })
}
