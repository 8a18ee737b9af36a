package gitops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/git/versions"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
)

// maxList bounds a list within a message.
const maxList = 500

// planFiles adds the commit of an Install or a Retire.
func (c *committer) planFiles(ctx context.Context, p *pb.Plan) error {
	b, head, err := c.head(ctx, c.planningSince())
	if err != nil {
		return err
	}
	present, err := head.List(c.dir())
	if err != nil {
		return err
	}
	commit := &pb.CommitFiles{
		Repository:  c.settings.Repository,
		Branch:      c.settings.Branch,
		PullRequest: c.settings.PullRequest,
		Removes:     kind.TraitsOf(c.Work).Removes,
		DeleteData:  c.Work.DeleteData,
	}
	var files map[string][]byte
	if commit.Removes {
		files, err = c.filesToRemove(head, present, p)
	} else {
		files, err = c.filesToAdd(head, present)
	}
	if err != nil {
		return err
	}
	isBase := false
	for _, name := range slices.Sorted(maps.Keys(files)) {
		commit.Files = append(commit.Files, &pb.GitFile{Path: name, Digest: digestOf(files[name])})
		isBase = isBase || slices.Contains(kustomizationNames, strings.TrimPrefix(name, c.dir()+"/"))
	}
	switch parent := kustomizationIn(head, path.Dir(c.dir())); {
	case parent != "" && (isBase || commit.Removes):
		commit.Kustomization = parent
		commit.Entry = path.Base(c.dir())
	case parent != "":
		p.Notes = append(
			p.Notes,
			fmt.Sprintf("Warning: %s will not list the files, since the template has no kustomization.", parent),
		)
	}
	if _, err := (&change{files: commit, render: c.render}).fileEdits(draft{head: head}); err != nil {
		return err
	}
	p.Steps = append(p.Steps, &pb.Step{Kind: &pb.Step_CommitFiles{CommitFiles: commit}, Destructive: commit.Removes})
	p.Notes = append(p.Notes, c.fileNotes(commit)...)
	return c.checkWriting(ctx, b, head, p)
}

func (c *committer) filesToAdd(head *git.Commit, present []string) (map[string][]byte, error) {
	files, err := c.render(head)
	if err != nil {
		return nil, err
	}
	for _, name := range present {
		if taken := path.Join(c.dir(), name); files[taken] != nil {
			return nil, fmt.Errorf(
				"an Install takes over nothing, and the branch already has %s; use `fleetlane roll`",
				taken,
			)
		}
	}
	_, places, err := c.query().Read(files[c.settings.File])
	c.movesChart = c.Record.FollowsProduct() && versions.NamesChart(places)
	return files, err
}

// filesToRemove returns those of the install's that the template has too. Others may be anybody's.
func (c *committer) filesToRemove(head *git.Commit, present []string, p *pb.Plan) (map[string][]byte, error) {
	names, err := c.templateNames(head)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	var staying []string
	for _, name := range present {
		own := path.Join(c.dir(), name)
		if !slices.Contains(names, name) {
			staying = append(staying, own)
		} else if files[own], err = head.Read(own); err != nil {
			return nil, err
		}
	}
	if len(staying) > 0 {
		p.Notes = append(
			p.Notes,
			fmt.Sprintf("It keeps %s, which the template does not have.", text.Line(text.List(staying, maxList))),
		)
	}
	return files, nil
}

func (c *committer) fileNotes(commit *pb.CommitFiles) (notes []string) {
	var paths []string
	for _, file := range commit.Files {
		paths = append(paths, file.Path)
	}
	switch listed := text.Line(text.List(paths, maxList)); {
	case !commit.Removes:
		notes = append(notes, fmt.Sprintf("It adds %s, from %s.", listed, c.settings.Template))
	case len(paths) == 0:
		notes = append(notes, "Its files are gone already.")
	default:
		notes = append(notes, fmt.Sprintf("Warning: it removes %s.", listed))
	}
	if c.settings.Observe == nil {
		notes = append(notes, "The record has no observe, so nothing will show whether the cluster follows.")
	}
	return notes
}

