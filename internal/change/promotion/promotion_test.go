package promotion

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

func TestJudge(t *testing.T) {
	well := func(d time.Duration, change ...func(*pb.Trial)) *pb.Trial {
		trial := &pb.Trial{
			Deployment: "staging",
			Images:     []string{"r.test/web:1"},
			WellFor:    durationpb.New(d),
			WellTime:   timestamppb.Now(),
		}
		for _, apply := range change {
			apply(trial)
		}
		return trial
	}
	left := func(trial *pb.Trial) { trial.Left = true }
	unwell := func(trial *pb.Trial) { trial.Doubt = "is unwell" }
	crashed := func(trial *pb.Trial) { trial.Fault = "it crashed" }
	type trials = []*pb.Trial
	for name, c := range map[string]struct {
		trials    trials
		check     pb.CheckResult
		lack      string
		withdrawn bool
		wait      time.Duration
	}{
		"all holds":                    {trials: trials{well(time.Hour)}, check: Passed},
		"it has moved on since":        {trials: trials{well(time.Hour, left)}, check: Passed},
		"no install is selected":       {check: Passed, lack: "selects no other install"},
		"one of two has not run it":    {trials: trials{well(time.Hour), {Deployment: "qa"}}, check: Passed, lack: "qa has not been seen"},
		"only time is missing":         {trials: trials{well(time.Minute), well(50 * time.Minute)}, check: Passed, lack: "well for 1h", wait: 59 * time.Minute},
		"time and a check are missing": {trials: trials{well(time.Minute)}, lack: "well for 1h; the check e2e has not been reported"},
		"it moved on too soon":         {trials: trials{well(time.Minute, left)}, check: Passed, lack: "has moved on before"},
		"it is unwell now":             {trials: trials{well(time.Hour, unwell)}, check: Passed, lack: "staging is unwell"},
		"it crashed after its time":    {trials: trials{well(time.Hour, crashed, left)}, check: Passed, lack: "on staging, it crashed", withdrawn: true},
		"the check failed":             {trials: trials{well(time.Minute)}, check: Failed, lack: "e2e has failed", withdrawn: true},
	} {
		e := &pb.Evidence{After: "env=staging", Needed: durationpb.New(time.Hour), Trials: c.trials}
		e.Checks = []*pb.Check{{Name: "e2e", Result: c.check}}
		wait := Judge(e)
		if (e.Lack == "") != (c.lack == "") || !strings.Contains(e.Lack, c.lack) || e.Withdrawn != c.withdrawn ||
			wait != c.wait {
			t.Errorf("%s: it lacks %q, is withdrawn: %v, and waits %s", name, e.Lack, e.Withdrawn, wait)
		}
		if lacking := slices.ContainsFunc(Facts(e), func(f Fact) bool { return !f.Holds }); lacking != (c.lack != "") {
			t.Errorf("%s: it is shown as %s", name, Summary(e, 500))
		}
	}
}

func TestWithoutATimeItMustStillBeSeenWellOnce(t *testing.T) {
	e := &pb.Evidence{
		After:  "env=staging",
		Trials: []*pb.Trial{{Deployment: "staging", Images: []string{"r.test/web:1"}}},
	}
	if Judge(e); e.Lack != "staging has yet to be seen to be well" {
		t.Errorf("it lacks %q", e.Lack)
	}
}
