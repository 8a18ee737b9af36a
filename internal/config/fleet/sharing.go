package fleet

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/helm/values"
)

// A gitValue is where a record keeps its version, whatever document of the file has that.
type gitValue struct{ repository, branch, file, name string }

// addressNoise matches what differs between the addresses of one repository.
var addressNoise = regexp.MustCompile(`^(\w+://)?([^@/]*@)?|:\d+/|:|(\.git)?/*$`)

func (r *Record) gitValues() (found []gitValue) {
	g := r.Executor.Git
	if g == nil {
		return nil
	}
	at := gitValue{addressNoise.ReplaceAllString(strings.ToLower(g.Repository), "/"), g.Branch, g.File, r.Image}
	if len(g.Set) == 0 {
		return []gitValue{at}
	}
	for _, path := range slices.Sorted(maps.Keys(g.Set)) {
		if at.name = path; values.NamesVersion(g.Set[path]) {
			found = append(found, at)
		}
	}
	return found
}

// CheckOwnValue fails if another record keeps its version in the same value in Git, so that a Roll of one would roll both.
func (f *Fleet) CheckOwnValue(r *Record) error {
	own := r.gitValues()
	if len(own) == 0 {
		return nil
	}
	f.indexingValues.Do(func() {
		f.byGitValue = map[gitValue][]*Record{}
		for _, record := range f.Records {
			for _, at := range record.gitValues() {
				f.byGitValue[at] = append(f.byGitValue[at], record)
			}
		}
	})
	for _, at := range own {
		for _, other := range f.byGitValue[at] {
			a := r.Executor.Git.Document
			b := other.Executor.Git.Document
			if other.ID != r.ID && (a == "" || b == "" || strings.EqualFold(a, b)) {
				return fmt.Errorf("%s and %s both take their version from %s in %s, so a Roll of one would roll "+
					"the other; give each a value of its own", r.ID, other.ID, at.name, at.file)
			}
		}
	}
	return nil
}
