package revision

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// repository has a file whose lines are facts, as in a=1.
type repository struct {
	t   *testing.T
	dir string
}

func (r repository) git(args ...string) string {
	r.t.Helper()
	output, err := git(r.dir, append([]string{"-c", "user.name=x", "-c", "user.email=x@example.com"}, args...)...)
	if err != nil {
		r.t.Fatal(args, err)
	}
	return output
}

func (r repository) path() string { return filepath.Join(r.dir, "facts") }

func (r repository) write(facts string) {
	if err := os.WriteFile(r.path(), []byte(strings.ReplaceAll(facts, " ", "\n\n\n")), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r repository) commit(author, facts string) {
	r.write(facts)
	r.git("add", ".")
	r.git("commit", "--message", "an edit", "--author", author+" <"+author+"@example.com>")
}

func readFacts(paths []string) (map[string]string, error) {
	content, err := os.ReadFile(paths[0])
	facts := map[string]string{}
	for _, fact := range strings.Fields(string(content)) {
		name, value, _ := strings.Cut(fact, "=")
		facts[name] = value
	}
	return facts, err
}

func TestEachChangeIsBlamedOnItsOwnCommitOrOnNone(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("it needs git")
	}
	for name, c := range map[string]struct {
		edit func(repository)
		a, b string
	}{
		"one commit":    {func(r repository) { r.commit("one", "a=2 b=2") }, "one", "one"},
		"not committed": {func(r repository) { r.write("a=2 b=2") }, "", ""},
		"two pulled together": {func(r repository) {
			r.commit("one", "a=2 b=1")
			r.commit("two", "a=2 b=2")
		}, "one", "two"},
		"two on one fact, and a removal": {func(r repository) {
			r.commit("one", "a=2 b=1")
			r.commit("two", "a=3")
		}, "one two", "two"},
		"an edit beside a commit": {func(r repository) {
			r.commit("one", "a=2 b=2")
			r.write("a=2 b=3")
		}, "one", ""},
		"a merge": {func(r repository) {
			r.git("switch", "--create", "side")
			r.commit("one", "a=2 b=1")
			r.git("switch", "-")
			r.commit("two", "a=1 b=2")
			r.git("merge", "--no-edit", "side")
		}, "one", "two"},
		"a rewritten history": {func(r repository) {
			r.git("reset", "--hard", "HEAD^")
			r.commit("one", "a=2 b=0")
		}, "one", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := repository{t, t.TempDir()}
			r.git("init")
			r.commit("first", "a=0 b=0")
			r.commit("first", "a=1 b=1")
			files := Files{Paths: []string{r.path(), filepath.Join(r.dir, "missing")}, Read: readFacts}
			files.InForce = func() map[string]string {
				facts, _ := readFacts(files.Paths)
				return facts
			}
			head := BlameSince("", files).Head
			c.edit(r)
			blame := BlameSince(head, files)
			for fact, want := range map[string]string{"a": c.a, "b": c.b} {
				var authors []string
				for _, commit := range blame.Of(fact) {
					authors = append(authors, strings.Fields(commit.Author)[0])
				}
				if got := strings.Join(authors, " "); got != want {
					t.Errorf("%s is blamed on %q, want %q", fact, got, want)
				}
			}
		})
	}
}
