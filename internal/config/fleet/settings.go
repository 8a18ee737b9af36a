package fleet

import (
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
)

// hidden stands for a value that looks like a secret.
const hidden = "(hidden)"

// Setting is one effective value of a record.
type Setting struct {
	// Path is as in executor.helm.values.seats.
	Path, Value string
	// Source says where it comes from. Only [Fleet.Explain] fills it in.
	Source string

	names []string
}

// Shown returns the value, unless its name or its form suggests a secret.
func (s Setting) Shown() string {
	isSwitch := s.Value == "true" || s.Value == "false"
	if s.isFreeForm() && !isSwitch && secretLike.MatchString(s.Path+" "+s.Value) {
		return hidden
	}
	return s.Value
}

// Published is like [Setting.Shown], for what every viewer can read for ever. It takes no chance on a name.
func (s Setting) Published() string {
	if s.isFreeForm() || strings.Contains(s.Value, "://") && strings.ContainsAny(s.Value, "@?") {
		return hidden
	}
	return s.Value
}

func (s Setting) isFreeForm() bool {
	return slices.ContainsFunc(
		[]string{"executor.helm.values.", "executor.helm.set.", "executor.git.set.", "settings."},
		func(prefix string) bool { return strings.HasPrefix(s.Path, prefix) },
	)
}

// secretLike matches a telling name, also within a list, and a URL with a password.
var secretLike = regexp.MustCompile(`(?i)pass|pwd|secret|token|credential|salt|key|dsn|://[^/@\s]*@`)

// Effective returns the record's settings, without those that are empty.
func (r *Record) Effective() (all []Setting) {
	var walk func(names []string, value reflect.Value)
	walk = func(names []string, value reflect.Value) {
		members, isSection := membersOf(value)
		for _, m := range members {
			walk(append(slices.Clip(names), m.name), m.value)
		}
		if spelled := spell(value); !isSection && spelled != "" {
			all = append(all, Setting{Path: strings.Join(names, "."), Value: spelled, names: names})
		}
	}
	walk(nil, reflect.ValueOf(r))
	return all
}

type member struct {
	name  string
	value reflect.Value
}

// membersOf returns those of a section or a map, in order.
func membersOf(value reflect.Value) (members []member, ok bool) {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !value.IsNil() {
			return membersOf(value.Elem())
		}
	case reflect.Map:
		for key, item := range value.Seq2() {
			members = append(members, member{key.String(), item})
		}
		slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
		return members, true
	case reflect.Struct:
		for field, item := range value.Fields() {
			if name := field.Tag.Get("yaml"); name != "" {
				members = append(members, member{name, item})
			}
		}
	}
	return members, members != nil
}

// spell writes a value on one line, much as a record would. It returns "" for one that is not set.
func spell(value reflect.Value) string {
	var parts []string
	members, isSection := membersOf(value)
	switch kind := value.Kind(); {
	case isSection:
		for _, m := range members {
			if spelled := spell(m.value); spelled != "" {
				parts = append(parts, m.name+": "+spelled)
			}
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case kind == reflect.Interface && value.IsNil():
		return "null"
	case kind == reflect.Interface && value.Elem().Kind() == reflect.String && value.Elem().Type() == reflect.TypeFor[string]():
		return strconv.Quote(value.Elem().String()) // Among Helm's values, "1" is not 1.
	case (kind == reflect.Pointer || kind == reflect.Slice) && value.IsNil(), kind == reflect.Struct && value.IsZero():
		return ""
	case kind == reflect.Pointer, kind == reflect.Interface:
		return spell(value.Elem())
	case kind == reflect.Slice:
		for _, item := range value.Seq2() {
			parts = append(parts, spell(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return fmt.Sprint(value.Interface())
}

// Explain returns a record's effective settings, each with the file and line that it comes from.
// It reads the record's file again, and fails if that is no longer what is in force.
func (f *Fleet) Explain(r *Record) ([]Setting, error) {
	own, err := f.nodeOf(r)
	if err != nil {
		return nil, err
	}
	type source struct {
		node yamlfile.Node
		note string
	}
	var sources []source
	for _, node := range f.inherited.defaults {
		sources = append(sources, source{node: node})
	}
	for _, l := range f.inherited.layers.selecting(r.asSelected()) {
		sources = append(sources, source{l.settings, " (" + l.selection + ")"})
	}
	sources = append(sources, source{node: own})
	builtIn := newRecord().Effective()
	all := r.Effective()
	for i, s := range all {
		all[i].Source = "derived"
		isBuiltIn := slices.ContainsFunc(
			builtIn,
			func(b Setting) bool { return b.Path == s.Path && b.Value == s.Value },
		)
		if isBuiltIn || slices.Contains([]string{"false", "0", "0s"}, s.Value) {
			all[i].Source = "built in"
		}
		for _, from := range sources {
			parent, hasParent := from.node.Find(s.names[:len(s.names)-1]...)
			name := s.names[len(s.names)-1]
			if at, found := parent.Find(name); hasParent && (found || s.Value == "null" && parent.Names(name)) {
				all[i].Source = filepath.Base(at.String()) + from.note
			}
		}
	}
	return all, nil
}

// nodeOf finds a record in its file. A fleet does not keep the nodes, which take more room than the records.
func (f *Fleet) nodeOf(r *Record) (yamlfile.Node, error) {
	file, _ := yamlfile.Read(r.File()) // One that cannot be read has no such record.
	for _, document := range file.Documents {
		for _, node := range document.Items() {
			var id string
			if node.At("id").Decode(&id) != nil || id != r.ID {
				continue
			}
			if again, err := f.inherited.readRecord(node); err == nil && again.Hash == r.Hash {
				return node, nil
			}
		}
	}
	return yamlfile.Node{}, fmt.Errorf("%s is no longer what is in force; `fleetlane status` shows a broken edit",
		filepath.Base(r.File()))
}

// File returns the path of the file that has the record.
func (r *Record) File() string { return r.Source[:max(strings.LastIndex(r.Source, ":"), 0)] }
