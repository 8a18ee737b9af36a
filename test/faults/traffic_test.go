package faults

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	pinned    = "pinned"
	pinnedTag = "1.0.0"
)

// traffic is users who do not give up. Each does one thing at a time, and sees it to its end.
type traffic struct {
	*rig
	// rounds counts, for each user, what they have finished.
	rounds  map[string]*atomic.Int32
	stopped atomic.Bool
	users   sync.WaitGroup
}

// startTraffic starts the users that the last release can serve too.
func (r *rig) startTraffic() *traffic {
	t := &traffic{rig: r, rounds: map[string]*atomic.Int32{}}
	releaser := r.Person("releaser", access.Requester)
	t.addUser("operations", func(int) {
		t.ask(t.Admin, &pb.CreateActionRequest{Deployment: "instance", Kind: "Flush", Target: rand.Text()})
	})
	t.addUser("releases", func(n int) { t.release(releaser, n) })
	for _, id := range []string{"a", "b", "c", pinned} {
		t.addUser(id, func(n int) { t.roll(id, n) })
	}
	return t
}

func (t *traffic) addUser(name string, round func(n int)) {
	rounds := new(atomic.Int32)
	t.rounds[name] = rounds
	t.users.Go(func() {
		for !t.stopped.Load() && t.T.Context().Err() == nil {
			round(int(rounds.Load()))
			rounds.Add(1)
			time.Sleep(*rest)
		}
	})
	t.T.Cleanup(t.users.Wait)
}

func tagOf(round int) string { return fmt.Sprintf("1.%d.0", round) }

// progress waits until each user has finished what they were doing, and one thing more.
func (t *traffic) progress(after string) {
	before := map[string]int32{}
	for name, rounds := range t.rounds {
		before[name] = rounds.Load()
	}
	for name := range t.rounds {
		t.awaitRound(name, before[name]+2, after)
	}
}

// awaitRound shows the latest actions of a user who does not get that far.
func (t *traffic) awaitRound(name string, round int32, after string) {
	reached := func() bool { return t.rounds[name].Load() >= round }
	defer func() {
		if !reached() {
			actions, _ := t.CLI("actions", "--deployment", name, "--limit", "10")
			t.T.Log(actions)
		}
	}()
	Eventually(t.T, "the user of "+name+" goes on after "+after, func() bool {
		t.revive()
		return reached()
	})
}

// stop waits until all users have finished.
func (t *traffic) stop() {
	t.progress("the last fault")
	t.stopped.Store(true)
	t.users.Wait()
}

// until repeats try, which gets a moment each time, until it is done.
func (t *traffic) until(try func(ctx context.Context) (done bool)) {
	for done := false; !done && t.T.Context().Err() == nil; time.Sleep(max(*rest/5, 60*time.Millisecond)) {
		ctx, cancel := context.WithTimeout(t.T.Context(), 2*time.Second)
		done = try(ctx)
		cancel()
	}
}

// announce posts until the inbox has taken a copy. Each attempt has a trace of its own, by which it is known later.
func (t *traffic) announce(deployment, tag, key string) {
	body := Available(deployment, tag).Encode()
	t.until(func(ctx context.Context) bool {
		trace := fmt.Sprintf("%.16x", sha256.Sum256([]byte(rand.Text())))
		code, _, _ := Post(
			ctx,
			t.Admin.Server+wire.HookPath+wire.TargetBuilds,
			body,
			wire.SignatureHeader,
			wire.Sign(key, body),
			"Traceparent",
			"00-"+trace+"-1111111111111111-00",
		)
		t.history.note(func(h *history) {
			h.posts[trace] = post{deployment + " " + tag, key == "forged", code == http.StatusOK}
		})
		return code == http.StatusOK || code == http.StatusUnauthorized
	})
}

// decide answers what waits at path, and notes what was acknowledged.
func (t *traffic) decide(ctx context.Context, path, id, digest string, reject bool) {
	verb := ":reject"
	request := proto.Message(&pb.RejectRequest{})
	if !reject {
		verb = ":approve"
		request = &pb.ApproveRequest{PlanDigest: digest}
		t.history.note(func(h *history) { h.votes[id] = cmp.Or(h.votes[id], time.Now()) })
	}
	if t.Admin.Post(ctx, client.Path(path, id)+verb, request, &pb.ApproveResponse{}) == nil {
		t.history.note(func(h *history) { h.approved[id] = !reject })
	}
}

