package yamledit

import (
	"bytes"
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fleetlane/fleetlane/internal/text"
)

// The parser says only where a node starts. This file finds how far a list or a map reaches.

func (n Node) isFlow() bool { return n.node.Style&yaml.FlowStyle != 0 }

// start returns where a node's own text begins, after any anchor or tag.
func (n Node) start() int {
	at := n.source.offset(n.node)
	if n.Single() && n.node.Value == "" {
		return at
	}
	return at + len(properties.Find(n.source.data[at:]))
}

// indent returns how many characters stand before a block's first dash or name.
func (n Node) indent() int {
	before := n.source.data[:n.start()]
	line := before[bytes.LastIndexAny(before, "\r\n")+1:]
	return len(bytes.TrimPrefix(line, []byte(byteOrderMark)))
}

func (n Node) spelling() string { return string(n.source.data[n.start():n.end()]) }

// lineAt returns what starts a new line with an indentation, with the line end that the file uses.
func (n Node) lineAt(indent int) string {
	return cmp.Or(string(lineBreak.Find(n.source.data)), "\n") + strings.Repeat(" ", indent)
}

func (n Node) endOfLine() int { return n.endOfLineAt(n.start()) }

func (n Node) endOfLineAt(at int) int {
	if next := lineBreak.FindIndex(n.source.data[at:]); next != nil {
		return at + next[0]
	}
	return len(n.source.data)
}

// end returns where a list or a map ends: after its bracket, or at the end of its last line.
func (n Node) end() int {
	if n.isFlow() {
		return n.closingBracket()
	}
	indent := n.indent()
	end := n.endOfLine()
	for _, from := range n.source.lines {
		if from <= end {
			continue
		}
		line := string(n.source.data[from:n.endOfLineAt(from)])
		content := strings.TrimLeft(line, " ")
		depth := len(line) - len(content)
		isItem := content == "-" || strings.HasPrefix(content, "- ")
		endsDocument := strings.HasPrefix(line, "---") || strings.HasPrefix(line, "...")
		switch {
		case text.Blank(content), content[0] == '#':
		case depth < indent, endsDocument, depth == indent && n.node.Kind == yaml.SequenceNode && !isItem:
			return end
		default:
			end = from + len(line)
		}
	}
	return end
}

// closingBracket has the parser say which of the brackets that follow closes the node, since one may be within quotes.
func (n Node) closingBracket() int {
	data := n.source.data
	start := n.start()
	for end := start + 1; end <= len(data); end++ {
		if data[end-1] != '}' && data[end-1] != ']' {
			continue
		}
		err := yaml.Unmarshal(data[start:end], &yaml.Node{})
		if err == nil || strings.Contains(err.Error(), "unknown anchor") {
			return end
		}
	}
	return len(data)
}
