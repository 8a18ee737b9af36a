// Package fleet reads install records from a directory of YAML files.
// People review those files in Git, and no API writes them.
package fleet

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/fleetlane/fleetlane/internal/config/schedule"
)

// Fleet is one reading of the directory. It never changes.
type Fleet struct {
	// Records are in order of id.
	Records []*Record
	// Freezes are those of freezes.yaml.
	Freezes []schedule.Freeze
	// Revision is the last commit that changed the directory, if Git tracks it; see [revision.Of].
	Revision string

	// Unread names the subfolders. No record in them counts.
	Unread []string

	byFoldedID map[string]*Record
	hash       string
	// byOperator is made when it is first needed.
	byOperator map[string][]*Record
	grouping   sync.Once
	// byGitValue is too.
	byGitValue     map[gitValue][]*Record
	indexingValues sync.Once
	witnesses      witnesses
	// vanished has the records of earlier readings that have just gone.
	vanished map[string]vanished
	// paths are the directory's, and then those where the layers may be.
	paths []string
	// shared are the paths of the files that hold settings for many records.
	shared    []string
	inherited inheritance
}

// Get returns the record with this id, or nil.
func (f *Fleet) Get(id string) *Record {
	if r := f.byFoldedID[strings.ToLower(id)]; r != nil && r.ID == id {
		return r
	}
	return nil
}

// Hash covers all records and freezes.
func (f *Fleet) Hash() string { return f.hash }

// GuardedFiles names the files whose rules stay in force while they are being rewritten.
func (f *Fleet) GuardedFiles() []string { return f.shared }

// After returns the records whose ids sort after id.
func (f *Fleet) After(id string) []*Record {
	i, found := slices.BinarySearchFunc(
		f.Records,
		id,
		func(r *Record, id string) int { return strings.Compare(r.ID, id) },
	)
	if found {
		i++
	}
	return f.Records[i:]
}

// Changed yields the records of f that were read anew since an earlier reading, which may be nil.
// The others are the very same values, since a [Loader] keeps those of the files that were not edited.
func (f *Fleet) Changed(earlier *Fleet) iter.Seq[*Record] { return absentFrom(earlier, f) }

// Missing returns the ids that an earlier reading has, and f does not. That reading may be nil.
func (f *Fleet) Missing(earlier *Fleet) (ids []string) {
	for r := range absentFrom(f, earlier) {
		if !f.Has(r.ID) {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

// Differing yields the ids of the records that were read anew since an earlier reading, or have gone.
func (f *Fleet) Differing(earlier *Fleet) iter.Seq[string] {
	return func(yield func(string) bool) {
		for was, is := earlier.Records, f.Records; f != earlier && len(was)+len(is) > 0; {
			var id string
			switch {
			case len(was) > 0 && len(is) > 0 && was[0] == is[0]:
				was, is = was[1:], is[1:]
				continue
			case len(is) == 0 || len(was) > 0 && was[0].ID < is[0].ID:
				id, was = was[0].ID, was[1:]
			case len(was) == 0 || is[0].ID < was[0].ID:
				id, is = is[0].ID, is[1:]
			default:
				id, was, is = is[0].ID, was[1:], is[1:]
			}
			if !yield(id) {
				return
			}
		}
	}
}

// absentFrom yields the records that are in b and not in a. Both are in order of id, so one pass finds them.
func absentFrom(a, b *Fleet) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		others := cmp.Or(a, &Fleet{}).Records
		for _, r := range cmp.Or(b, &Fleet{}).Records {
			for len(others) > 0 && others[0] != r && others[0].ID <= r.ID {
				others = others[1:]
			}
			if len(others) > 0 && others[0] == r {
				others = others[1:]
			} else if !yield(r) {
				return
			}
		}
	}
}

// WithoutExecutor returns the ids of the records that name an image, and no way to roll it.
func (f *Fleet) WithoutExecutor() (ids []string) {
	for _, record := range f.Records {
		if record.Image != "" && record.Executor.Name() == "" {
			ids = append(ids, record.ID)
		}
	}
	return ids
}