// settle decides the install's open actions until it has none, and one that matches has ended.
func (t *traffic) settle(ctx context.Context, deployment string, reject bool, matches func(*pb.Action) bool) bool {
	list := &pb.ListActionsResponse{}
	_ = t.Admin.Get(ctx, "/v1/actions", url.Values{"deployment": {deployment}, "pageSize": {"5"}}, list)
	for _, a := range list.Actions {
		if a.State == action.Awaiting {
			t.decide(ctx, "/v1/actions", a.Id, a.PlanDigest, reject)
		}
	}
	return slices.ContainsFunc(list.Actions, matches) &&
		!slices.ContainsFunc(list.Actions, func(a *pb.Action) bool { return action.Open(a.State) })
}

func (t *traffic) roll(deployment string, n int) {
	tag := tagOf(n)
	key := string(Must(t.Dir.Keys().Get(keyring.Fleet))(t.T))
	t.push(tag)
	t.announce(deployment, "9.9.9", "forged")
	var last time.Time
	t.until(func(ctx context.Context) bool {
		if time.Since(last) > 2*time.Second { // An install repeats itself.
			t.announce(deployment, tag, key)
			last = time.Now()
		}
		isTheRoll := func(a *pb.Action) bool { return a.ImageTag == tag && !lostItsHelm(a) }
		return t.settle(ctx, deployment, n%5 == 4, isTheRoll)
	})
	t.announce(deployment, tag, key)
}

// ask opens an action, and sees it to its end.
func (t *traffic) ask(as client.Client, request *pb.CreateActionRequest) {
	request.Confirmation = request.Deployment
	request.Reason = "a test"
	created := &pb.CreateActionResponse{}
	t.until(func(ctx context.Context) bool {
		if request.Target != "" {
			request.Target = rand.Text() // An attempt may have counted although it got no answer.
		}
		return as.Post(ctx, "/v1/actions", request, created) == nil
	})
	t.history.note(func(h *history) { h.created = append(h.created, created.Action.GetId()) })
	t.until(func(ctx context.Context) bool {
		return t.settle(ctx, request.Deployment, false, func(*pb.Action) bool { return true })
	})
}

func (t *traffic) release(as client.Client, n int) {
	request := &pb.CreateReleaseRequest{
		Image:    t.repository(),
		ImageTag: tagOf(n),
		Reason:   "a test",
		Waves:    []*pb.Wave{Must(release.ParseWave("wave=first"))(t.T), Must(release.ParseWave("wave=second"))(t.T)},
	}
	if !t.released.Load() { // An attempt may count although it gets no answer.
		request.IdempotencyKey = request.ImageTag
	}
	t.push(request.ImageTag)
	t.seeReleaseThrough(request.Image, request.ImageTag, func(ctx context.Context) {
		_ = as.Post(ctx, "/v1/releases", request, &pb.CreateReleaseResponse{})
	})
}

// seeReleaseThrough approves a repository's releases until that of a tag has ended. While there is none, it calls open.
func (t *traffic) seeReleaseThrough(repository, tag string, open func(context.Context)) {
	var id string
	t.until(func(ctx context.Context) bool {
		latest := &pb.ListReleasesResponse{}
		if t.Admin.Get(ctx, "/v1/releases", url.Values{"pageSize": {"10"}}, latest) != nil {
			return false
		}
		others := func(r *pb.Release) bool { return r.Image != repository }
		r := append(slices.DeleteFunc(latest.Releases, others), nil)[0]
		if r == nil && id != "" { // The other repository's have pushed it off the page.
			found := &pb.GetReleaseResponse{}
			if t.Admin.Get(ctx, client.Path("/v1/releases", id), nil, found) != nil {
				return false
			}
			r = found.Release
		}
		id = r.GetId()
		switch {
		case r.GetState() == release.Awaiting:
			t.decide(ctx, "/v1/releases", id, r.PlanDigest, false)
		case r.GetState() == release.Halted: // The checker will say that it should not have.
			_ = t.Admin.Post(ctx, "/v1/releases/"+id+":cancel", &pb.CancelReleaseRequest{}, &pb.CancelReleaseResponse{})
		case release.Open(r.GetState()):
		case r.GetImageTag() == tag:
			return true
		default:
			open(ctx)
		}
		return false
	})
}
