// Package yamlfile reads the YAML files that people write. Names match in any
// letter case, a value read as text stays as typed (1.10 is not 1.1), an
// unknown name is an error, and every error names its file and line.
package yamlfile

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// File is a parsed file.
type File struct {
	Path string
	// Data is the file's bytes.
	Data []byte
	// Documents leaves out the empty ones.
	Documents []Node
}

// Node is a place in a file.
type Node struct {
	path string
	node *yaml.Node
}

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:unmarshal errors:\s+)?(?:line (\d+): )?(.*)`)

// Read parses the file at path.
func Read(path string) (File, error) {
	file := File{Path: path}
	if info, err := os.Stat(path); err != nil {
		return file, err
	} else if info.Size() > maxSize {
		return file, fmt.Errorf("%s:1: the file is larger than %d MiB; split it", path, maxSize>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return file, err
	}
	return Parse(path, data)
}

// Parse is like [Read], for a file's content.
func Parse(path string, data []byte) (File, error) {
	file := File{Path: path, Data: data}
	if roughValues(file.Data) > maxValues {
		return file, tooLarge(Node{path, &yaml.Node{Line: 1}})
	}
	values := 0
	for decoder := yaml.NewDecoder(bytes.NewReader(file.Data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return file, nil
		} else if err != nil {
			return file, file.notYAML(err)
		}
		root := Node{path, document.Content[0]}
		if !fits(root.node, 0, &values) {
			return file, tooLarge(root)
		}
		if !root.null() {
			file.Documents = append(file.Documents, root)
		}
	}
}

// Optional decodes a file with at most one document, which may be missing. It also returns the file's hash.
func Optional(path string, into any) (root Node, hash string, err error) {
	file, err := Read(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		root, err = file.Decode(into)
	}
	return root, fmt.Sprintf("sha256:%x", sha256.Sum256(file.Data)), err
}

// Root returns the document of a file that may hold at most one.
func (f File) Root() (Node, error) {
	switch len(f.Documents) {
	case 0:
		return Node{f.Path, &yaml.Node{Kind: yaml.MappingNode, Line: 1}}, nil
	case 1:
		return f.Documents[0], nil
	}
	return Node{}, f.Documents[1].Errorf("this file takes one document; merge this one into the first")
}

// Decode fills the struct at into from a file with at most one document, and returns that document.
func (f File) Decode(into any) (Node, error) {
	root, err := f.Root()
	if err != nil {
		return root, err
	}
	return root, root.Decode(into)
}

// String returns "file:line".
func (n Node) String() string { return n.path + ":" + strconv.Itoa(n.node.Line) }

// Errorf returns an error that starts with the node's file and line.
func (n Node) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", n, fmt.Errorf(format, args...))
}

func (n Node) syntax(err error) error {
	match := syntaxError.FindStringSubmatch(err.Error())
	if match == nil {
		return n.Errorf("%w", err)
	}
	return fmt.Errorf("%s:%s: not valid YAML: %s", n.path, cmp.Or(match[1], strconv.Itoa(n.node.Line)), match[2])
}

// notAMapping refuses a node of another kind. A name and its value are read as one text if a no-break space parts them.
func (n Node) notAMapping(name string) error {
	hint := ""
	if strings.Contains(n.resolved().Value, ":\u00a0") {
		hint = "; it has a no-break space after the colon"
	}
	return n.Errorf("%s must hold names with values, as in `name: value`%s", name, hint)
}

// Hint names what pasting leaves behind, which the parser's message does not.
func Hint(data []byte) string {
	for _, slip := range [][2]string{
		{"\n\t", "is indented with a tab"},
		{"\n```", "is a Markdown fence"},
		{"\u00a0", "has a no-break space"},
	} {
		if before, _, found := strings.Cut("\n"+string(data), slip[0]); found {
			return fmt.Sprintf("; line %d %s", strings.Count(before+slip[0], "\n"), slip[1])
		}
	}
	return ""
}

func (n Node) resolved() *yaml.Node { return cmp.Or(n.node.Alias, n.node) }

func (n Node) null() bool { return n.resolved().ShortTag() == "!!null" }

// Items returns the items of a list, or else the node itself.
func (n Node) Items() []Node {
	if n.resolved().Kind != yaml.SequenceNode {
		return []Node{n}
	}
	var items []Node
	for _, item := range n.resolved().Content {
		if item := (Node{n.path, item}); !item.null() {
			items = append(items, item)
		}
	}
	return items
}

// Find follows names down from n. If one is missing, it returns the last node
// that it reached, which is the best place for an error, and false.
func (n Node) Find(names ...string) (Node, bool) {
	if len(names) == 0 {
		return n, true
	}
	members, _ := n.members()
	for _, m := range members {
		if sameName(m.name, names[0]) && !m.value.null() {
			return m.value.Find(names[1:]...)
		}
	}
	return n, false
}

// At is [Node.Find] for placing an error.
func (n Node) At(names ...string) Node {
	found, _ := n.Find(names...)
	return found
}

// Blank returns an empty map, for blaming what was not read from a file.
func Blank(name string) Node { return Node{name, &yaml.Node{Kind: yaml.MappingNode, Line: 1}} }

// Names reports whether a map has a name, even with no value.
func (n Node) Names(name string) bool {
	members, _ := n.members()
	return slices.ContainsFunc(members, func(m member) bool { return sameName(m.name, name) })
}

// Without returns a map that lacks one of n's own names.
func (n Node) Without(name string) Node {
	rest := *n.resolved()
	rest.Content = nil
	for pair := range slices.Chunk(n.resolved().Content, 2) {
		if !sameName(pair[0].Value, name) {
			rest.Content = append(rest.Content, pair...)
		}
	}
	return Node{n.path, &rest}
}
