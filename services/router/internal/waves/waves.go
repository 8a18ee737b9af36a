// Package waves decides a running release's next move. It is pure: the router
// reads the wave under way, passes it in, and stores what the move says.
package waves

import (
	"fmt"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// NotResumed is [Situation.Accepted] for a wave that has never halted.
const NotResumed = -1

// Situation is a release, and how its present wave stands.
type Situation struct {
	Release *pb.Release
	// Members are the actions of the present wave.
	Members []*pb.Action
	// Accepted is how many failures a person knew of when they resumed the wave.
	Accepted int32
	// Unreported is true while the approver has yet to hear that a member ended.
	// It grants nothing in the next wave before it has.
	Unreported bool
	// SoakFailures are those seen during this wave's soak, and Soaked is true once that has been watched to its end.
	SoakFailures []string
	Soaked       bool
	// OverrunWave is an earlier wave that this one's soak has taken past its tolerance, or 0. OverrunCause says how.
	OverrunWave  int32
	OverrunCause string
	// GateReached is true once the release has stopped at this wave's gate.
	GateReached bool
	Now         time.Time
}

// Kind is a kind of move.
type Kind int

// The kinds of move.
const (
	// Continue starts the members in [Move.Start], and waits for the wave.
	Continue Kind = iota
	// Hold waits, since all that is left of the wave is postponed or away.
	Hold
	// Halt stops the release until a person resumes it.
	Halt
	// EndWave notes that the wave has ended, which starts its soak.
	EndWave
	// Gate waits for a person before the wave.
	Gate
	// Soak watches the members until [Move.Until].
	Soak
	// NextWave goes on to the next wave.
	NextWave
	// Finish ends the release as Done.
	Finish
	// Fail ends the release as Failed.
	Fail
)

// Move is what a release does next.
type Move struct {
	Kind  Kind
	Start []*pb.Action
	// With Continue, UnderWay have been started before, and Later wait only for their turn, in order.
	UnderWay, Later []*pb.Action
	// Why says why the release is held, halts or fails, and Wave in which wave it halts or fails.
	Why   string
	Wave  int32
	Until time.Time
	// Withdrawn is true if it is held because evidence was withdrawn, which no waiting mends.
	Withdrawn bool
}

// Next returns the move that the situation calls for.
func Next(s Situation) Move {
	r := s.Release
	wave := r.Waves[r.Wave-1]
	last := int(r.Wave) == len(r.Waves)
	members := classify(wave, s.Members)
	failure := judge(wave, members, s.Accepted, s.SoakFailures)
	failedWave := r.Wave
	if s.OverrunWave > 0 {
		failedWave = s.OverrunWave
		failure = fmt.Sprintf("more of its members have failed than it tolerates, the last in the soak of wave %d; %s",
			r.Wave, text.Clip(s.OverrunCause, 700))
	}
	soaked := wave.EndTime.AsTime().Add(wave.Soak.AsDuration())
	soaks := wave.Soak.AsDuration() > 0
	switch {
	case wave.Gate && !s.GateReached && (r.Wave > 1 || len(r.ApprovedBy) == 0): // An approval opens the first.
		return Move{Kind: Gate}
	case members.ended() && len(members.behind) > 0 && release.TraitsOf(r).AwaitsAll:
		return Move{Kind: Hold, Why: whyBehind(members.behind)}
	case members.ended() && members.done == 0 && len(members.failed) == 0 && members.waitsBehind():
		return Move{Kind: Hold, Why: whyAway(members.behind)} // It has proved nothing yet.
	case members.ended() && len(members.asked) > 0 && release.TraitsOf(r).AwaitsAll:
		return Move{Kind: Hold, Why: members.asked[0].Deployment + " " + members.asked[0].Message}
	case members.ended() && members.done == 0 && len(members.failed) == 0 && len(members.asked) > 0 && r.Wave == 1 &&
		(!last || slices.ContainsFunc(members.asked, isOnline)):
		why := fmt.Sprintf("it has proved nothing yet; %s %s", members.asked[0].Deployment, members.asked[0].Message)
		return Move{Kind: Hold, Why: why}
	case failure != "" && (!last || members.unstarted > 0):
		return Move{Kind: Halt, Why: failure, Wave: failedWave}
	case members.running == 0 && len(members.away) > 0 && members.unstarted == len(members.away)+len(members.postponed):
		return Move{Kind: Hold, Why: whyAway(members.away)}
	case members.running == 0 && members.unstarted > 0 && members.unstarted == len(members.postponed):
		why, withdrawn := members.whyHeld()
		return Move{Kind: Hold, Why: why, Withdrawn: withdrawn}
	case !members.ended() || s.Unreported:
		due := members.due(wave.Parallelism)
		return Move{Kind: Continue, Start: due, UnderWay: members.underWay, Later: members.ready[len(due):]}
	case failure != "":
		return Move{Kind: Fail, Why: failure, Wave: failedWave}
	case last && !soaks:
		return Move{Kind: Finish}
	case wave.EndTime == nil:
		return Move{Kind: EndWave, Until: s.Now.Add(wave.Soak.AsDuration())}
	case s.Now.Before(soaked), soaks && !s.Soaked:
		return Move{Kind: Soak, Until: soaked}
	case last:
		return Move{Kind: Finish}
	}
	return Move{Kind: NextWave}
}

// Failures counts the members that count against a wave's tolerance.
func Failures(wave *pb.Wave, members []*pb.Action) int32 {
	return int32(len(classify(wave, members).failed))
}

// Unfinished returns the members that keep a wave from counting as ended.
func Unfinished(wave *pb.Wave, members []*pb.Action) []*pb.Action {
	m := classify(wave, members)
	return slices.Concat(m.underWay, m.ready, m.postponed, m.away)
}

// members are a wave's actions, by how they stand.
type members struct {
	done, running, unstarted int
	// underWay are those that run, and the unstarted ones that have been let go.
	underWay []*pb.Action
	// ready are the unstarted ones that wait only for their turn.
	ready []*pb.Action
	// postponed are the unstarted ones that wait for a window, a freeze, a time or evidence.
	postponed []*pb.Action
	// away are the unstarted ones whose operator is away. behind are those that the wave does not wait for, and are not counted as unstarted.
	away, behind []*pb.Action
	// asked are those that wait for their customers or their sites. The wave does not wait for them either.
	asked  []*pb.Action
	failed []*pb.Action
}

// classify counts a member that was refused after its approval as failed: the
// approver expected it to be rolled. One that never had a plan was shown as refused.
func classify(wave *pb.Wave, actions []*pb.Action) (m members) {
	approved := map[string]bool{}
	for _, member := range wave.Members {
		approved[member.ActionId] = member.PlanDigest != ""
	}
	for _, a := range actions {
		waitsForCustomer := a.Condition == pb.Condition_CONDITION_CONSENT ||
			a.Consent != nil && (a.Away || wave.EndTime != nil)
		waitsForSite := a.Offline && (a.State == action.Running ||
			a.State == action.Queued && (a.Condition == pb.Condition_CONDITION_BUNDLE || wave.EndTime != nil))
		if a.State == action.Queued && waitsForCustomer || waitsForSite {
			m.asked = append(m.asked, a)
			continue
		}
		if wave.CatchUp && action.Open(a.State) && (!approved[a.Id] || a.Away && a.State == action.Queued) {
			m.behind = append(m.behind, a)
			continue
		}
		switch {
		case a.State == action.Done:
			m.done++
		case a.State == action.Failed, approved[a.Id] && (a.State == action.Refused || a.State == action.Expired):
			m.failed = append(m.failed, a)
		case a.State == action.Running:
			m.running++
			m.underWay = append(m.underWay, a)
		case action.Open(a.State):
			m.unstarted++
		}
		switch {
		case a.State != action.Queued:
		case a.Away:
			m.away = append(m.away, a)
		case !a.Held:
			m.underWay = append(m.underWay, a)
		case a.NotBeforeTime == nil:
			m.ready = append(m.ready, a)
		default:
			m.postponed = append(m.postponed, a)
		}
	}
	return m
}

func isOnline(a *pb.Action) bool { return !a.Offline }

func (m members) ended() bool { return m.running == 0 && m.unstarted == 0 }

// due returns the members whose turn has come.
func (m members) due(parallelism int32) []*pb.Action {
	if parallelism == 0 {
		return m.ready
	}
	free := max(int(parallelism)-len(m.underWay), 0)
	return m.ready[:min(len(m.ready), free)]
}

// waitsBehind reports whether a member that is left behind would start as soon as its operator is back.
func (m members) waitsBehind() bool {
	return slices.ContainsFunc(m.behind, func(a *pb.Action) bool { return a.State == action.Queued && a.Away })
}

// whyBehind describes members that were away when their release was planned.
func whyBehind(behind []*pb.Action) string {
	for _, a := range behind {
		if a.State == action.Awaiting {
			return fmt.Sprintf("%s is back, and its action %s needs an approval of its own", a.Deployment, a.Id)
		}
	}
	if away := slices.DeleteFunc(slices.Clone(behind), func(a *pb.Action) bool { return !a.Away }); len(away) > 0 {
		return whyAway(away)
	}
	return behind[0].Deployment + " is catching up"
}

func whyAway(actions []*pb.Action) string {
	var names []string
	for _, a := range actions {
		names = append(names, a.Deployment)
	}
	return fmt.Sprintf("the operator of %s is away: %s", text.Count(len(names), "member"), text.List(names, 300))
}

// whyHeld describes a member whose evidence is withdrawn, or else the one that can start first.
func (m members) whyHeld() (why string, withdrawn bool) {
	first := slices.MinFunc(m.postponed, func(a, b *pb.Action) int {
		return a.NotBeforeTime.AsTime().Compare(b.NotBeforeTime.AsTime())
	})
	// The time of one that waits for evidence says nothing, so the choice among those goes by their order.
	for _, condition := range []pb.Condition{pb.Condition_CONDITION_WITHDRAWN_EVIDENCE, first.Condition} {
		i := slices.IndexFunc(m.postponed, func(a *pb.Action) bool { return a.Condition == condition })
		if i >= 0 && promotion.IsEvidence(condition) {
			first = m.postponed[i]
			break
		}
	}
	count := text.Count(len(m.postponed), "member")
	switch first.Condition {
	case pb.Condition_CONDITION_UNSPECIFIED:
		why = "a window or freeze holds " + count
	case pb.Condition_CONDITION_START_TIME:
		return "it was asked to start at " + wire.Stamp(first.NotBeforeTime.AsTime()), false
	case pb.Condition_CONDITION_EVIDENCE, pb.Condition_CONDITION_WITHDRAWN_EVIDENCE, pb.Condition_CONDITION_CONSENT,
		pb.Condition_CONDITION_BUNDLE:
		why = count + " cannot start yet"
	}
	why = fmt.Sprintf("%s; the first, %s, %s", why, first.Deployment, first.Message)
	return why, first.Condition == pb.Condition_CONDITION_WITHDRAWN_EVIDENCE
}

// judge says why the wave has failed, or "". A wave in which nothing was rolled, or stayed so, has proved nothing to the next.
func judge(wave *pb.Wave, m members, accepted int32, soakFailures []string) string {
	var causes []string
	for _, a := range m.failed {
		causes = append(causes, a.Deployment+": "+a.Message)
	}
	causes = append(causes, soakFailures...)
	switch failures := int32(len(causes)); {
	case failures > max(wave.ToleratedFailures, accepted):
		tolerated := "none"
		if wave.ToleratedFailures > 0 {
			tolerated = fmt.Sprint(wave.ToleratedFailures)
		}
		cause := causes[0]
		if len(soakFailures) > 0 {
			cause = causes[len(causes)-1]
		}
		return fmt.Sprintf("%s failed or could not run, and this wave tolerates %s; %s",
			text.Count(failures, "member"), tolerated, text.Clip(cause, 700))
	case m.ended() && m.done == 0 && accepted == NotResumed && (len(m.asked) == 0 || len(m.failed) > 0):
		return "none of its members was rolled"
	case m.ended() && m.done > 0 && m.done == len(release.FailedInSoak(wave)) && failures > accepted:
		lost := wave.Members[slices.IndexFunc(wave.Members, func(m *pb.Member) bool { return m.SoakFailure != "" })]
		return fmt.Sprintf("none of its members has come through its soak; %s: %s", lost.Deployment, lost.SoakFailure)
	}
	return ""
}
