package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// These tests do to a remote operator's directory what its owner might.

// copyData copies the operator's key and ledger as they are now, and returns where.
func (r *remote) copyData() string {
	dir := filepath.Join(r.t.TempDir(), "data")
	Check(r.t, os.CopyFS(dir, os.DirFS(filepath.Join(r.dir, "data"))))
	return dir
}

// startHeldRoll returns a Roll whose command has begun, and goes on until the file hold is removed.
func (p *plane) startHeldRoll(far *remote) *pb.Action {
	far.write("hold", "")
	running := p.roll("far", "1.1.0", action.Running)
	Eventually(p.T, "the command runs", func() bool { return far.read("runs") != "" })
	return running
}

func (r *remote) ranOnce() {
	r.t.Helper()
	if runs := r.read("runs"); runs != "far 1.1.0\n" {
		r.t.Errorf("it ran %q", runs)
	}
}

func TestACommandRunsOnceThoughItsOperatorsDiskIsPutBackOrLost(t *testing.T) {
	for _, fate := range []string{"put back", "lost"} {
		t.Run(fate, func(t *testing.T) {
			p := startCommands(t, remoteRecord("far", "operator-far", ""))
			far := p.join(t, "operator-far")
			earlier := far.copyData()
			running := p.startHeldRoll(far)
			far.Signal(syscall.SIGKILL)
			far.remove("hold")
			far.Kill()
			far.remove("data")
			if fate == "lost" {
				far.Env = []string{"FLEETLANE_INVITE=" + p.invite(far.name)}
			} else {
				Check(t, os.Rename(earlier, filepath.Join(far.dir, "data")))
			}
			far.Start()
			Contains(t, p.Await(running.Id, action.Failed).Message, "outcome unknown", "its disk was lost or put back")
			far.ranOnce()
			p.roll("far", "1.2.0", action.Done)
		})
	}
}

func TestARunHasNoEffectUntilTheRouterHasItsClaim(t *testing.T) {
	p := startCommands(t, remoteRecord("far", "operator-far", ""))
	line := peer.StartProxy(t, strings.TrimPrefix(p.Admin.Server, "http://"))
	far := newRemote(t, "operator-far")
	far.Process = peer.Run(t, []string{"FLEETLANE_INVITE=" + p.invite(far.name)}, far.args("http://"+line.Address)...)
	request := &pb.CreateActionRequest{Deployment: "far", Kind: "Roll", ImageTag: "1.1.0"}
	a := p.Ask(p.Person("support", access.Requester), request, action.Awaiting)
	earlier := far.copyData()

	// The grant reaches the operator, and none of its answers the router. Then its disk is put back.
	line.LoseRequests(func() {
		p.Approve(a, action.Running)
		Eventually(t, "the operator has begun", func() bool {
			return strings.Contains(far.read("data/operator-far.db"), "run work")
		})
		time.Sleep(200 * time.Millisecond) // A command that does not wait would start meanwhile.
		far.Kill()
	})
	far.remove("data")
	Check(t, os.Rename(earlier, filepath.Join(far.dir, "data")))
	far.Start()
	p.Await(a.Id, action.Done)
	far.ranOnce()
}

func TestASecondProcessWithACopyIsTurnedAwayAndShown(t *testing.T) {
	p := startCommands(t, remoteRecord("far", "operator-far", ""))
	far := p.join(t, "operator-far")
	twin := newRemote(t, far.name)
	twin.write("commands/work", far.read("commands/work"))
	Check(t, os.Rename(far.copyData(), filepath.Join(twin.dir, "data")))
	running := p.startHeldRoll(far)
	twin.Process = peer.Run(t, nil, twin.args(p.Admin.Server)...)
	twin.Await(t, func() bool { return strings.Contains(twin.Output(), "connected") })
	Contains(t, twin.Output(), "another process with this operator's key")
	Contains(t, p.Succeed("operator", "list"), "connected", "a second process")
	far.remove("hold")
	p.Await(running.Id, action.Done)
	far.ranOnce()
}

func TestAReleasesReasonReachesNoRemoteOperator(t *testing.T) {
	p := startCommands(t, remoteRecord("far", "operator-far", ""))
	far := p.join(t, "operator-far")
	asker := p.Person("support", access.Requester).Token
	p.as(asker, 0, "release", "create", "registry.test/portal:1.1.0", "--wave", "*", "-r", "hotfix for birch's outage")
	r := p.lastRelease()
	p.VoteRelease(p.Admin, r)
	p.AwaitRelease(r.Id, release.Done)
	stored := far.read("data/operator-far.db")
	if !strings.Contains(stored, r.Id) || strings.Contains(stored, "birch") {
		t.Error("the operator's ledger lacks the run, or has the reason")
	}
	Contains(t, p.Actions("far")[0].Reason, "birch")
}

func TestLimitsThatVanishAllowNothingUntilTheOwnerSaysSo(t *testing.T) {
	p := startCommands(t, remoteRecord("far", "operator-far", ""))
	far := p.join(t, "operator-far")
	far.write("limits.yaml", "repositories: [registry.test/other]")
	request := &pb.CreateActionRequest{Deployment: "far", Kind: "Roll", ImageTag: "1.1.0"}
	support := p.Person("support", access.Requester)
	p.Ask(support, request, action.Refused)
	far.remove("limits.yaml")
	far.Crash()
	a := p.Ask(support, request, action.Planning)
	p.AwaitMessage(a.Id, "limits.yaml is gone")
	far.write("limits.yaml", "{}")
	p.Await(a.Id, action.Awaiting)
	far.remove("limits.yaml")
	p.Approve(p.Await(a.Id, action.Awaiting), action.Done)
}

func TestAfterARestoreAnAdminDecidesWhichOperatorsComeBack(t *testing.T) {
	p := startCommands(t, remoteRecord("kept", "operator-kept", "")+remoteRecord("gone", "operator-gone", ""))
	p.join(t, "operator-kept")
	gone := p.join(t, "operator-gone")
	unused := p.invite("operator-late")
	backup := filepath.Join(t.TempDir(), "backup")
	p.Succeed("backup", backup)
	p.Succeed("operator", "revoke", gone.name)
	gone.Kill()
	for _, process := range p.services {
		process.Kill()
	}
	Check(t, os.RemoveAll(p.Dir.Path("data")))
	p.wantExit(0, "restore", backup)
	p.replace(fleetlane(t), service.All...)

	said := len(gone.Output())
	gone.Start()
	gone.Await(t, func() bool { return strings.Contains(gone.Output()[said:], "connected") })
	Contains(t, gone.Output()[said:], "has yet to readmit")
	Contains(t, p.Succeed("operator", "list"), "suspended", "fleetlane operator readmit operator-kept")
	late, _ := peer.Exec(
		t,
		[]string{"FLEETLANE_INVITE=" + unused},
		newRemote(t, "operator-late").args(p.Admin.Server)...)
	Contains(t, late, "ask for a new invitation")

	p.Succeed("operator", "readmit", "operator-kept")
	p.roll("kept", "1.1.0", action.Done)
	p.awaitOperator(gone.name, "suspended")
}
