package e2e

import (
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/wire"
)

func TestARollbackAfterAFailedCommandGoesToTheLastGoodVersion(t *testing.T) {
	p := startCommands(t, "id: harbour")
	p.roll("harbour", "1.0.0", action.Done)
	p.roll("harbour", "1.1.0", action.Done)
	p.Write("fail-harbour", "")
	p.roll("harbour", "1.2.0", action.Failed)
	if d := p.Deployment("harbour"); d.Running.GetTag() != "1.1.0" || d.Previous.GetTag() != "1.1.0" {
		t.Errorf("it runs %v, and would go back to %v", d.Running, d.Previous)
	}
}

func TestARollbackAfterTwoFailedRolloutsGoesToTheLastGoodVersion(t *testing.T) {
	once(t)
	s := startSite(t, "{id: harbour, executor: {timeout: 2s}}")
	good := s.ns.Image(portal)
	for _, tag := range []string{"1.1.0-broken", "1.2.0-broken"} {
		s.registry.Push("portal:" + tag)
		s.roll("harbour", tag, action.Failed)
	}
	Contains(t, s.wantExit(0, "rollback", "harbour", "--dry-run"), "-> "+good)
}

func TestASecondRollbackDoesNotGoForward(t *testing.T) {
	p := startCommands(t, "[{id: ordered}, {id: hashed}]")
	for id, tags := range map[string][2]string{"ordered": {"1.0.0", "1.1.0"}, "hashed": {"good", "bad"}} {
		for _, tag := range []string{tags[0], tags[1], tags[0]} {
			p.roll(id, tag, action.Done)
		}
		Contains(t, p.wantExit(5, "rollback", id, "--dry-run"), "already been rolled back from "+tags[1])
		Contains(t, p.wantExit(0, "roll", id, tags[1], "--dry-run"), "Warning: this install was rolled back from")
		if strings.Contains(p.page("/deployments/"+id), "Roll back to") {
			t.Error("the console offers it")
		}
	}
}

func TestAnInstanceThatContradictsItsLastRollHasDrifted(t *testing.T) {
	p := startCommands(t, "id: harbour")
	drifted := func(reported string) bool {
		report := wire.Inventory{Event: wire.EventInventory, Deployment: "harbour", PlatformVersion: reported}
		p.Deliver(wire.TargetModules, keyring.Fleet, report.Encode())
		return p.Deployment("harbour").Drifted
	}
	drifted("1.0.0")
	p.roll("harbour", "1.1.0", action.Done)
	if p.Deployment("harbour").Drifted || drifted("v1.1.0+build") || !drifted("1.0.0") {
		t.Error("only another version, reported after the Roll, is drift")
	}
}

func TestSilenceOutlastsARestart(t *testing.T) {
	p := startCommands(t, "{id: harbour, silentAfter: 5s}")
	Eventually(t, "it is silent", func() bool { return p.Deployment("harbour").GetSilent() })
	p.restartWith(service.Router)
	if !p.Deployment("harbour").GetSilent() {
		t.Error("it is silent no longer")
	}
}
