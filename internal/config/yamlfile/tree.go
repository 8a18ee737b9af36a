package yamlfile

import (
	"encoding/json"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// Tree is YAML of any shape, for another program to read. It holds what JSON can, with each number a
// [json.Number]. A later layer's maps merge with an earlier one's at every depth, and its null is kept.
type Tree map[string]any

var (
	// plainNumber is a number that reads the same after it has been a float.
	plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d*[1-9])?$`)
	// oldBoolean is true or false in YAML 1.1, and text in 1.2.
	oldBoolean = regexp.MustCompile(`^(?i:y|n|yes|no|on|off)$`)
)

func (n Node) decodeTree(name string, into *Tree) error {
	if n.resolved().Kind != yaml.MappingNode {
		return n.notAMapping(name)
	}
	merged, err := n.over(map[string]any(*into))
	*into, _ = merged.(map[string]any)
	return err
}

// over returns the node's value, laid over an earlier one.
func (n Node) over(earlier any) (value any, err error) {
	switch n.resolved().Kind {
	case yaml.MappingNode:
		return n.mappingOver(earlier)
	case yaml.SequenceNode:
		items := n.Items()
		list := make([]any, len(items))
		for i, item := range items {
			if list[i], err = item.over(nil); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return n.leaf()
	}
}

func (n Node) mappingOver(earlier any) (any, error) {
	members, err := n.members()
	if err != nil {
		return nil, err
	}
	if len(members) == 1 && members[0].value.null() && n.resolved().Style == yaml.FlowStyle &&
		members[0].value.node.Value == "" {
		return nil, n.Errorf(
			`{%s} is a map with an empty value; write "{%[1]s}" for text, or {%[1]s: null}`,
			members[0].name,
		)
	}
	merged, _ := earlier.(map[string]any)
	if merged == nil {
		merged = map[string]any{}
	}
	for _, m := range members {
		if merged[m.name], err = m.value.over(merged[m.name]); err != nil {
			return nil, err
		}
	}
	return merged, nil
}

func (n Node) leaf() (value any, err error) {
	scalar := n.resolved()
	switch scalar.ShortTag() {
	case "!!null", "!!bool":
		err = scalar.Decode(&value)
		return value, err
	case "!!int", "!!float":
		if !plainNumber.MatchString(scalar.Value) {
			return nil, n.Errorf(
				"%s would change as a number; quote it if it is text, or write it in its shortest form",
				scalar.Value,
			)
		}
		return json.Number(scalar.Value), nil
	}
	if scalar.Style == 0 && oldBoolean.MatchString(scalar.Value) {
		return nil, n.Errorf("%s may be text or a boolean; quote it, or write true or false", scalar.Value)
	}
	return scalar.Value, nil
}