func (c *committer) planRetire(ctx context.Context, p *pb.Plan) error {
	if !c.Work.DeleteData {
		p.Notes = append(
			p.Notes,
			"Warning: without observe, it cannot be seen whether the sync would delete volumes and Secrets.",
		)
	}
	return c.planFiles(ctx, p)
}

// planRetire refuses where it could not keep its word on the data: only the sync deletes, and by rules of its own.
func (o observer) planRetire(ctx context.Context, p *pb.Plan) error {
	namespace, err := o.namespace()
	if err != nil {
		return err
	}
	exposed, err := prunable(ctx, namespace)
	switch listed := text.Line(text.List(exposed, maxList)); {
	case kube.Forbidden(err):
		p.Notes = append(
			p.Notes,
			"Warning: the operator may not list volumes and Secrets, so it cannot see whether the sync would delete any.",
		)
	case err != nil:
		return err
	case len(exposed) > 0 && o.Work.DeleteData:
		p.Notes = append(p.Notes, fmt.Sprintf("Warning: the sync may delete %s, whose data is then lost.", listed))
	case len(exposed) > 0:
		return fmt.Errorf(
			"the sync could delete %s; annotate each with %s, or ask with --delete-data",
			listed,
			protections,
		)
	}
	if err := o.planFiles(ctx, p); err != nil {
		return err
	}
	p.Namespace = namespace.Name()
	for _, name := range o.settings.Observe.Workloads {
		p.Steps = append(p.Steps, o.awaitingAbsence(name.String()))
	}
	return nil
}

func (o observer) awaitingAbsence(name string) *pb.Step {
	await := &pb.AwaitAbsence{Workload: name, Context: o.settings.Observe.Context}
	return &pb.Step{Kind: &pb.Step_AwaitAbsence{AwaitAbsence: await}}
}

// planInstall also takes up where a failed one has left its files, and then only sets their version.
func (o observer) planInstall(ctx context.Context, p *pb.Plan) error {
	seen, err := o.Observe(ctx)
	if err != nil {
		return err
	}
	_, _, err = o.file(ctx, o.planningSince())
	switch isNew := errors.Is(err, git.ErrNoFile); {
	case isNew && !observe.Of(seen, nil, time.Time{}).Gone():
		return errors.New("an Install takes over nothing, and the cluster already has the record's workloads")
	case isNew:
		err = o.planFiles(ctx, p)
	case err != nil:
	case seen.Readiness.GetReady() || o.EverRolled:
		return fmt.Errorf("%s is installed already, from %s; use `fleetlane roll`", o.Record.ID, o.settings.File)
	default:
		p.Notes = append(
			p.Notes,
			"Warning: its files are there already, and have never been seen to work. Only their version is set.",
		)
		err = o.planValues(ctx, p)
	}
	if err != nil {
		return err
	}
	p.Namespace = o.settings.Observe.Namespace
	for _, name := range o.settings.Observe.Workloads {
		await := &pb.AwaitSync{
			Workload: name.String(),
			Context:  o.settings.Observe.Context,
			Images:   image.Strings(o.Images()),
		}
		p.Steps = append(p.Steps, &pb.Step{Kind: &pb.Step_AwaitSync{AwaitSync: await}})
	}
	return nil
}

// undoInstall removes the files that an Install has added. If it has added none, there is no way back.
func (o observer) undoInstall(forward []*pb.Step) []*pb.Step {
	added := forward[0].GetCommitFiles()
	if added == nil {
		return nil
	}
	steps := []*pb.Step{{Kind: &pb.Step_CommitFiles{CommitFiles: reversedFiles(added)}}}
	for _, name := range o.settings.Observe.Workloads {
		steps = append(steps, o.awaitingAbsence(name.String()))
	}
	return steps
}

// Leftovers implements [executor.Surveyor].
func (c *committer) Leftovers(ctx context.Context, begun []*pb.Step) (left []string, err error) {
	_, head, err := c.head(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	for _, step := range begun {
		for _, file := range step.GetCommitFiles().GetFiles() {
			if _, err := head.Read(file.Path); err == nil {
				left = append(left, "the file "+file.Path)
			}
		}
	}
	return left, nil
}
