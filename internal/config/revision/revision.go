// Package revision says which Git commit the files in force come from.
package revision

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// dirtySuffix marks files that differ from their commit, as `git describe` does.
const dirtySuffix = "-dirty"

// Of returns the last commit that changed the YAML files in dir or those beside, marked as dirty if they
// differ from it. It is empty where there is no Git, no checkout or no tracked file.
func Of(dir string, beside ...string) string {
	// git-sync names each checkout after its commit, and the image has no git to ask.
	resolved, _ := filepath.EvalSymlinks(dir)
	if _, rest, synced := strings.Cut(resolved, "/.worktrees/"); synced {
		commit, _, _ := strings.Cut(rest, "/")
		return commit
	}
	log := []string{"log", "-1", "--no-show-signature", "--format=%H", "--", "."}
	commit, _ := git(dir, log...)
	if commit == "" {
		return ""
	}
	for _, path := range beside {
		path, _ = filepath.Abs(path)
		latest, _ := git(dir, append(log, path)...) // It fails for a file outside the checkout.
		commit = cmp.Or(latest, commit)
	}
	changes, err := git(dir, "status", "--porcelain", "--ignored", "--untracked-files=all", "--",
		":(icase,glob)**/*.yaml", ":(icase,glob)**/*.yml")
	if changes != "" || err != nil || slices.ContainsFunc(beside, Edited) {
		return Dirty(commit)
	}
	return commit
}

// Edited reports whether Git tracks the file, and it differs from its last commit.
func Edited(path string) bool {
	changes, _ := git(filepath.Dir(path), "status", "--porcelain", "--untracked-files=no", "--", filepath.Base(path))
	return changes != ""
}

// Dirty marks a revision as one that the files in force differ from. It leaves an empty one empty.
func Dirty(revision string) string {
	if revision == "" {
		return ""
	}
	return strings.TrimSuffix(revision, dirtySuffix) + dirtySuffix
}

func git(dir string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	output, err := exec.CommandContext(
		ctx,
		"git",
		append([]string{"--no-optional-locks", "-C", dir}, args...)...).Output()
	return strings.TrimSpace(string(output)), err
}
