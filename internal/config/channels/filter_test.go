package channels

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/config/selector"
)

func TestAnInstallBelongsToTheFirstChannelThatTakesIt(t *testing.T) {
	for list, want := range map[string]string{
		"{name: a, select: env=staging}, {name: b}":                   "staging:a live:b",
		"{name: a, waves: ['env=staging soak:1m']}, {name: b}":        "staging:a live:b",
		"{name: a, select: '@id=live'}, {name: b, select: env=other}": "live:a",
		"{name: a, waves: ['env=staging @version=1.*']}, {name: b}":   "staging:a live:b",
		"{name: a}, {name: b, select: env=staging}":                   "takes all its installs",
		"{name: a, select: env=staging}, {name: a}":                   "has this name",
		"{name: a, select: '@flag=down'}":                             "not what installs run",
	} {
		path := filepath.Join(t.TempDir(), "channels.yaml")
		content := "channels: [" + strings.ReplaceAll(list, "{name", "{image: r.test/web, name") + "]"
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		config, err := Load(path)
		var owners []string
		for _, id := range []string{"staging", "live"} {
			for _, c := range config.Channels {
				if c.Filter()(selector.Install{ID: id, Labels: map[string]string{"env": id}}) {
					owners = append(owners, id+":"+c.Name)
				}
			}
		}
		if got := strings.Join(
			owners,
			" ",
		); err == nil && got != want ||
			err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %q and %v, want %q", list, got, err, want)
		}
	}
}
