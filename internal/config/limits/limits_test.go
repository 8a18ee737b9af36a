package limits

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

func load(t *testing.T, limits, signers string) (Limits, error) {
	dir := t.TempDir()
	for name, content := range map[string]string{"limits.yaml": limits, "allowed": signers} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "limits.yaml"))
}

func TestWhichRepositoriesMayRun(t *testing.T) {
	for content, want := range map[string]string{
		"{}":                                   "<nil>",
		"\ufeffRepositories: r.test/a/web\r\n": "<nil>",
		"repositories: [r.test/a/*]":           "<nil>",
		"repositories: [r.test/a/we]":          "does not allow",
		"repositories: [r.test/a]":             "does not allow",
		"repositories: []":                     "does not allow",
		"repositories:":                        "does not allow",
		"repositories: [r.test/a/web:1]":       "not a repository",
		"repository: [r.test/a/web]":           "unknown setting",
		"verify: {cosignKey: }":                "needs a cosignKey",
		"verify: {cosignKey: ''}":              "needs a cosignKey",
		"verify:":                              "needs a cosignKey",
		"signers:":                             "needs a file",
		"# being written":                      "is empty",
	} {
		l, err := load(t, content, "")
		if err == nil {
			err = l.AllowImage(image.Parse("r.test/a/web:1"))
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v, want %s", content, err, want)
		}
	}
}

func TestWhoseSignaturesCount(t *testing.T) {
	now := time.Now()
	plan := vote.Plan{Action: "a", Deployment: "d", Digest: "sha256:1"}
	root, _ := vote.Tree([]vote.Plan{plan})
	var keys []any
	var votes []*pb.SignedVote
	for range 2 {
		_, key, _ := ed25519.GenerateKey(nil)
		signer, _ := ssh.NewSignerFromKey(key)
		signed, _ := vote.Statement{ID: "a", Digest: "sha256:1", Plans: root, Expires: now.Add(time.Hour)}.Sign(signer)
		keys = append(keys, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))))
		votes = append(votes, signed, signed)
	}
	for file, want := range map[string]string{
		"\ufeff# two\r\na %s\r\n\r\nb\t%s laptop\r\n":  "<nil>",
		"a %s\nb namespaces=\"git,fleetlane-vote\" %s": "<nil>",
		"a %s\nb namespaces=\"git\" %s":                "it has 1",
		"a %s\na %s":                                   "it has 1",
		"a %[1]s\nb %[1]s\n#%[2]s":                     "it has 1",
		"a %s\nb valid-before=\"20200101\" %s":         "it has 1",
		"a %s\nb valid-after=\"202001011200Z\" %s":     "<nil>",
		"a %s\nb cert-authority %s":                    "allowed:2: the option cert-authority",
		"%s\n%s":                                       "allowed:1: write a name",
	} {
		l, err := load(t, "signers: {file: allowed, quorum: 2}", fmt.Sprintf(file, keys...))
		if err == nil {
			_, err = l.Signers.Check(plan, votes, now)
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v, want %s", file, err, want)
		}
	}
}

func TestAnOwnerWhoLimitsAnythingAllowsNoTemplateAndNoUnlistedSource(t *testing.T) {
	values := map[string]any{"env": []any{map[string]any{"value": "{{ now }}"}}}
	for content, allowed := range map[string]bool{
		"{}":                       true,
		"repositories: [r.test/a]": false,
		"{repositories: [r.test/a], templatedValues: true, sources: [https://git.test/a]}": true,
	} {
		l, _ := load(t, content, "")
		if (l.AllowValues(values) == nil) != allowed || (l.AllowSource("https://git.test/a") == nil) != allowed {
			t.Errorf("%s is not as wanted", content)
		}
		if shows := len(l.Showable([]string{"*"})) > 0; shows != allowed {
			t.Errorf("%s lets a record show values: %v", content, shows)
		}
	}
}
