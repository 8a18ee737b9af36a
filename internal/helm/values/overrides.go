package values

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Helm does not remember who gave a value. So each revision that Fleetlane makes has a label for each
// of its overrides, which Helm carries on to later revisions. The label's name stands for the path. Its
// value says whether the override goes when it leaves the record, and tells if someone has changed it since.
const (
	markPrefix = "fleetlane-own-"
	// goes marks a value that names the version, and a list that was copied from the chart.
	// Either would hold the install back if it stayed.
	goes = "goes-"
	// stays marks any other value.
	stays = "stays-"
	// fromSecret is the whole mark of a value from a Secret, which goes too. A hash of it could be guessed at.
	fromSecret = "secret"
	// maxMarks bounds the marks of values that stay.
	maxMarks = 100
)

// Revision is the values of a release's revision, and its labels.
type Revision struct {
	Values map[string]any
	Labels map[string]string
}

// Upgrade is the next revision. Its labels are only the marks of the overrides.
type Upgrade struct {
	Revision
	// Dropped and Kept are the paths of earlier overrides that have left the record.
	Dropped, Kept []string
}

// IsMark reports whether a label's name is that of an override's mark.
func IsMark(label string) bool { return strings.HasPrefix(label, markPrefix) }

// An override is a value that Helm does not merge with the chart's: anything but a map with members.
type override struct {
	path  string
	names []string
	value any
}

func (o override) label() string { return markPrefix + shortHash(o.path) }

func (o override) mark(fate string) string { return fate + shortHash([]any{o.path, o.value}) }

func shortHash(value any) string {
	encoded, _ := json.Marshal(value) // It came as JSON.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:6])
}

// overrides returns those within a parent, in the order of their paths.
func (o override) overrides() (found []override) {
	members := mapOf(o.value)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		member := override{Member(o.path, name), append(slices.Clip(o.names), name), members[name]}
		if len(mapOf(member.value)) == 0 {
			found = append(found, member)
		} else {
			found = append(found, member.overrides()...)
		}
	}
	return found
}

func overridesOf(tree map[string]any) []override { return override{value: tree}.overrides() }

// Upgrade returns the values that follow a revision's, for a chart with the given defaults.
func (o Overlay) Upgrade(current Revision, defaults map[string]any, placeholders *strings.Replacer) Upgrade {
	base := current.Values
	var taken []override
	for _, earlier := range overridesOf(current.Values) {
		if mark := current.Labels[earlier.label()]; mark == earlier.mark(goes) || mark == fromSecret {
			base = without(base, earlier.names)
			taken = append(taken, earlier)
		}
	}
	next := Upgrade{Revision: Revision{o.Lay(base, defaults, placeholders), map[string]string{}}}
	for _, earlier := range taken {
		if _, present := Find(next.Values, earlier.names); !present {
			next.Dropped = append(next.Dropped, earlier.path)
		}
	}

	recorded := o.Lay(nil, nil, strings.NewReplacer())
	for _, given := range overridesOf(next.Values) {
		template, inRecord := Find(recorded, given.names)
		switch {
		case o.isSecret(given.names):
			next.Labels[given.label()] = fromSecret
		case inRecord && o.owns(given, template, base):
			next.Labels[given.label()] = given.mark(goes)
		case len(next.Labels) >= maxMarks:
		case inRecord:
			next.Labels[given.label()] = given.mark(stays)
		case current.Labels[given.label()] == given.mark(stays):
			next.Labels[given.label()] = given.mark(stays)
			next.Kept = append(next.Kept, given.path)
		}
	}
	return next
}

// owns reports whether an override of the record is one that goes. A list of somebody else's, into which Set reaches, is not.
func (o Overlay) owns(given override, template any, base map[string]any) bool {
	_, isList := given.value.([]any)
	_, inTree := Find(o.Tree, given.names)
	if isList && !inTree {
		_, theirs := Find(base, given.names)
		return !theirs
	}
	_, ofVersion := o.Version[given.path]
	return ofVersion || NamesVersion(template)
}

// isSecret reports whether the value at a path comes from a Secret, and the record does not replace it.
func (o Overlay) isSecret(names []string) bool {
	_, inSecret := Find(o.Secret, names)
	_, inTree := Find(o.Tree, names)
	isSet := slices.ContainsFunc(
		slices.Collect(maps.Keys(o.Set)),
		func(path string) bool { return slices.Equal(Names(path), names) },
	)
	return inSecret && !inTree && !isSet
}

// FromSecrets returns those of a revision's values that came from Secrets, by their paths.
func (r Revision) FromSecrets() map[string]any {
	found := map[string]any{}
	for _, given := range overridesOf(r.Values) {
		if r.Labels[given.label()] == fromSecret {
			found[given.path] = given.value
		}
	}
	return found
}

// Outlives reports whether a revision has a value from a Secret that the overlay no longer has from one.
func (r Revision) Outlives(o Overlay) bool {
	return slices.ContainsFunc(overridesOf(r.Values), func(given override) bool {
		return r.Labels[given.label()] == fromSecret && !o.isSecret(given.names)
	})
}

// Count returns how many marks a tree's values would take.
func Count(tree map[string]any) int { return len(overridesOf(tree)) }
