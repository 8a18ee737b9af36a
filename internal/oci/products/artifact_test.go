package products

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

// Whatever a registry holds, a version that is read from it would be pushed as one that reads the same.
func FuzzVersion(f *testing.F) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	f.Add(
		[]byte(
			`{"version": "2.0.0", "chart": "r.test/chart:6.2.0` + digest + `", "images": {"web": "r.test/web:5` + digest +
				`"}, "set": {"web.tag": "{tag:web}"}, "upgradeFrom": "1.0.0", "irreversible": true, "notes": "New"}`,
		),
	)
	f.Fuzz(func(t *testing.T, content []byte) {
		v, err := decode(content)
		if err != nil {
			return
		}
		if again, err := decode(artifactOf(v).Content); err != nil || !proto.Equal(again.Proto(), v.Proto()) {
			t.Errorf("%v is read back as %v, %v", v, again, err)
		}
	})
}
