package e2e

import (
	"net/http"
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func TestARevertLeavesAHotfixInGitThatNobodyObserves(t *testing.T) {
	g := startGitFleet(t, 2, "")
	bad := g.Release(g.image("1.1.0"), "*")
	g.VoteRelease(g.Admin, bad)
	g.AwaitRelease(bad.Id, release.Done)
	g.repo.Commit("main", map[string]string{valuesPath("i1"): valuesFile("1.2.0")})
	revert := g.revert(bad)
	g.VoteRelease(g.Admin, revert)
	g.AwaitRelease(revert.Id, release.Done)
	g.has("1.0.0", "1.2.0")
	Contains(t, g.Actions("i1")[0].Message, "it has moved on from 1.1.0 to 1.2.0")
}

func TestABlockClosesAnotherRollsPullRequest(t *testing.T) {
	g := startGitFleet(t, 3, "pullRequest: true")
	bad := g.Release(g.image("1.1.0"), "ring=0")
	g.VoteRelease(g.Admin, bad)
	g.proposed("i0")
	g.merge(g.proposed("i1"))
	g.AwaitRelease(bad.Id, release.Done)
	other := g.roll("i2", "1.1.0", action.Running)
	pull := g.proposed("i2")
	g.revert(bad)
	Contains(t, g.Await(other.Id, action.Failed).Message, "blocked")
	Contains(t, g.repo.Call(http.MethodGet, pull, "").Get("state").Str, "closed")
	g.has("1.1.0", "1.1.0", "1.0.0")
}
