package helm

import (
	"testing"

	"github.com/Masterminds/semver/v3"
)

func TestWhichOfHelmsErrorsMayPass(t *testing.T) {
	for said, want := range map[string]bool{
		"": true,
		`Get "https://cluster.test/version": net/http: TLS handshake timeout`:                         true,
		`Get "https://charts.test/index.yaml": unexpected EOF`:                                        true,
		`template: portal/templates/a.yaml:1:3: error calling lookup: connection refused`:             true,
		`template: portal/templates/a.yaml:9:4: executing "a" at <.Values.timeout.read>: nil pointer`: false,
		`parse error at (portal/templates/a.yaml:12): unexpected EOF`:                                 false,
		`execution error at (portal/templates/a.yaml:2:5): timeout is required`:                       false,
		`.spec.template.spec.containers[0].readinessProbe.timeoutSeconds: expected numeric`:           false,
	} {
		if got := mayPass(said); got != want {
			t.Errorf("%q may pass: %v", said, got)
		}
	}
}

func TestWhichHelmsRollBackToAKeptObject(t *testing.T) {
	for helm, want := range map[string]bool{
		"v3.13.0": false, "v3.21.2": false, "v3.22.0": true, "v4.1.4": false, "v4.2": true, "v5.0.0": true,
	} {
		if got := rollbackTakesOver(semver.MustParse(helm)); got != want {
			t.Errorf("%s takes it over: %v", helm, got)
		}
	}
}
