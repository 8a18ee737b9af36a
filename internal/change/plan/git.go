package plan

import pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

// As in render.go, the wording below is hashed into digests and can never change.

func (r *renderer) commitValues(c *pb.CommitValues) {
	r.words(c.GetRepository(), c.GetBranch())
	r.words(c.GetReplaces()...)
	r.name("commit", c.GetFile())
	r.commitTo(c.GetRepository(), c.GetBranch(), c.GetPullRequest())
	r.line("in the file %q", c.GetFile())
	for _, v := range c.GetValues() {
		if v.From == v.To {
			r.line("  %q: %q", v.Path, v.From)
			continue
		}
		r.line("- %q: %q", v.Path, v.From)
		r.line("+ %q: %q", v.Path, v.To)
	}
	for _, reference := range c.GetReplaces() {
		r.line("it now names %s", reference)
	}
}

func (r *renderer) awaitSync(a *pb.AwaitSync) {
	r.words(a.GetImages()...)
	r.name("await", a.GetWorkload())
	r.line("wait until %s is synced and has rolled out", r.place(a.GetWorkload(), a.GetContext()))
	for _, reference := range a.GetImages() {
		r.line("with %s", reference)
	}
	if a.GetChart() != "" {
		r.words(a.GetChart())
		r.line("from the chart %s", a.GetChart())
	}
}

func (r *renderer) commitFiles(c *pb.CommitFiles) {
	r.words(c.GetRepository(), c.GetBranch())
	r.name("commit", "the files")
	r.commitTo(c.GetRepository(), c.GetBranch(), c.GetPullRequest())
	verb, sign := "add", "+"
	if c.GetRemoves() {
		verb, sign = "remove", "-"
	}
	for _, file := range c.GetFiles() {
		r.words(file.GetDigest())
		r.line("%s the file %q (%s)", verb, file.GetPath(), file.GetDigest())
	}
	if c.GetKustomization()+c.GetEntry() != "" {
		r.line("in the resources of %q", c.GetKustomization())
		r.line("%s %q", sign, c.GetEntry())
	}
	if c.GetDeleteData() {
		r.line("the sync may then delete volumes and Secrets")
	}
}

func (r *renderer) commitTo(repository, branch string, pullRequest bool) {
	if pullRequest {
		r.line("open a pull request into %s of %s, and wait until it is merged", branch, repository)
	} else {
		r.line("push a commit to %s of %s", branch, repository)
	}
}

func (r *renderer) awaitAbsence(a *pb.AwaitAbsence) {
	r.name("await", "the end of "+a.GetWorkload())
	r.line("wait until %s is gone", r.place(a.GetWorkload(), a.GetContext()))
}
