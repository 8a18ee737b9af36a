package revision

import (
	"archive/zip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/text"
)

// maxReplayed bounds the commits that are read again to tell which made what, and maxReplayedFacts the work of that.
const (
	maxReplayed      = 50
	maxReplayedFacts = 200_000
)

// Commit names one. Its author is what Git was told, which nothing has verified.
type Commit struct{ ID, Author string }

// Files are some that people edit, and the way to learn what they say.
type Files struct {
	// Paths are files or directories. The first one decides which checkout is meant.
	Paths []string
	// InForce returns what they were last read to say, by the name of each fact.
	InForce func() map[string]string
	// Read returns the same for a copy of them, whose paths are in the same order.
	Read func(paths []string) (map[string]string, error)
}

// Blame knows which commits have changed the facts of some files. The zero value knows of none.
type Blame struct {
	// Head is the commit that was checked out, from which the next blame starts.
	Head string
	// sole is set if one commit has made all changes. Otherwise makers has the commits by fact.
	sole   []Commit
	makers map[string][]Commit
}

// Of returns the commits that have changed a fact, oldest first. It returns none for a change that is not committed,
// and wherever Git cannot tell.
func (b Blame) Of(fact string) []Commit {
	if b.sole != nil {
		return b.sole
	}
	return b.makers[fact]
}

// BlameSince looks at the commits that have touched the files since an earlier head, which may be empty.
func BlameSince(earlier string, files Files) Blame {
	c, err := checkoutOf(files.Paths)
	if err != nil {
		return Blame{}
	}
	var blame Blame
	if blame.Head, err = git(c.top, "rev-parse", "--verify", "HEAD"); err != nil {
		return Blame{}
	}
	if earlier == "" || earlier == blame.Head {
		return blame
	}
	commits := c.commitsBetween(earlier, blame.Head)
	if len(commits) == 1 && c.follows(earlier, blame.Head) && c.isClean() {
		blame.sole = commits
	} else if len(commits) > 0 && len(commits) <= maxReplayed {
		blame.makers, _ = c.replay(commits, blame.Head, files) // A commit that cannot be read leaves all unknown.
	}
	return blame
}

// checkout is the one that has some files.
type checkout struct {
	top string
	// paths are the files', in their order. Those within the checkout are relative to its top, and also in inside.
	paths, inside []string
}

func checkoutOf(paths []string) (c checkout, err error) {
	resolved := make([]string, len(paths))
	for i, path := range paths {
		if resolved[i], err = resolve(path); err != nil {
			return c, err
		}
	}
	dir := resolved[0]
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		dir = filepath.Dir(dir)
	}
	if c.top, err = git(dir, "rev-parse", "--show-toplevel"); err != nil {
		return c, err
	}
	for _, path := range resolved {
		if within, err := filepath.Rel(c.top, path); err == nil && filepath.IsLocal(within) {
			path = within
			c.inside = append(c.inside, within)
		}
		c.paths = append(c.paths, path)
	}
	return c, nil
}

// resolve follows the links in a path, whose last element may be missing.
func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target, nil
	}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(dir, filepath.Base(path)), nil
	}
	return path, err
}

// about runs Git on the files.
func (c checkout) about(args ...string) (string, error) {
	return git(c.top, slices.Concat([]string{"--literal-pathspecs"}, args, []string{"--"}, c.inside)...)
}

// commitsBetween leaves merges out, so that a change is named after whoever made it, and not whoever merged it.
func (c checkout) commitsBetween(earlier, head string) (commits []Commit) {
	log, _ := c.about(
		"log",
		"--reverse",
		"--no-merges",
		"--no-show-signature",
		"--format=%H %an <%ae>",
		earlier+".."+head,
	)
	for line := range strings.Lines(log) {
		id, author, _ := strings.Cut(strings.TrimSpace(line), " ")
		commits = append(commits, Commit{ID: id, Author: text.Clip(text.Line(author), 200)})
	}
	return commits
}

// follows reports whether head has come from earlier in a straight line. A merge may have changes of its own.
func (c checkout) follows(earlier, head string) bool {
	_, unrelated := git(c.top, "merge-base", "--is-ancestor", earlier, head)
	merges, err := c.about("log", "--merges", "--format=%H", earlier+".."+head)
	return unrelated == nil && err == nil && merges == ""
}

func (c checkout) isClean() bool {
	changes, err := c.about("status", "--porcelain", "--ignored", "--untracked-files=all")
	return changes == "" && err == nil
}

// replay reads the files before and after each commit. It leaves out the facts that are not as head has them.
func (c checkout) replay(commits []Commit, head string, files Files) (map[string][]Commit, error) {
	inForce := files.InForce()
	if len(inForce)*len(commits) > maxReplayedFacts {
		return nil, errors.New("there is too much to read again")
	}
	makers := map[string][]Commit{}
	for _, commit := range commits {
		before, unreadBefore := c.factsAt(commit.ID+"^", files)
		after, unreadAfter := c.factsAt(commit.ID, files)
		if err := errors.Join(unreadBefore, unreadAfter); err != nil {
			return nil, err
		}
		for _, fact := range Differing(before, after) {
			makers[fact] = append(makers[fact], commit)
		}
	}
	committed, err := c.factsAt(head, files)
	if err != nil {
		return nil, err
	}
	for _, fact := range Differing(committed, inForce) {
		delete(makers, fact)
	}
	return makers, nil
}

func (c checkout) factsAt(commit string, files Files) (map[string]string, error) {
	copied, err := os.MkdirTemp("", "fleetlane-revision-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(copied)
	present, err := c.about("ls-tree", "--name-only", "-z", commit)
	if err != nil || present == "" {
		return nil, err
	}
	zipped := filepath.Join(copied, "files.zip")
	c.inside = strings.Split(strings.TrimSuffix(present, "\x00"), "\x00")
	if _, err := c.about("archive", "--format=zip", "-0", "--output", zipped, commit); err != nil {
		return nil, err
	}
	archive, err := zip.OpenReader(zipped)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	top := filepath.Join(copied, "files")
	if err := os.CopyFS(top, archive); err != nil {
		return nil, err
	}
	paths := slices.Clone(c.paths)
	for i, path := range paths {
		if !filepath.IsAbs(path) {
			paths[i] = filepath.Join(top, path)
		}
	}
	return files.Read(paths)
}

// Differing returns the names of the facts that differ, in order.
func Differing(before, after map[string]string) (names []string) {
	for name, value := range before {
		if after[name] != value {
			names = append(names, name)
		}
	}
	for name, value := range after {
		if _, known := before[name]; !known && value != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
