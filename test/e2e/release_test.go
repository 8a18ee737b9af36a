package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// populate gives the site installs d0, d1 and so on, each as its function describes it.
func (s *site) populate(n int, describe func(i int) (tag, record string)) (images []string) {
	var records strings.Builder
	pushed := map[string]string{}
	for i := range n {
		tag, record := describe(i)
		if pushed[tag] == "" {
			pushed[tag] = s.registry.Push("portal:" + tag)
		}
		images = append(images, pushed[tag])
		s.ns.Deploy(
			fmt.Sprint("deployment/d", i),
			fmt.Sprintf("{containers: [{name: portal, image: %q}]}", pushed[tag]),
		)
		fmt.Fprintf(&records, "- {id: d%d, executor: {kubernetes: {workloads: [deployment/d%[1]d]}}, %s}\n", i, record)
	}
	s.SetRecords(records.String())
	return images
}

func TestTwoHundredDeploymentsRollOnOneApprovalThroughARouterCrash(t *testing.T) {
	s := startSite(t, "")
	s.populate(200, func(i int) (string, string) {
		return "1.0.0", fmt.Sprintf("labels: {ring: r%d}", min(i/5, 1)+min(i/50, 1))
	})
	pushed := s.registry.Push("portal:1.1.0")
	r := s.Release(s.registry.Host+"/portal:1.1.0", "ring=r0", "ring=r1 parallelism:10", "* parallelism:50")
	Contains(t, s.VoteRelease(s.Admin, r), "approved by admin")
	for _, patched := range []int{20, 100} {
		Eventually(t, "the wave is under way", func() bool { return len(s.ns.Patches()) >= patched })
		s.services[service.Router].Crash()
	}
	Eventually(t, "the last wave is under way", func() bool { return len(s.ns.Patches()) >= 160 })
	r = s.AwaitRelease(r.Id, release.Done)
	Contains(t, r.Message, "200 Done")

	patches := s.ns.Patches()
	for wave, m := range release.Members(r) {
		s.wantImage("deployment/"+m.Deployment, pushed)
		landed := slices.DeleteFunc(patches[m.Deployment], func(code int) bool { return code != http.StatusOK })
		if len(landed) != 1 {
			t.Errorf("%s was patched %d times", m.Deployment, len(landed))
		}
		if wave > 1 && s.Await(m.ActionId, action.Done).StartTime.AsTime().Before(r.Waves[wave-2].EndTime.AsTime()) {
			t.Errorf("%s started before its wave", m.Deployment)
		}
	}
}

func TestACanaryThatIsNeverReadyHaltsTheReleaseAndIsRolledBack(t *testing.T) {
	s := startSite(t, "")
	before := s.populate(3, func(i int) (string, string) {
		return "1.0.0", fmt.Sprintf("labels: {ring: r%d}, rollback: Auto, pinnedImageTag: 1.1.0-broken", min(i, 1))
	})
	s.registry.Push("portal:1.1.0-broken")
	r := s.Release(s.registry.Host+"/portal:1.1.0-broken", "ring=r0", "*")
	s.VoteRelease(s.Admin, r)
	s.ns.PassDeadline("deployment/d0")
	Contains(t, s.AwaitRelease(r.Id, release.Halted).Message, "wave 1", "d0: rolled back", "CrashLoopBackOff")
	s.wantImage("deployment/d0", before[0])
	if patches := s.ns.Patches(); len(patches) != 1 || s.ns.Patched("d0") != 2 {
		t.Errorf("patches: %v", patches)
	}
	s.Succeed("release", "cancel", r.Id)
	s.Routed("d0", "1.1.0-broken", action.Awaiting)
}

func TestAFailedHealthCheckRollsBackAlsoAcrossACrash(t *testing.T) {
	url, mend := startHealth(t)
	s := startSite(t, fmt.Sprintf("{id: harbour, rollback: auto, health: {url: %q, timeout: 2s}}", url))
	before := s.ns.Image(portal)
	pushed := s.registry.Push("portal:1.1.0")
	a := s.Routed("harbour", "1.1.0", action.Awaiting)
	Contains(t, a.Plan.Steps[3].Command, "only if a step above fails", pushed+" -> "+before)
	Check(t, s.Vote(s.Admin, a))
	Eventually(t, "the way back has begun", func() bool { return s.ns.Patched("portal") == 2 })
	s.services[service.Operator].Crash()
	a = s.Await(a.Id, action.Failed)
	if !a.RolledBack || !strings.Contains(a.Message, "status 502") || s.ns.Patched("portal") != 2 {
		t.Errorf("after the patches %v: %s", s.ns.Patches(), a.Message)
	}
	s.wantImage(portal, before)

	mend()
	a = s.Approve(s.Routed("harbour", "1.1.0", action.Awaiting), action.Done)
	if a.Plan.Steps[3].Outcome != pb.StepOutcome_STEP_OUTCOME_SKIPPED {
		t.Errorf("the way back is %s", a.Plan.Steps[3].Outcome)
	}
}

