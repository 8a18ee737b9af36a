// Package yamledit changes values and lists in a YAML file, and leaves every other byte as it is.
//
// The parser says where a value starts, and this package finds where it ends. So comments,
// quoting, indentation, anchors and line ends survive, which they would not if the file were written anew.
package yamledit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"go.yaml.in/yaml/v3"
)

// MaxSize is the size of the largest file that is edited.
const MaxSize = 4 << 20

const byteOrderMark = "\ufeff"

// File is a parsed file, with the edits that have been asked for.
type File struct {
	// Documents leaves out the empty ones.
	Documents []Node

	name string
	data []byte
	// edits are by where they start.
	edits map[int]edit
}

type edit struct {
	end  int
	text string
}

// source is a stretch of a file that was parsed by itself: all of it, or a block of text that holds YAML.
type source struct {
	*File
	// lines has the offset in the file at which each line starts.
	lines     []int
	firstLine int
	// aliased has the nodes that some alias stands for.
	aliased map[*yaml.Node]bool
}

// Parse reads a file. The name is for messages.
func Parse(name string, data []byte) (*File, error) {
	f := &File{name: name, data: data, edits: map[int]edit{}}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s:1: the file is larger than %d MiB; split it", name, MaxSize>>20)
	}
	if at := firstInvalid(data); at >= 0 {
		line := bytes.Count(data[:at], []byte("\n")) + 1
		return nil, fmt.Errorf("%s:%d: the file is not UTF-8; save it in that encoding", name, line)
	}
	start := len(data) - len(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	var err error
	f.Documents, err = f.parse(start, len(data), 1)
	return f, err
}

// firstInvalid finds UTF-16 without a mark too, by its zero bytes.
func firstInvalid(data []byte) int {
	for at := 0; at < len(data); {
		r, size := utf8.DecodeRune(data[at:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
	return -1
}

// lineBreak matches all that the parser counts as one.
var lineBreak = regexp.MustCompile(`\r\n|[\n\r\x{85}\x{2028}\x{2029}]`)

func (f *File) parse(start, end, firstLine int) (documents []Node, err error) {
	s := &source{File: f, lines: []int{start}, firstLine: firstLine, aliased: map[*yaml.Node]bool{}}
	for _, found := range lineBreak.FindAllIndex(f.data[start:end], -1) {
		s.lines = append(s.lines, start+found[1])
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(f.data[start:end])); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, s.syntaxError(err)
		}
		root := document.Content[0]
		s.noteAliases(root)
		if root.ShortTag() != "!!null" {
			documents = append(documents, Node{source: s, node: root})
		}
	}
}

func (s *source) syntaxError(err error) error {
	line := 1
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(message, "line %d:", &line); err == nil {
		_, message, _ = strings.Cut(message, ": ")
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s%s", s.name, s.firstLine+line-1, message, yamlfile.Hint(s.data))
}

func (s *source) noteAliases(node *yaml.Node) {
	if node.Alias != nil {
		s.aliased[node.Alias] = true
	}
	for _, child := range node.Content {
		s.noteAliases(child)
	}
}

// offset returns where a node starts in the file. The parser counts columns in characters.
func (s *source) offset(node *yaml.Node) int {
	at := s.lines[min(node.Line, len(s.lines))-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRune(s.data[at:])
		at += size
	}
	return at
}

// Errorf returns an error about the file as a whole.
func (f *File) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:1: %w", f.name, fmt.Errorf(format, args...))
}
