package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

// These tests hold the services' own accounts of themselves to invariant 7.

func TestAWrongKeyValueIsCountedAsUnauthenticated(t *testing.T) {
	p := startCommands(t, "{id: harbour, announcementKeySecret: own}")
	p.Succeed("key", "generate", "own")
	p.Succeed("key", "generate", "wrong")
	for _, id := range []string{"stranger", "harbour", "harbour", "harbour"} {
		body := Available(id, "1.0.0").Encode()
		if code, _ := p.Hook(wire.TargetBuilds, "wrong", body); code != http.StatusUnauthorized {
			t.Fatalf("the inbox answered %d", code)
		}
	}
	var refusals gjson.Result
	Eventually(t, "all four are counted", func() bool {
		refusals = gjson.Get(p.Succeed("refusals", "-o", "json"), "refusals")
		return refusals.Get(`#(deployment=="harbour").count`).Int() == 3 &&
			refusals.Get(`#(deployment=="stranger").count`).Int() == 1
	})
	if refusals.Get("#.unauthenticated").Raw != "[true,true]" || len(p.Deliveries()) > 0 {
		t.Errorf("the refusals are %s", refusals)
	}
	Contains(t, p.page("/deployments/harbour"), "unauthenticated", "to the value of keys/own")
}

func TestALedgerThatWasCutShortIsRefusedByName(t *testing.T) {
	p := startCommands(t, numbered(40, ""))
	for i := range 40 {
		p.Routed(fmt.Sprint("d", i), "1.0.0", action.Awaiting)
	}
	router := p.services[service.Router]
	router.Kill()
	path := p.Dir.Ledger(service.Router)
	for _, size := range []int64{64 << 10, 5000, 100, 0} {
		Check(t, os.Truncate(path, size))
		started := peer.Run(t, nil, router.Args...)
		Eventually(
			t,
			"it decides",
			func() bool { return started.Exited() || strings.Contains(started.Output(), "serving") },
		)
		Contains(t, started.Output(), path+" is damaged", "fleetlane restore")
	}
}

func TestAFullDiskShowsInReadinessStatusAndDoctor(t *testing.T) {
	peer.Require(t, "prlimit")
	p := startCommands(t, "id: harbour")
	limitFiles := func(size string) {
		peer.Succeed(t, nil, "prlimit", "--pid", strconv.Itoa(p.services[service.Inbox].PID()), "--fsize="+size+":")
	}
	p.wantExit(0, "status")
	limitFiles("0")
	body := Available("harbour", "1.0.0").Encode()
	if code, _ := p.Hook(wire.TargetBuilds, keyring.Fleet, body); code == http.StatusOK {
		t.Fatal("the disk is not full")
	}
	if code := peer.Status(p.Admin.Server + "/readyz"); code != http.StatusServiceUnavailable {
		t.Errorf("/readyz answers %d", code)
	}
	for _, command := range []string{"status", "doctor"} {
		Contains(t, p.wantExit(5, command), "the inbox cannot write to its ledger")
	}
	limitFiles("unlimited")
	p.wantExit(0, "status")
}

func TestAnAuditEntryDoesNotCiteACommitForAnUncommittedRule(t *testing.T) {
	peer.Require(t, "git")
	p := startCommands(t, "id: harbour")
	git := func(args ...string) string {
		identity := []string{"git", "-C", string(p.Dir), "-c", "user.name=test", "-c", "user.email=test@example.com"}
		return strings.TrimSpace(peer.Succeed(t, nil, append(identity, args...)...))
	}
	git("init")
	git("add", "fleet", "access.yaml")
	git("commit", "--no-gpg-sign", "-m", "rules")
	commit := git("rev-parse", "HEAD")
	cites := func(tag, want string) {
		t.Helper()
		a := p.Routed("harbour", tag, action.Awaiting)
		export := p.Succeed("audit", "export", "--service", service.Approver)
		if got := gjson.Get(export, `..#(actionId=="`+a.Id+`").details.gitRevision`).Str; got != want {
			t.Errorf("the entry cites %q, want %q", got, want)
		}
	}
	p.SetRecords("{id: harbour, approval: {quorum: 2}}")
	cites("1.1.0", commit+"-dirty")
	p.SetRecords("id: harbour")
	cites("1.2.0", commit)
	p.Person("second", access.Approver)
	cites("1.3.0", commit+"-dirty")
}

func TestARevokedTokenReadsNoFurther(t *testing.T) {
	p := startCommands(t, "id: harbour")
	a := p.Routed("harbour", "1.1.0", action.Awaiting)
	before := ReadFile(t, p.Dir.Access())
	viewer := p.Person("leaver", access.Viewer)
	err := viewer.Watch(t.Context(), a.Id, func(seen *pb.Action) bool {
		if seen.State != action.Awaiting {
			t.Errorf("it read that the action is %s", action.Name(seen.State))
			return false
		}
		p.Write("access.yaml", before)
		Check(t, p.Vote(p.Admin, a))
		return true
	})
	if status.Code(err) != codes.Unauthenticated {
		t.Errorf("the stream ended with %v", err)
	}
}
