package values

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

var (
	segment   = regexp.MustCompile(`(?:[\w/-]|\\\.)+|\[\d{1,3}\]`)
	wholePath = regexp.MustCompile(`^(?:(?:[\w/-]|\\\.)+(?:\[\d{1,3}\])*\.){1,32}$`)
)

// ValidPath reports whether text names a value as `helm --set` does, such as hosts[0].name or labels.example\.com/team.
func ValidPath(text string) bool { return wholePath.MatchString(text + ".") }

// Names returns the parts of a valid path. An item of a list is as in [0].
func Names(path string) []string {
	names := segment.FindAllString(path, -1)
	for i, name := range names {
		names[i] = strings.ReplaceAll(name, `\.`, ".")
	}
	return names
}

// indexOf returns the number in a name such as [0].
func indexOf(name string) (index int, isIndex bool) {
	digits, isIndex := strings.CutPrefix(name, "[")
	index, err := strconv.Atoi(strings.TrimSuffix(digits, "]"))
	return index, isIndex && err == nil
}

// Find returns the value that names lead to through maps.
func Find(tree map[string]any, names []string) (value any, present bool) {
	value = tree
	for _, name := range names {
		if value, present = mapOf(value)[name]; !present {
			return nil, false
		}
	}
	return value, true
}

// escape makes a name stand for itself in a path, also for `helm --set`.
var escape = strings.NewReplacer(`\`, `\\`, ".", `\.`, ",", `\,`, "=", `\=`, "[", `\[`).Replace

// Member returns the path of a map's member. The whole tree has the empty path.
func Member(path, name string) string {
	name = cmp.Or(escape(name), `""`)
	if path == "" {
		return name
	}
	return path + "." + name
}

// Item returns the path of a list's item.
func Item(path string, index int) string { return path + "[" + strconv.Itoa(index) + "]" }

// Leaves returns what is neither a map, a list nor null in a tree, by its path.
func Leaves(tree any) map[string]any {
	leaves := map[string]any{}
	collect(leaves, "", tree)
	return leaves
}

func collect(leaves map[string]any, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			collect(leaves, Member(path, name), member)
		}
	case []any:
		for i, item := range value {
			collect(leaves, Item(path, i), item)
		}
	case nil:
	default:
		leaves[path] = value
	}
}
