package values

import (
	"encoding/json"
	"testing"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

func parse(t *testing.T, text string) (tree map[string]any) {
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestARecordsValuesGoOverTheReleases(t *testing.T) {
	const base = `{"image":{"name":"web","tag":"1"},"list":["a","b"]}`
	version := Placeholders(image.ParseAll([]string{"r.test/web:2@sha256:w", "r.test/worker:2@sha256:k"}))
	for _, c := range []struct {
		tree, path, value, want string
		pending                 bool
	}{
		{`{}`, "image.name", "web", base, false},
		{`{}`, "image.tag", "{tag}@{digest}", `{"image":{"name":"web","tag":"2@sha256:w"},"list":["a","b"]}`, false},
		{`{"image":{"tag":"{digest:worker}"}}`, "list[0]", "a", `{"image":{"name":"web","tag":"sha256:k"},"list":["a","b"]}`, false},
		{`{"list":["c"]}`, "image.name", "web", `{"image":{"name":"web","tag":"1"},"list":["c"]}`, true},
		{`{"x":null}`, "list[1]", "b", `{"image":{"name":"web","tag":"1"},"list":["a","b"],"x":null}`, true},
		{`{"image":3}`, `list[1].a\.b`, "x,y={z}", `{"image":3,"list":["a",{"a.b":"x,y={z}"}]}`, true},
	} {
		release := parse(t, base)
		overlay := Overlay{Tree: parse(t, c.tree), Set: map[string]string{c.path: c.value}}
		got, _ := json.Marshal(overlay.Lay(release, nil, version))
		if string(got) != c.want || overlay.Pending(release) != c.pending || !ValidPath(c.path) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	for _, path := range []string{"", "a..b", "[0]", "a[9999]", "a=b", "a,b", "a."} {
		if ValidPath(path) {
			t.Errorf("%q passes as a path", path)
		}
	}
}
