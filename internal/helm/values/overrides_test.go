package values

import (
	"cmp"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

func TestOverridesAreKnownAndCanBeTakenOut(t *testing.T) {
	type set = map[string]string
	const apps = `{"apps":[{"name":"web","replicas":3,"tag":"1"},{"name":"mailer"}]}`
	tagged := Overlay{Set: set{"image.tag": "{tag}"}}
	listed := Overlay{Set: set{"apps[0].tag": "{tag}"}}
	for name, c := range map[string]struct {
		installed    string
		first        Overlay
		byHand       string
		second       Overlay
		newDefaults  string
		want, notice string
	}{
		"the version goes with its setting": {
			installed: `{"image":{"tag":"1"},"a":1}`, first: tagged, want: `{"a":1}`, notice: "[image.tag] []",
		},
		"the version that someone has changed is theirs": {
			first: tagged, byHand: `{"image":{"tag":"fix"}}`, want: `{"image":{"tag":"fix"}}`, notice: "[] []",
		},
		"another value stays, and is named": {
			first: Overlay{Set: set{"level": "debug"}}, want: `{"level":"debug"}`, notice: "[] [level]",
		},
		"unset takes out anyone's value": {
			installed: `{"a":{"b":1,"c":2},"d":{"e":1}}`, second: Overlay{Unset: []string{"a.b", "d.e", "no.such"}},
			want: `{"a":{"c":2}}`, notice: "[] []",
		},
		"a list of the chart keeps its other items": {
			first: listed, second: listed, newDefaults: apps,
			want: `{"apps":[{"name":"web","replicas":3,"tag":"2"},{"name":"mailer"}]}`, notice: "[] []",
		},
		"a list of the chart follows the chart": {
			first: listed, second: listed, newDefaults: `{"apps":[{"name":"web"},{"name":"sms"}]}`,
			want: `{"apps":[{"name":"web","tag":"2"},{"name":"sms"}]}`, notice: "[] []",
		},
		"a list of the release is not ours": {
			installed: `{"apps":[{"name":"own"}]}`, first: listed,
			want: `{"apps":[{"name":"own","tag":"2"}]}`, notice: "[] [apps]",
		},
	} {
		version := Placeholders(image.ParseAll([]string{"r.test/web:2"}))
		tree := func(text string) map[string]any { return parse(t, cmp.Or(text, "{}")) }
		first := c.first.Upgrade(Revision{Values: tree(c.installed)}, tree(apps), version)
		first.Values = Merge(first.Values, tree(c.byHand))
		second := c.second.Upgrade(first.Revision, tree(c.newDefaults), version)
		got, _ := json.Marshal(second.Values)
		if notice := fmt.Sprint(second.Dropped, second.Kept); string(got) != c.want || notice != c.notice {
			t.Errorf("%s: got %s, with %s", name, got, notice)
		}
	}
}
