package yamledit

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Member returns a map's member by its name in any letter case, as Fleetlane's own files are read.
func (n Node) Member(name string) (value Node, ok bool) {
	for _, m := range n.Members() {
		if strings.EqualFold(m.Name, name) {
			return m.Value, true
		}
	}
	return value, false
}

// Entries returns the maps of a list. A lone map stands for a list of one.
func (n Node) Entries() []Node {
	if n.node.Kind == yaml.MappingNode {
		return []Node{n}
	}
	return slices.DeleteFunc(n.Items(), Node.Single)
}

var singleWord = regexp.MustCompile(`^[^\s,\]}]*`)

// SetTrue gives a map the value true under a name.
func (n Node) SetTrue(name string) {
	value, has := n.Member(name)
	switch {
	case !has || value.borrowed && !n.borrowed: // Its own member wins over one that it merges in.
		n.addMember(name + ": true")
	case value.node.Value == "":
		n.replace(value.start(), value.start(), " true")
	default:
		spelled := singleWord.Find(n.source.data[value.start():])
		n.replace(value.start(), value.start()+len(spelled), "true")
	}
}

// Append adds a map, given as names and values in turn, to the list that a map has under a name.
// It keeps to the style of what is there. In a list in brackets, the new entry comes first.
func (n Node) Append(name string, pairs ...string) error {
	var members []string
	for pair := range slices.Chunk(pairs, 2) {
		members = append(members, pair[0]+": "+plainOrQuoted(pair[1]))
	}
	return n.appendItem(name, "{"+strings.Join(members, ", ")+"}", members)
}

// AppendText is like [Node.Append], for a single value.
func (n Node) AppendText(name, text string) error {
	return n.appendItem(name, plainOrQuoted(text), []string{plainOrQuoted(text)})
}

// appendItem takes an item as it is spelled within brackets, and as lines.
func (n Node) appendItem(name, inBraces string, members []string) error {
	asLines := func(indent int) string {
		return n.lineAt(indent) + "- " + strings.Join(members, n.lineAt(indent+2))
	}
	list, has := n.Member(name)
	switch {
	case has && list.borrowed && !n.borrowed:
		return n.Errorf("%s is written elsewhere, and reached by an alias; edit it by hand", name)
	case !has && n.isFlow():
		n.addMember(name + ": [" + inBraces + "]")
	case !has:
		n.addMember(name + ":" + asLines(n.indent()+2))
	case list.Single() && n.isFlow():
		n.replace(list.start(), list.start()+len(list.node.Value), " ["+inBraces+"]")
	case list.Single():
		n.replace(list.start(), list.start()+len(list.node.Value), "")
		n.replace(list.endOfLine(), list.endOfLine(), asLines(n.indent()+2))
	case list.node.Kind == yaml.SequenceNode && list.isFlow():
		if len(list.node.Content) > 0 {
			inBraces += ", "
		}
		n.replace(list.start()+1, list.start()+1, inBraces)
	case list.node.Kind == yaml.SequenceNode:
		n.replace(list.end(), list.end(), asLines(list.indent()))
	case list.isFlow():
		n.replace(list.start(), list.end(), "["+list.spelling()+", "+inBraces+"]")
	default:
		indented := lineBreak.ReplaceAllString(list.spelling(), "$0  ")
		n.replace(list.start(), list.end(), "- "+indented+asLines(list.indent()))
	}
	return nil
}

// separator is what follows an entry of a list in brackets.
var separator = regexp.MustCompile(`^\s*,[ \t]*`)

// Remove takes one of its [Node.Entries] out of a list.
func (n Node) Remove(entry Node) error {
	data := n.source.data
	from, to := entry.start(), entry.end()
	switch {
	case entry.borrowed:
		return n.Errorf("this entry is written elsewhere, and reached by an alias; remove it by hand")
	case entry.node == n.node:
	case n.isFlow():
		to += len(separator.Find(data[to:]))
	default:
		dash := bytes.LastIndexByte(data[:from], '-')
		from = len(bytes.TrimRight(data[:dash], " \r\n"))
		to = entry.endOfLineAt(to)
	}
	n.replace(from, to, "")
	return nil
}

func (n Node) replace(from, to int, text string) {
	earlier := n.source.edits[from]
	n.source.edits[from] = edit{max(to, earlier.end), earlier.text + text}
}

// addMember puts a member at the end of a map, or first in one that is in braces.
func (n Node) addMember(member string) {
	switch {
	case !n.isFlow():
		n.replace(n.end(), n.end(), n.lineAt(n.indent())+member)
	case len(n.node.Content) == 0:
		n.replace(n.start()+1, n.start()+1, member)
	default:
		n.replace(n.start()+1, n.start()+1, member+", ")
	}
}

// RemoveText takes a single value out of a list, which stays a list if that was its last.
func (n Node) RemoveText(item Node) error {
	data := n.source.data
	from := item.start()
	switch {
	case item.borrowed || !n.isFlow() && len(n.Items()) > 1:
		return n.Remove(item)
	case n.isFlow():
		to := from + len(flowText.Find(data[from:]))
		n.replace(from, to+len(separator.Find(data[to:])), "")
	default:
		n.replace(bytes.LastIndexByte(data[:from], '-'), item.end(), "  []")
	}
	return nil
}

// flowText matches a single value within brackets.
var flowText = regexp.MustCompile(`^("(\\.|[^"])*"|'(''|[^'])*'|[^,\]#\r\n]*)`)
