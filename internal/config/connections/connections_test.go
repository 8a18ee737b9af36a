package connections_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/config/connections"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func dirWith(t *testing.T, config string) connections.Dir {
	dir := t.TempDir()
	Check(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
	Check(t, os.WriteFile(filepath.Join(dir, "secret"), []byte("\ufeffs3cret\r\n"), 0o600))
	return connections.Dir(dir)
}

func TestCredentialsGoOnlyToTheirServer(t *testing.T) {
	dir := dirWith(t, "\ufeffprometheus:\r\n"+
		"- {url: 'https://a.test/', tokenFile: secret, headers: {X-Scope-OrgID: 007}}\r\n"+
		"- {url: 'https://b.test', username: u, passwordFile: secret}\r\n")
	for server, want := range map[string]string{
		"https://a.test":       "map[Authorization:[Bearer s3cret] X-Scope-Orgid:[007]]",
		"https://b.test":       "map[Authorization:[Basic dTpzM2NyZXQ=]]",
		"https://a.test/other": "map[]",
		"http://a.test":        "map[]",
	} {
		if header, err := dir.PrometheusHeader(server); fmt.Sprint(header) != want || err != nil {
			t.Errorf("%s gets %v, %v", server, header, err)
		}
	}
}

func TestMistakesInTheFile(t *testing.T) {
	for config, want := range map[string]string{
		"":                                    "<nil>",
		"plainHTTP: ['http://registry:5000']": "must be HOST or HOST:PORT",
		"prometheus: [{url: prometheus}]":     "url must be",
		"prometheus: [{url: 'http://p', username: u}]":        "username and passwordFile together",
		"prometheus: [{url: 'http://p', tokenFile: ../keys}]": "must be beside this one",
	} {
		if _, err := dirWith(t, config).Load(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v, want %q", config, err, want)
		}
	}
}
