// Package promotion says whether a content has shown enough to go further. It is pure.
//
// Evidence has two sources. The router watches the installs that a record's `after` selects, and keeps a trial of
// each content that they run. The approver takes the results of checks, from those whom access.yaml names. The
// approver alone decides what a Roll must show, and whether that holds when it issues the grant.
package promotion

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/text"
)

// The results of a check.
const (
	Passed = pb.CheckResult_CHECK_RESULT_PASSED
	Failed = pb.CheckResult_CHECK_RESULT_FAILED
)

// MaxChecks bounds those of one record, and of one wave.
const MaxChecks = 20

// shortfall is one thing that evidence lacks. Its words stay the same while only time passes.
type shortfall struct {
	why string
	// withdrawn is true if something speaks against the content.
	withdrawn bool
	// wait is how long it takes to pass if all stays well, or 0 if it takes more than time.
	wait time.Duration
}

// Judge fills in what the evidence lacks. If that is only time, it returns how much.
func Judge(e *pb.Evidence) (wait time.Duration) {
	all := shortfalls(e)
	e.Withdrawn = slices.ContainsFunc(all, func(s shortfall) bool { return s.withdrawn })
	var reasons []string
	for _, s := range all {
		wait = max(wait, s.wait)
		if s.withdrawn == e.Withdrawn {
			reasons = append(reasons, s.why)
		}
	}
	e.Lack = text.Clip(strings.Join(reasons, "; "), 1000)
	if slices.ContainsFunc(all, func(s shortfall) bool { return s.wait == 0 }) {
		return 0
	}
	return wait
}

func shortfalls(e *pb.Evidence) (all []shortfall) {
	trials := slices.DeleteFunc(slices.Clone(e.Trials), (*pb.Trial).GetAbsent)
	if e.After != "" && len(trials) == 0 {
		all = append(all, shortfall{why: "promotion.after selects no other install of this repository: " + e.After})
	}
	for _, trial := range trials {
		all = append(all, ofTrial(trial, e.Needed.AsDuration()))
	}
	for _, check := range e.Checks {
		all = append(all, ofCheck(check))
	}
	return slices.DeleteFunc(all, func(s shortfall) bool { return s.why == "" })
}

func ofTrial(t *pb.Trial, needed time.Duration) shortfall {
	missing := needed - t.WellFor.AsDuration()
	switch {
	case t.Fault != "":
		return shortfall{why: fmt.Sprintf("on %s, %s", t.Deployment, t.Fault), withdrawn: true}
	case t.Doubt != "":
		return shortfall{why: t.Deployment + " " + t.Doubt}
	case len(t.Images) == 0:
		return shortfall{why: t.Deployment + " has not been seen to run it"}
	case t.WellTime != nil && missing <= 0:
		return shortfall{}
	case t.Left:
		return shortfall{why: t.Deployment + " has moved on before it was seen to be well" + during(needed)}
	}
	return shortfall{
		why:  t.Deployment + " has yet to be seen to be well" + during(needed),
		wait: max(missing, time.Second),
	}
}

func during(d time.Duration) string {
	if d < time.Second {
		return ""
	}
	return " for " + model.Duration(d.Truncate(time.Second)).String()
}

func ofCheck(c *pb.Check) shortfall {
	switch c.Result {
	case Passed:
		return shortfall{}
	case Failed:
		return shortfall{why: "the check " + c.Name + " has failed", withdrawn: true}
	case pb.CheckResult_CHECK_RESULT_UNSPECIFIED:
	}
	return shortfall{why: "the check " + c.Name + " has not been reported"}
}

// Waiting says why an action with this evidence does not start, and under which condition that counts.
func Waiting(e *pb.Evidence) (string, pb.Condition) {
	if e.Withdrawn {
		return "cannot start, because its evidence is withdrawn: " + e.Lack, pb.Condition_CONDITION_WITHDRAWN_EVIDENCE
	}
	return "waits for evidence: " + e.Lack, pb.Condition_CONDITION_EVIDENCE
}

// IsEvidence reports whether a condition is one that trials and checks may end.
func IsEvidence(c pb.Condition) bool {
	return c == pb.Condition_CONDITION_EVIDENCE || c == pb.Condition_CONDITION_WITHDRAWN_EVIDENCE
}

// Content returns what the evidence is about.
func Content(e *pb.Evidence) version.Version { return version.OfReferences(e.GetImages()) }
