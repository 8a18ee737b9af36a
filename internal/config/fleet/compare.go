package fleet

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Edit is what two readings of the records differ by.
type Edit struct {
	// Added and Removed have ids.
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
	// Changed has the installs that change alike together.
	Changed []Alike `json:"changed"`
	// Freezes is true if those differ.
	Freezes bool `json:"freezes"`
}

// Alike are installs whose settings change in the same way.
type Alike struct {
	Installs []string        `json:"deployments"`
	Changes  []SettingChange `json:"changes"`
}

// SettingChange is one value before and after. One that is not set is empty, and one that may be secret is hidden.
type SettingChange struct {
	Path string `json:"path"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Compare returns what going from one reading to another changes.
func Compare(before, after *Fleet) Edit {
	edit := Edit{Added: []string{}, Removed: append([]string{}, after.Missing(before)...), Changed: []Alike{}}
	edit.Freezes = !reflect.DeepEqual(before.Freezes, after.Freezes)
	groups := map[string]int{}
	for _, r := range after.Records {
		was := before.Get(r.ID)
		if was == nil {
			edit.Added = append(edit.Added, r.ID)
			continue
		}
		if was.Hash == r.Hash {
			continue
		}
		changes := ChangesBetween(was, r, Setting.Shown)
		key := fmt.Sprintf("%q", changes)
		if _, known := groups[key]; !known {
			groups[key] = len(edit.Changed)
			edit.Changed = append(edit.Changed, Alike{Changes: changes})
		}
		group := &edit.Changed[groups[key]]
		group.Installs = append(group.Installs, r.ID)
	}
	return edit
}

// ChangesBetween returns the settings that differ, in order, with their values as show has them.
func ChangesBetween(before, after *Record, show func(Setting) string) (changes []SettingChange) {
	earlier := map[string]Setting{}
	for _, s := range before.Effective() {
		earlier[s.Path] = s
	}
	for _, s := range after.Effective() {
		if was, existed := earlier[s.Path]; !existed || was.Value != s.Value {
			changes = append(changes, SettingChange{Path: s.Path, From: show(was), To: show(s)})
		}
		delete(earlier, s.Path)
	}
	for _, was := range earlier {
		changes = append(changes, SettingChange{Path: was.Path, From: show(was)})
	}
	slices.SortFunc(changes, func(a, b SettingChange) int { return strings.Compare(a.Path, b.Path) })
	return changes
}
