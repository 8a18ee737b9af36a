package yamlfile

import (
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Flatten calls visit with each value in a mapping, as typed, and the names and list positions that lead to it.
func (n Node) Flatten(visit func(path []string, value string, at Node) error) error {
	if n.resolved().Kind != yaml.MappingNode {
		return n.notAMapping("the document")
	}
	var walk func(n Node, path []string) error
	walk = func(n Node, path []string) (err error) {
		var children []member
		switch kind := n.resolved().Kind; {
		case n.null():
		case kind == yaml.MappingNode:
			children, err = n.members()
		case kind == yaml.SequenceNode:
			for i, item := range n.Items() {
				children = append(children, member{name: strconv.Itoa(i), value: item})
			}
		default:
			return visit(path, n.resolved().Value, n)
		}
		for i := 0; i < len(children) && err == nil; i++ {
			err = walk(children[i].value, append(path, children[i].name))
		}
		return err
	}
	return walk(n, nil)
}
