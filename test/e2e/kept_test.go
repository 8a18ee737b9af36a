package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/action"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// startHealth serves a health check that fails until it is mended.
func startHealth(t *testing.T) (url string, mend func()) {
	var healthy atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() { healthy.Store(true) }
}

func TestAHealthCheckThatTheOldVersionPassesMakesNoRollDone(t *testing.T) {
	t.Parallel()
	undoDuringCheck := func(p *plane, install string, ns peer.Namespace, workload string, mend func()) {
		a := p.roll(install, "1.1.0", action.Running)
		p.AwaitMessage(a.Id, "not healthy yet")
		ns.Kubectl("rollout", "undo", workload)
		mend()
		Contains(p.T, p.Await(a.Id, action.Failed).Message, "changed the images of "+workload+" after its rollout")
	}
	t.Run("patched", func(t *testing.T) {
		once(t)
		url, mend := startHealth(t)
		s := startSite(t, fmt.Sprintf("{id: harbour, health: {url: %q}}", url))
		s.registry.Push("portal:1.1.0")
		undoDuringCheck(s.plane, "harbour", s.ns, portal, mend)
	})
	t.Run("upgraded by Helm", func(t *testing.T) {
		url, mend := startHealth(t)
		e := startEstate(t, peer.Helm4(t), 1)
		e.Write("fleet/defaults.yaml", fmt.Sprintf("health: {url: %q}", url))
		undoDuringCheck(e.plane, e.installs[0].Name, e.installs[0], worker1, mend)
	})
}
