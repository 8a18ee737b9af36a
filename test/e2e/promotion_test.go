package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/testing/issuertest"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// actionsJob returns the environment of a GitHub Actions job on a branch, which has no token of Fleetlane's.
func actionsJob(t *testing.T, p *plane, github *issuertest.Issuer, ref string) []string {
	runner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer of-the-job" || r.FormValue("api-version") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		token := github.Token(map[string]any{"aud": r.FormValue("audience"), "repository": "acme/portal", "ref": ref})
		_ = json.NewEncoder(w).Encode(map[string]string{"value": token})
	}))
	t.Cleanup(runner.Close)
	return append(
		slices.Clone(p.env),
		"FLEETLANE_SERVER="+p.Admin.Server,
		"FLEETLANE_DIR="+t.TempDir(),
		"ACTIONS_ID_TOKEN_REQUEST_URL="+runner.URL+"/token?api-version=2.0",
		"ACTIONS_ID_TOKEN_REQUEST_TOKEN=of-the-job",
		"GITHUB_SERVER_URL=https://github.test",
		"GITHUB_REPOSITORY=acme/portal",
		"GITHUB_RUN_ID=7",
	)
}

func TestHelmInstallsArePromotedOnAWorkflowsWord(t *testing.T) {
	e := startEstate(t, peer.Helm4(t), 2)
	staging, live := e.installs[0], e.installs[1]
	github := issuertest.Start(t)
	lead := e.Person("lead", access.Approver)
	e.Write("access.yaml", ReadFile(t, e.Dir.Access())+fmt.Sprintf(`machines:
  - {name: lead, role: requester, issuer: %q, audience: fleetlane, checks: [e2e], claims: {repository: acme/portal, ref: refs/heads/main}}
`, github.URL))
	e.Write("fleet/defaults.yaml", "promotion: {after: '@id="+staging.Name+"', for: 1s, checks: [e2e]}")
	workflow := func(ref string, exit int, args ...string) string {
		t.Helper()
		output, code := peer.Exec(t, actionsJob(t, e.plane, github, ref), append([]string{fleetlane(t)}, args...)...)
		if code != exit {
			t.Fatalf("%s exited with %d:\n%s", args, code, output)
		}
		return output
	}
	const main = "refs/heads/main"
	content := e.image("web:1.1.0")
	Contains(t, workflow("refs/heads/try", 3, "check", "pass", content, "e2e"), "claim ref")
	Contains(t, workflow(main, 3, "check", "pass", content, "load"), "machine:lead does not have load under checks")
	Contains(t, e.wantExit(3, "check", "pass", content, "e2e"), "under checks")
	Contains(t, workflow(main, 2, "check", "pass", content, "e2e", "--url", "javascript:alert(1)"), "http or https")
	Contains(
		t,
		workflow(main, 2, "release", "create", content, "-r", "r", "--wave", "*", "--at", "2020-01-01T00:00:00Z"),
		"next 90 days",
	)

	// The machine's request is not that of the person of its name.
	Contains(
		t,
		workflow(main, 0, "release", "create", content, "-r", "a build", "--wave", "@id="+staging.Name, "--wave", "*"),
		"machine:lead",
		"[ ] "+staging.Name+" has not been seen to run it",
		"[ ] the check e2e has not been reported",
	)
	r := e.lastRelease()
	Contains(t, workflow(main, 3, "release", "approve", r.Id, "--yes"), "needs the role approver")
	Contains(t, e.VoteRelease(lead, r), "approved by lead")
	member := e.AwaitMessage(e.Actions(live.Name)[0].Id, "the check e2e has not been reported")
	workflow(main, 0, "check", "fail", content, "E2E")
	e.AwaitMessage(member.Id, "withdrawn: the check e2e has failed")
	Contains(
		t,
		e.page("/releases/"+r.Id),
		"Evidence",
		`href="https://github.test/acme/portal/actions/runs/7"`,
		"Override the evidence",
	)
	e.wantExit(0, "override", r.Id, "-r", "a freeze", "--keep-evidence")
	workflow(main, 0, "check", "pass", content, "e2e")
	e.AwaitRelease(r.Id, release.Done)
	e.runs(live, "1.1.0")
	Contains(t, e.wantExit(0, "check", "list", content), "e2e", "passed", "machine:lead")
	Contains(t, e.wantExit(0, "actions", member.Id), "[x] "+staging.Name+" was seen to be well for")

	// Somebody's Helm takes staging back. Going back needs no evidence, and going there again does.
	e.helm(t, staging, "rollback", "portal")
	e.wantExit(0, "rollback", live.Name, "-r", "it is slow", "--confirm", live.Name)
	Check(t, e.Vote(lead, e.Actions(live.Name)[0]))
	e.Await(e.Actions(live.Name)[0].Id, action.Done)
	again := e.Approve(e.ask(live, "1.1.0", action.Awaiting), action.Queued)
	e.AwaitMessage(again.Id, "it was taken back to 1.0.0")
	e.wantExit(0, "override", again.Id, "-r", "staging was to blame")
	e.Await(again.Id, action.Done)
	Contains(t, e.wantExit(3, "reviews", "close", again.Id, "-r", "fine"), "overrode the evidence, so someone else")
	Contains(t, e.page("/reviews"), "overrode the evidence", "staging was to blame")
	Contains(t, e.wantExit(0, "audit", "report", "-o", "csv", "--install", live.Name),
		"the check e2e has passed, as machine:lead reported", "without-evidence", "staging was to blame")
}

func TestAFailedCheckClosesThePullRequestsOfThoseItsReporterCovers(t *testing.T) {
	g := startGitFleet(t, 3, "pullRequest: true")
	g.edit("fleet/defaults.yaml", g.defaults("promotion: {checks: [e2e]},"))
	tester := g.PersonWith("tester", access.Viewer, "checks: [e2e]", "labels: {ring: '0'}")
	report := func(verb string) {
		peer.Succeed(
			t,
			append(g.env, "FLEETLANE_TOKEN="+tester.Token),
			fleetlane(t),
			"--dir",
			string(g.Dir),
			"check",
			verb,
			g.image("1.1.0"),
			"e2e",
		)
	}
	report("pass")
	uncovered := g.roll("i2", "1.1.0", action.Queued)
	covered := g.roll("i0", "1.1.0", action.Running)
	pull := g.proposed("i0")
	report("fail")
	Contains(t, g.Await(covered.Id, action.Failed).Message, "the check e2e has failed")
	Contains(t, g.repo.Call(http.MethodGet, pull, "").Get("state").Str, "closed")
	g.AwaitMessage(uncovered.Id, "the check e2e has not been reported")
	g.has("1.0.0")
}
