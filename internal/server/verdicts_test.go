package server_test

import (
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/wire"
)

func rolled(p *Plane, id, tag string, state pb.ActionState) *pb.Action {
	p.T.Helper()
	request := &pb.CreateActionRequest{Deployment: id, Kind: "Roll", ImageTag: tag}
	return p.Approve(p.Ask(p.Person("support", access.Requester), request, action.Awaiting), state)
}

func TestAReleaseThatWasOpenAtTheBackupCanBeReverted(t *testing.T) {
	t.Parallel()
	p := Prepare(t, "id: harbour")
	stop := p.Up()
	rolled(p, "harbour", "1.0.0", action.Done)
	bad := p.Release("registry.test/portal:1.1.0", "*")
	file := filepath.Join(t.TempDir(), "backup")
	p.Succeed("backup", file)
	p.VoteRelease(p.Admin, bad)
	p.AwaitRelease(bad.Id, release.Done)
	stop()
	restored(t, p, file)

	created := &pb.RevertReleaseResponse{}
	request := &pb.RevertReleaseRequest{Reason: "checkout fails"}
	Check(t, p.Person("night", access.Approver).Post(t.Context(), "/v1/releases/"+bad.Id+":revert", request, created))
	p.VoteRelease(p.Admin, p.AwaitRelease(created.Release.Id, release.Awaiting))
	p.AwaitRelease(created.Release.Id, release.Done)
	if runs := strings.Join(p.Runs(), ", "); runs != "harbour Roll 1.0.0, harbour Roll 1.1.0, harbour Roll 1.0.0" {
		t.Errorf("the runs are %s", runs)
	}
}

func TestAfterAFailedCommandARollbackGoesToTheLastGoodVersion(t *testing.T) {
	t.Parallel()
	p := Start(t, "id: harbour")
	rolled(p, "harbour", "1.0.0", action.Done)
	rolled(p, "harbour", "1.1.0", action.Done)
	p.Write("fail-harbour", "")
	rolled(p, "harbour", "1.2.0", action.Failed)
	p.Succeed("rollback", "harbour", "--reason", "it failed", "--confirm", "harbour")
	if to := p.Actions("harbour")[0].ImageTag; to != "1.1.0" {
		t.Errorf("the rollback goes to %s", to)
	}
}

func TestADowngradeFromAReportedVersionIsShownToTheApprover(t *testing.T) {
	t.Parallel()
	p := Start(t, "id: harbour")
	announcement := Available("harbour", "2.1.0")
	announcement.CurrentVersion = "2.0.0"
	p.Deliver(wire.TargetBuilds, keyring.Fleet, announcement.Encode())
	r := p.Release("registry.test/portal:1.5.0", "*")
	Contains(t, p.Succeed("release", "show", r.Id), "This is a downgrade, from 2.0.0.")
}

func TestTheReportKeepsWhoAskedForAReleaseThatTookInAnAnnouncedRoll(t *testing.T) {
	t.Parallel()
	p := Start(t, "id: harbour")
	announced := p.Routed("harbour", "1.1.0", action.Awaiting)
	r := p.Release("registry.test/portal:1.1.0", "*")
	p.VoteRelease(p.Admin, r)
	p.AwaitRelease(r.Id, release.Done)
	report := &pb.ListChangesResponse{}
	Check(t, p.Admin.Get(t.Context(), "/v1/changes", nil, report))
	if row := report.Changes[0]; row.ActionId != announced.Id || row.RequestedBy != r.RequestedBy ||
		!strings.Contains(row.Reason, r.Reason) {
		t.Errorf("the report has %v", row)
	}
}

func TestACancelledOperationSaysWhatItsInstallHasReportedSince(t *testing.T) {
	t.Parallel()
	m := startPortal(t, "")
	a := m.approved()
	request := m.next()
	m.report(request, 1, wire.StatusPlanned)
	Must(m.Cancel(m.Admin, a))(t)
	Contains(t, m.Await(a.Id, action.Failed).Message, "outcome unknown")
	m.report(request, 2, wire.StatusDone)
	Eventually(t, "the doubt is gone", func() bool {
		return strings.Contains(m.Await(a.Id, action.Failed).Message, "the install has since reported it done")
	})
}
