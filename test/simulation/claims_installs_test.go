package simulation

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// checkInstalls holds each install's version and flags against what runs there.
func (w *world) checkInstalls(blocksKnown bool) {
	listed := w.installs()
	now := time.Now()
	for _, d := range listed {
		i := w.truthAbout(d.Id)
		from := now.Add(-2 * reconnection)
		if w.routing.always(from, now, holds) && w.reach[i.remote].always(from, now, holds) {
			w.claim("an operator that is there is not shown as away", !d.OperatorAway, "%v", d)
		} else if i.remote && w.routing.always(from, now, holds) && !w.reach[true].ever(from, now, holds) {
			w.claim("an install shows that its operator is away", d.OperatorAway, "%v", d)
		}
		switch {
		case now.Sub(w.lastRoll[i.id].GetEndTime().AsTime()) < lag: // The look that follows a Roll is on its way.
		case w.inSight(i, now):
			w.checkInstall(d, i, blocksKnown)
		case w.routing.always(from, now, holds) && !w.reach[i.remote].ever(from, now, holds):
			w.claim("an install that is out of sight says so", d.ObserveProblem != "", "%v", d)
		}
	}
	w.checkSummary(listed)
}

func (w *world) checkInstall(d *pb.Deployment, i *install, blocksKnown bool) {
	now := time.Now()
	lately := func(name string, agrees func(truth) bool) {
		w.t.Helper()
		w.claim(
			name,
			i.past.ever(now.Add(-lag), now, agrees),
			"%s is on %s, and the API says %v",
			i.id,
			i.past.now(),
			d,
		)
	}
	w.claim("an install in sight is observed", d.ObserveProblem == "", "%v", d)
	lately("the oldest tag counts as running", func(t truth) bool {
		if i.ofProduct && len(t.tags()) > 1 {
			return d.Running == nil && d.Mismatch != nil
		}
		return d.Running.GetTag() == append(t.tags(), "")[0]
	})
	if tag := w.tags[w.turn%len(w.tags)]; i.past.always(now.Add(-lag), now, func(t truth) bool { return t.has(tag) }) {
		asked := &pb.ListDeploymentsRequest{Filter: "@id=" + i.id + ",@image=*/portal:" + tag}
		found := Must(w.router.ListDeployments(w.requester, asked))(w.t)
		w.claim("a selector finds who runs an image", len(found.Deployments) == 1, "%v gives %v", asked, found)
	}
	lately("mixed tags are flagged", func(t truth) bool { return (len(d.MixedTags) > 0) == (len(t.tags()) > 1) })
	lately("an install that is down is flagged", func(t truth) bool { return d.Down == t.down })
	if blocksKnown {
		isBlocked := func(tag string) bool { return w.blockOf(tag).now() }
		lately("a blocked image is flagged", func(t truth) bool {
			return len(t.tags()) == 0 || d.Blocked == slices.ContainsFunc(t.tags(), isBlocked)
		})
	}
	w.checkOutsideChange(d, i)
}

// checkOutsideChange holds the flag against what the last Roll left, where that is beyond doubt.
func (w *world) checkOutsideChange(d *pb.Deployment, i *install) {
	now := time.Now()
	if len(i.meddled) == 0 {
		w.claim("only an outside change is flagged as one", d.OutsideChange == "", "%v", d)
	}
	last := w.lastRoll[i.id]
	if last.GetState() != action.Done || slices.ContainsFunc(d.OpenActions, w.isRolling) {
		return
	}
	ended := last.EndTime.AsTime()
	seen := ended.Add(lag)
	if now.Before(seen) || !w.inSight(i, seen) || countBetween(i.meddled, last.StartTime.AsTime().Add(-lag), seen) > 0 {
		return
	}
	var left truth
	for left = range i.past.during(ended, ended) {
		break
	}
	agrees := func(t truth) bool { return (d.OutsideChange != "") == (t.images != left.images) }
	w.claim("an outside change is flagged until it is put right", i.past.ever(now.Add(-lag), now, agrees),
		"%s left %s; it is on %s, and the API says %v", describe(last), left, i.past.now(), d)
}

func (w *world) isRolling(id string) bool {
	a := w.action(id)
	return a.StartTime != nil && kind.Of(a) == kind.Roll
}

func (w *world) checkSummary(listed []*pb.Deployment) {
	want := &pb.SummarizeFleetResponse{
		Deployments: int32(len(listed)),
		Versions:    map[string]int32{},
		Products:    map[string]int32{},
	}
	for _, d := range listed {
		want.Versions[d.Running.GetTag()]++
		if d.Product != "" {
			want.Products[d.Product]++
		}
		flags := map[*int32]bool{
			&want.Down:           d.Down,
			&want.Drifted:        d.Drifted,
			&want.PinBehind:      d.PinBehind,
			&want.Blocked:        d.Blocked,
			&want.ChangedOutside: d.OutsideChange != "",
		}
		for count, flagged := range flags {
			if flagged {
				*count++
			}
		}
	}
	got := Must(w.router.SummarizeFleet(w.requester, &pb.SummarizeFleetRequest{}))(w.t)
	got.Labels = nil
	spread := Must(w.router.GetVersionSpread(w.requester, &pb.GetVersionSpreadRequest{}))(w.t).Counts
	same := func(a, b *pb.Deployment) bool { return proto.Equal(a, b) }
	agrees := proto.Equal(got, want) && maps.Equal(spread[len(spread)-1].Versions, want.Versions)
	agrees = agrees || !slices.EqualFunc(listed, w.installs(), same) // A look may have come between.
	w.claim("the summary counts what the list shows", agrees, "it is %v, and not %v", got, want)
}
