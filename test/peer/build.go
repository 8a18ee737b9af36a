package peer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Program returns the path of a program, which it builds for the first test that asks.
type Program func(testing.TB) string

// programDirs has the directories that [StopShared] removes.
var programDirs sync.Map

// Once returns the program that build makes in a new directory.
func Once(build func(t testing.TB, dir string) (path string)) Program {
	var mu sync.Mutex
	var path string
	return func(t testing.TB) string {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if path == "" {
			dir := Must(os.MkdirTemp("", "program"))(t)
			programDirs.Store(dir, nil)
			path = build(t, dir)
		}
		return path
	}
}

// Build returns a program of the product.
func Build(pkg string, flags ...string) Program {
	return Once(func(t testing.TB, dir string) string {
		path := filepath.Join(dir, filepath.Base(pkg))
		command := slices.Concat([]string{"go", "build", "-o", path}, flags)
		Succeed(t, nil, append(command, "github.com/fleetlane/fleetlane/"+pkg)...)
		return path
	})
}

// root is the top of the repository, seen from a package of tests.
const root = "../.."

// Release is a released commit.
type Release struct {
	// Commit is its abbreviated hash.
	Commit string
	// Program is its fleetlane program, built from the Git history.
	Program Program
}

// Releases returns all that .ci/released lists, oldest first.
var Releases = sync.OnceValue(func() (releases []Release) {
	listed, err := os.ReadFile(filepath.Join(root, ".ci", "released"))
	if err != nil {
		panic(err)
	}
	for commit := range strings.FieldsSeq(string(listed)) {
		program := Once(func(t testing.TB, dir string) string {
			unpack(t, commit, dir)
			Succeed(t, []string{"GOWORK=off"}, "go", "-C", dir, "build", "./cmd/fleetlane")
			return filepath.Join(dir, "fleetlane")
		})
		releases = append(releases, Release{Commit: commit[:7], Program: program})
	}
	return releases
})

func lastRelease() Release { return Releases()[len(Releases())-1] }

// Released returns the fleetlane program of the last release.
func Released(t testing.TB) string { return lastRelease().Program(t) }

// UnpackReleased puts the source of the last release into dir.
func UnpackReleased(t testing.TB, dir string) { unpack(t, lastRelease().Commit, dir) }

func unpack(t testing.TB, commit, dir string) {
	Require(t, "git", "tar")
	archive := filepath.Join(dir, "source.tar")
	if output, code := Exec(t, nil, "git", "-C", root, "archive", "--output", archive, commit); code != 0 {
		lacks(t, "the released commit is not in this checkout; `git fetch --unshallow` brings it: %s", output)
	}
	Succeed(t, nil, "tar", "-C", dir, "-xf", archive)
}
