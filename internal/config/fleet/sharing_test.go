package fleet_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func TestWhenTwoRecordsHaveOneValueInGit(t *testing.T) {
	const first = `repository: "https://git.test/acme/fleet.git", branch: main, file: v.yaml, set: {a.tag: "{tag}"}`
	for _, c := range []struct {
		old, replacement string
		shared           bool
	}{
		{"", "", true},
		{"https://git.test/acme/fleet.git", "git@git.test:Acme/fleet", true},
		{"https://git.test/acme/fleet.git", "ssh://git@git.test:2222/acme/fleet.git", true},
		{"v.yaml", "./v.yaml, document: HelmRelease/b", true},
		{"acme/fleet", "acme/other", false},
		{"main", "live", false},
		{"v.yaml", "w.yaml", false},
		{"a.tag", "b.tag", false},
	} {
		const record = "- {id: %s, image: r.test/web, executor: {git: {%s}}}\n"
		second := strings.Replace(first, c.old, c.replacement, 1)
		records := Must(load(t, "a.yaml", fmt.Sprintf(record+record, "canary", first, "production", second)))(t)
		err := records.CheckOwnValue(records.Get("canary"))
		if strings.Contains(fmt.Sprint(err), "canary and production") != c.shared {
			t.Errorf("%s: %v", second, err)
		}
	}
}
