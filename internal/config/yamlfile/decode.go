package yamlfile

import (
	"cmp"
	"encoding"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"
)

// Decode fills the value at into, by its fields' yaml tags. What the node
// leaves out or sets to null keeps its value, so decoding twice layers one
// node over another: maps merge and lists are replaced. An optional section that is set to `off` is removed.
func (n Node) Decode(into any) error { return n.decode("the document", reflect.ValueOf(into).Elem()) }

func (n Node) decode(name string, into reflect.Value) error {
	if n.null() {
		return nil
	}
	if text, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok && n.resolved().Kind == yaml.ScalarNode {
		if err := text.UnmarshalText([]byte(n.resolved().Value)); err != nil {
			return n.Errorf("%w", err)
		}
		return nil
	}
	if node, ok := into.Addr().Interface().(*Node); ok {
		*node = n
		return nil
	}
	if tree, ok := into.Addr().Interface().(*Tree); ok {
		return n.decodeTree(name, tree)
	}
	switch into.Kind() {
	case reflect.Pointer:
		if into.Type().Elem().Kind() == reflect.Struct && n.off() {
			into.SetZero()
			return nil
		}
		if into.IsNil() {
			into.Set(reflect.New(into.Type().Elem()))
		}
		return n.decode(name, into.Elem())
	case reflect.Struct, reflect.Map:
		return n.decodeMapping(name, into)
	case reflect.Slice:
		items := n.Items()
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		var problems []error
		for i, item := range items {
			problems = append(problems, item.decode("an item of "+name, into.Index(i)))
		}
		return errors.Join(problems...)
	default:
		return n.decodeScalar(name, into)
	}
}

func (n Node) decodeScalar(name string, into reflect.Value) error {
	scalar := *n.resolved()
	want := "a single value; quote it if it holds punctuation"
	switch into.Interface().(type) {
	case bool:
		want = "true or false"
		scalar.Value = strings.ToLower(scalar.Value)
		scalar.Tag = ""
		scalar.Style = 0
	case int:
		want = "a whole number"
		scalar.Tag = ""
		scalar.Style = 0
	case float64:
		want = "a number"
		scalar.Tag = ""
		scalar.Style = 0
	case time.Duration:
		want = "a duration with its unit, such as 90s, 10m or 72h"
		// This parser knows days and weeks.
		if long, err := model.ParseDuration(scalar.Value); err == nil && scalar.Value != "0" {
			scalar.Value = time.Duration(long).String()
		}
	}
	truncates := into.Kind() == reflect.Int && scalar.ShortTag() != "!!int"
	if truncates || scalar.Decode(into.Addr().Interface()) != nil {
		return n.Errorf("%s must be %s", name, want)
	}
	return nil
}

func (n Node) decodeMapping(name string, into reflect.Value) error {
	if n.resolved().Kind != yaml.MappingNode {
		return n.notAMapping(name)
	}
	members, err := n.members()
	problems := []error{err}
	for i, m := range members {
		if into.Kind() == reflect.Map {
			value := reflect.New(into.Type().Elem()).Elem()
			problems = append(problems, m.value.decode(m.name, value))
			if into.IsNil() {
				into.Set(reflect.MakeMap(into.Type()))
			}
			into.SetMapIndex(reflect.ValueOf(m.name), value)
			continue
		}
		field, known := fieldNamed(into, m.name)
		switch {
		case !field.IsValid():
			problems = append(
				problems,
				m.key.Errorf("unknown setting %q; use one of %s", m.name, strings.Join(known, ", ")),
			)
		case slices.ContainsFunc(members[:i], func(earlier member) bool { return sameName(earlier.name, m.name) }):
			problems = append(problems, m.key.Errorf("%s is set twice, in different letter case; keep one", m.name))
		default:
			problems = append(problems, m.value.decode(m.name, field))
		}
	}
	return errors.Join(problems...)
}

func (n Node) off() bool {
	return sameName(n.resolved().Value, "off") || sameName(n.resolved().Value, "false")
}

func sameName(a, b string) bool { return strings.EqualFold(a, b) }

func fieldNamed(of reflect.Value, name string) (field reflect.Value, known []string) {
	for f, value := range of.Fields() {
		if tag := f.Tag.Get("yaml"); tag != "" {
			if sameName(tag, name) {
				return value, nil
			}
			known = append(known, tag)
		}
	}
	return reflect.Value{}, known
}

type member struct {
	name       string
	key, value Node
}

// members returns a mapping's members in written order, with merge keys applied.
func (n Node) members() ([]member, error) {
	var values map[string]yaml.Node
	if err := n.node.Decode(&values); err != nil {
		return nil, n.syntax(err)
	}
	keys := make(map[string]*yaml.Node)
	for pair := range slices.Chunk(n.resolved().Content, 2) {
		keys[pair[0].Value] = pair[0]
	}
	var members []member
	for name, value := range values {
		members = append(members, member{name, Node{n.path, cmp.Or(keys[name], &value)}, Node{n.path, &value}})
	}
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(a.key.node.Line-b.key.node.Line, a.key.node.Column-b.key.node.Column)
	})
	return members, nil
}
