package server_test

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/wire"
)

// receivers are a Slack channel for all, and a webhook for the canary ring's failures.
type receivers struct {
	mu   sync.Mutex
	got  map[string][]string
	down atomic.Bool
}

func listen(p *Plane) *receivers {
	const secret = "whsec_dGVzdC1vbmx5LXNlY3JldC1mb3Itd2ViaG9va3M="
	r := &receivers{got: map[string][]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body := Must(io.ReadAll(request.Body))(p.T)
		verifier := Must(standardwebhooks.NewWebhook(secret))(p.T)
		err := verifier.Verify(body, request.Header)
		if err != nil && request.URL.Path == "/hook" {
			p.T.Error(err)
		}
		if r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.got[request.URL.Path] = append(r.got[request.URL.Path], string(body))
	}))
	p.T.Cleanup(server.Close)
	Check(p.T, os.Mkdir(p.Dir.Path("notify"), 0o700))
	p.Write("notify/channel", server.URL+"/slack\r\n")
	p.Write("notify/pager", secret)
	p.Write(
		"notifications.yaml",
		"targets: [{name: all, slack: channel}, {name: pager, secret: pager, events: [Failed], labels: {ring: canary}, webhook: '"+server.URL+"/hook'}]",
	)
	return r
}

// await returns all that came to a path, once the last of it holds a text.
func (r *receivers) await(t *testing.T, path, text string) (got []string) {
	t.Helper()
	Eventually(t, path+" hears "+text, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got = slices.Clone(r.got[path])
		return len(got) > 0 && strings.Contains(got[len(got)-1], text)
	})
	return got
}

func TestNotificationsOutlastOutagesAndRepeatNothing(t *testing.T) {
	t.Parallel()
	p := Prepare(
		t,
		"[{id: harbour, labels: {ring: canary}}, {id: meadow, pinnedImageTag: 1.1.0}, {id: orchard, executor: "+
			"{command: {name: missing}}}, {id: quarry, silentAfter: 1s}]",
	)
	p.Config.PublicURL = "https://fleet.test/"
	r := listen(p)
	r.down.Store(true)
	stop := p.Up()
	waiting := p.Routed("harbour", "1.1.0", action.Awaiting)
	p.Announce("harbour", "1.1.0")
	p.Routed("orchard", "1.1.0", action.Refused)
	p.Routed("orchard", "1.1.0", action.Refused)
	p.Write("fail-harbour", "")
	p.Write("fail-meadow", "")
	p.Routed("meadow", "1.1.0", action.Failed)
	p.Approve(waiting, action.Failed)
	stop()

	r.down.Store(false)
	p.Up()
	p.Remove("fail-meadow")
	asked := &pb.CreateActionResponse{}
	Check(
		t,
		p.Person("support", access.Requester).Post(
			t.Context(),
			"/v1/actions",
			&pb.CreateActionRequest{
				Deployment:   "meadow",
				Kind:         "Restart",
				Confirmation: "meadow",
				Reason:       "<!channel> <https://other.test|here> *now*",
			},
			asked,
		),
	)
	r.await(t, "/slack", "Restart of meadow waits")
	p.Approve(p.Await(asked.Action.Id, action.Awaiting), action.Done)
	p.Deliver(
		wire.TargetModules,
		keyring.Fleet,
		wire.Inventory{Event: wire.EventInventory, Deployment: "quarry"}.Encode(),
	)

	var titles []string
	slack := r.await(t, "/slack", "silent")
	for _, message := range slack {
		titles = append(titles, gjson.Get(message, "text").Str)
	}
	want := []string{
		"Roll of meadow to 1.1.0 failed",
		"Roll of harbour to 1.1.0 failed",
		"Roll of orchard to 1.1.0 was refused",
		"Restart of meadow waits for approval",
		"Restart of meadow is done",
		"quarry has gone silent",
	}
	if !slices.Equal(titles, want) {
		t.Fatalf("Slack heard %q", titles)
	}
	Contains(t, gjson.Get(slack[1], "blocks.2.text.text").Str, "<https://fleet.test/actions/"+waiting.Id+"|")
	Contains(t, gjson.Get(slack[3], "blocks.1.text.type").Str+gjson.Get(slack[3], "blocks.1.text.text").Str,
		"plain_textReason: &lt;!channel&gt; &lt;https://other.test|here&gt; *now*")
	hooks := r.await(t, "/hook", `"type":"action.failed"`)
	if len(hooks) != 1 || gjson.Get(hooks[0], "data.id").Str != waiting.Id {
		t.Errorf("the webhook heard %s", hooks)
	}
}

func TestAWebhookFollowsEachMemberAsItsSchemaSays(t *testing.T) {
	t.Parallel()
	p := Prepare(t, "[{id: harbour, labels: {ring: canary}}, {id: meadow, labels: {ring: canary}}, {id: orchard}]")
	r := listen(p)
	p.Write(
		"notifications.yaml",
		strings.Replace(ReadFile(t, p.Dir.Path("notifications.yaml")), "events: [Failed]", "members: true", 1),
	)
	p.Write("fail-meadow", "")
	p.Up()
	p.VoteRelease(p.Admin, p.Release("registry.test/portal:1.1.0", "tolerate:1 parallelism:1"))

	schema := Must(jsonschema.NewCompiler().Compile("../../docs/webhook.schema.json"))(t)
	steps := map[string]string{}
	var last gjson.Result
	for _, body := range r.await(t, "/hook", `"release.done"`) {
		Check(t, schema.Validate(Must(jsonschema.UnmarshalJSON(strings.NewReader(body)))(t)))
		last = gjson.Get(body, "data")
		if event, isMember := strings.CutPrefix(gjson.Get(body, "type").Str, "member."); isMember {
			steps[last.Get("deployment").Str+" "+last.Get("version").Str] += event + " "
		}
	}
	want := map[string]string{"harbour 1.1.0": "waiting started done ", "meadow 1.1.0": "waiting started failed "}
	if !maps.Equal(steps, want) {
		t.Errorf("it heard %q", steps)
	}
	if got := last.Get(
		"[version,memberCount,members.#.deployment,members.#.state]",
	).Raw; got != `["1.1.0",2,["harbour","meadow"],["Done","Failed"]]` {
		t.Errorf("the release's notice has %s", got)
	}
	if chat := r.await(t, "/slack", "incomplete"); len(chat) > 2 {
		t.Errorf("a target without members heard %s", chat)
	}
}