func TestAMigrationRunsOnceAndFirst(t *testing.T) {
	s := startSite(
		t,
		"{id: harbour, updatePolicy: Continuous, pattern: '*', rollback: auto, approval: {selfApproval: true}, "+
			"migration: {job: migrate, irreversible: true}}",
	)
	s.ns.Create(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate},
  spec: {suspend: true, template: {spec: {restartPolicy: OnFailure, containers: [{name: migrate, image: %q}]}}}}`, s.ns.Image(portal)))
	s.registry.Push("portal:1.1.0-broken")
	a := s.Routed("harbour", "1.1.0-broken", action.Awaiting)
	Contains(t, fmt.Sprint(a.Plan.Notes, len(a.Plan.Steps), a.Plan.Steps[0].Destructive), "no automatic rollback",
		"3 true")
	Contains(t, s.Approve(a, action.Failed).Message, "failed (BackoffLimitExceeded)", "no workload was patched")
	if patches := s.ns.Patches(); len(patches) > 0 {
		t.Fatalf("patches: %v", patches)
	}

	pushed := s.registry.Push("portal:1.2.0")
	release := s.ns.Hold()
	start := func() {
		a = s.Approve(s.Routed("harbour", "1.2.0", action.Awaiting), action.Running)
		Eventually(t, "the Job has a pod", func() bool { return strings.Contains(s.ns.Kubectl("get", "pods"), a.Id) })
	}
	start()
	Must(s.Cancel(s.Admin, a))(t)
	Contains(t, s.Approve(s.Routed("harbour", "1.2.0", action.Awaiting), action.Refused).Message,
		a.Id+" is still running")
	s.ns.Kubectl("delete", "job", "migrate-"+a.Id, "--cascade=background")
	start()
	s.services[service.Operator].Crash()
	release()
	s.Await(a.Id, action.Done)
	jobs := s.ns.Kubectl("get", "jobs", "-o", "jsonpath={..image}")
	if len(strings.Fields(jobs)) != 3 || !strings.Contains(jobs, pushed) {
		t.Errorf("the Jobs run %s", jobs)
	}
	Contains(t, s.Succeed("rollback", "harbour", "--dry-run"), "DESTRUCTIVE", "the record's migration is irreversible")
}

func TestARevertTakesEachMemberBackAndBlocksTheImage(t *testing.T) {
	s := startSite(t, "")
	before := s.populate(
		4,
		func(i int) (string, string) { return fmt.Sprintf("1.%d.0", i), fmt.Sprintf("labels: {ring: r%d}", i/3) },
	)
	bad := s.registry.Push("portal:2.0.0")
	r := s.Release(s.registry.Host+"/portal:2.0.0", "ring=r0 soak:1h", "*")
	s.VoteRelease(s.Admin, r)
	s.Await(r.Waves[0].Members[2].ActionId, action.Done)
	s.registry.Push("portal:1.1.0") // The way back is the content that ran, wherever its tag points now.

	revert := &pb.RevertReleaseResponse{}
	night := s.Person("night", access.Approver)
	reason := &pb.RevertReleaseRequest{Reason: "checkout fails"}
	Check(t, night.Post(t.Context(), "/v1/releases/"+r.Id+":revert", reason, revert))
	s.AwaitRelease(revert.Release.Id, release.Awaiting)
	Contains(t, s.Succeed("release", "approve", revert.Release.Id, "--yes", "--wait"), "finished: 3 Done")
	for i, want := range before {
		s.wantImage(fmt.Sprint("deployment/d", i), want)
	}

	Contains(t, s.Routed("d3", "2.0.0", action.Refused).Message, "is blocked", "checkout fails")
	renamed := &pb.CreateActionRequest{
		Deployment:  "d3",
		Kind:        "Roll",
		ImageTag:    "2.0.1",
		ImageDigest: image.Parse(bad).Digest,
	}
	Contains(t, s.Ask(s.Admin, renamed, action.Refused).Message+s.Succeed("blocks"), "is blocked", "night")
	s.Succeed("blocks", "lift", s.registry.Host+"/portal:2.0.0")
	s.Routed("d3", "2.0.0", action.Awaiting)
}
