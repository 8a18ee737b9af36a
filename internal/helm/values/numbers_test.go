package values

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestWholeNumbersAreGivenAsHelmReadsThem(t *testing.T) {
	tree := map[string]any{
		"account": json.Number("9007199254740993"),
		"a.b,c=d": []any{json.Number("-3"), json.Number("1.5"), "7"},
		"huge":    json.Number("100000000000000000000"),
		"":        map[string]any{"nameless": json.Number("1")},
	}
	var flags []string
	for _, n := range Numbers(tree) {
		flags = append(flags, n.Flag())
	}
	if got := strings.Join(flags, " "); got != `--set=a\.b\,c\=d[0]=-3 --set=account=9007199254740993` {
		t.Errorf("got %s", got)
	}
}

func TestAFileOfValuesKeepsEveryCharacter(t *testing.T) {
	tree := map[string]any{"text": "a\x00\x7f\u0085\u2028\ufeff\uffff😀\r\n<&>"}
	file, err := File(tree)
	var read map[string]any
	if err := cmp.Or(err, yaml.Unmarshal(file, &read)); err != nil || !maps.Equal(read, tree) {
		t.Errorf("got %q, %v", read, err)
	}
}
