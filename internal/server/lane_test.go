package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/testing/vectors"
	"github.com/fleetlane/fleetlane/wire"
)

const laneKey = "test-key-harbour"

// portal stands in for a MeshWeaver portal: it accepts what is signed, and the test writes its reports.
type portal struct {
	*Plane
	bodies chan []byte
	// status, if not 0, is answered without a signature.
	status int
}

func startPortal(t *testing.T, record string) *portal {
	m := &portal{bodies: make(chan []byte, 10)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := Must(io.ReadAll(r.Body))(t)
		var ids struct{ RequestID, EventID string }
		if json.Unmarshal(body, &ids) != nil || r.URL.Path != wire.LanePath ||
			!wire.Verify(laneKey, body, r.Header.Get(wire.SignatureHeader)) {
			t.Errorf("a bad request to %s: %s", r.URL, body)
		}
		answer := wire.Answer{Verdict: wire.Accepted, RequestID: ids.RequestID + ids.EventID}.Encode()
		status := m.status
		if status == 0 {
			status = http.StatusAccepted
			w.Header().Set(wire.SignatureHeader, wire.Sign(laneKey, answer))
		}
		m.bodies <- body
		w.WriteHeader(status)
		_, _ = w.Write(answer)
	}))
	t.Cleanup(server.Close)
	m.Plane = Prepare(
		t,
		fmt.Sprintf("{id: harbour, url: %q, controlLaneKeySecret: harbour, approval: {selfApproval: true}, %s}",
			server.URL, record),
	)
	m.Write("keys/harbour", laneKey+"\n")
	m.Up()
	return m
}

func (m *portal) next() (r wire.Request) {
	Check(m.T, json.Unmarshal(<-m.bodies, &r))
	return r
}

var recyclePlan = wire.Plan{
	Kind:       wire.Recycle,
	Deployment: "harbour",
	Executor:   wire.LaneExecutor,
	Steps:      []wire.Step{{Number: 1, Name: "recycle"}},
}

func reportOf(r wire.Request, sequence int32, status string) wire.Report {
	report := wire.Report{
		Deployment: r.Deployment,
		RequestID:  r.ID,
		Action:     r.Action,
		Operation:  r.Operation,
		Target:     r.Target,
		DryRun:     r.DryRun,
		Status:     status,
		Sequence:   sequence,
		Message:    fmt.Sprint("line ", sequence),
		At:         time.Now(),
	}
	if status == wire.StatusPlanned {
		report.Plan = &recyclePlan
		report.PlanDigest = recyclePlan.Digest()
	}
	return report
}

func (m *portal) report(r wire.Request, sequence int32, status string) *pb.Outcome {
	return m.Deliver(wire.TargetBuilds, "harbour", reportOf(r, sequence, status).Encode())
}

func (m *portal) ask() *pb.Action {
	created := &pb.CreateActionResponse{}
	request := &pb.CreateActionRequest{
		Deployment:   "harbour",
		Kind:         wire.Recycle,
		Target:       "Orchard/Trees",
		Reason:       "stale",
		Confirmation: "harbour",
	}
	Check(m.T, m.Admin.Post(m.T.Context(), "/v1/actions", request, created))
	return created.Action
}

// approved returns an action whose plan was approved.
func (m *portal) approved() *pb.Action {
	a := m.ask()
	m.report(m.next(), 1, wire.StatusPlanned)
	Check(m.T, m.Vote(m.Admin, m.Await(a.Id, action.Awaiting)))
	return a
}

func logOf(a *pb.Action) (lines string) {
	for _, entry := range a.Log {
		if strings.Contains(entry.Message, "line ") || strings.Contains(entry.Message, "not arrived") {
			lines += entry.Message + "; "
		}
	}
	return lines
}

func TestReportsAreMatchedAndPutInOrder(t *testing.T) {
	m := startPortal(t, "")
	a, r := m.approved(), m.next()
	if r.DryRun || r.PlanDigest != recyclePlan.Digest() || r.ApprovedBy != "admin" || r.Grant == nil {
		t.Fatalf("the real run is %+v", r)
	}
	Contains(t, m.Deliver(wire.TargetBuilds, keyring.Fleet, reportOf(r, 1, wire.StatusFailed).Encode()).Message,
		"never with a shared secret")
	other := r
	other.Target = "Meadow"
	Contains(t, m.report(other, 1, wire.StatusFailed).Message, "is not that of request")
	for _, sequence := range []int32{3, 2} {
		m.report(r, sequence, wire.StatusProgress)
	}
	if got := m.report(r, 2, wire.StatusProgress).Disposition; got != pb.Disposition_DISPOSITION_DUPLICATE {
		t.Errorf("a repeat is %s", got)
	}
	m.report(r, 1, wire.StatusPlanned)
	m.report(r, 5, wire.StatusDone)
	Contains(t, logOf(m.Await(a.Id, action.Done)),
		"line 1; line 2; line 3; (1 of the install's reports have not arrived); line 5")
}

func TestSilenceEndsAnActionAndALateReportIsRecorded(t *testing.T) {
	t.Parallel()
	m := startPortal(t, "executor: {timeout: 2s}")
	a, r := m.approved(), m.next()
	m.report(r, 1, wire.StatusPlanned)
	Contains(t, m.Await(a.Id, action.Failed).Message, "heard nothing", "outcome unknown")
	m.report(r, 2, wire.StatusDone)
	Eventually(
		t,
		"the action shows it",
		func() bool { return strings.Contains(logOf(m.Await(a.Id, action.Failed)), "late report 2") },
	)
	sent := &pb.ListLaneRequestsResponse{}
	Check(t, m.Admin.Get(t.Context(), "/v1/actions/"+a.Id+"/requests", nil, sent))
	if len(m.bodies) > 0 || len(sent.Requests) != 2 || !sent.Requests[1].Reports[1].Late {
		t.Errorf("%d more requests, and %v", len(m.bodies), sent)
	}
	Contains(t, m.Await(m.ask().Id, action.Refused).Message, "heard nothing")
}

func TestOnlyASignedAcceptanceIsOne(t *testing.T) {
	m := startPortal(t, "")
	for status, want := range map[int]string{200: "http-200", 202: "not a signed acceptance", 404: "no lane"} {
		m.status = status
		Contains(t, m.Await(m.ask().Id, action.Refused).Message, want)
		m.next()
	}
	m.status = http.StatusGatewayTimeout // The request may have arrived, so its reports still count.
	a, r := m.approved(), m.next()
	m.report(r, 1, wire.StatusDone)
	m.Await(a.Id, action.Done)
}

func TestAReportedDigestIsRecomputed(t *testing.T) {
	m := startPortal(t, "")
	a := m.ask()
	report := reportOf(m.next(), 1, wire.StatusPlanned)
	report.PlanDigest = wire.Plan{}.Digest()
	m.Deliver(wire.TargetBuilds, "harbour", report.Encode())
	Contains(t, m.Await(a.Id, action.Refused).Message, "does not have the reported digest")
}

func TestEventsAreForwardedByRule(t *testing.T) {
	m := startPortal(t, "")
	m.Write("keys/github", "organisation-secret")
	m.Write("inbox.yaml", `
targets: [{name: GitHub/Org, secret: github}]
forward: [{from: GitHub/Org, events: [pull_request], deployment: harbour, target: Builds/Steward}]`)
	Eventually(t, "the target exists", func() bool {
		status, _ := m.Hook("GitHub/Org", "github", []byte(`{"ref":"main"}`), wire.GitHubEventHeader, "push")
		return status == http.StatusOK
	})
	var ids []string
	for range 2 {
		outcome := m.Deliver(
			"GitHub/Org",
			"github",
			[]byte(`{"title":"<é>"}`),
			wire.GitHubEventHeader,
			"pull_request",
			"X-GitHub-Delivery",
			"d1",
		)
		Contains(t, outcome.Message, "forwarded to harbour at Builds/Steward")
		event := wire.Receiver{
			Deployment:   "harbour",
			EventTargets: []string{"Builds/Steward"},
		}.Admit(<-m.bodies, time.Now()).Event
		ids = append(ids, event.ID)
		if event.Payload != `{"title":"<é>"}` || event.Name != "pull_request" || event.Source != "github" ||
			event.ID != ids[0] {
			t.Errorf("got %+v", event)
		}
	}
}

// withKeys starts a control plane that has a MeshWeaver control install's keys.
func withKeys(t *testing.T, config map[string]string) *Plane {
	p := Prepare(t, "")
	records := ""
	for name, value := range config {
		if id, own := strings.CutPrefix(name, "Hosting:PlatformWebhookSecret:"); own {
			p.Write("keys/"+id, value)
			records += fmt.Sprintf("- {id: %s, controlLaneKeySecret: %[1]s}\n", id)
		} else {
			p.Write("keys/fleet", value)
		}
	}
	p.Write("fleet/records.yaml", records)
	return p
}

func TestVectorsReportVerification(t *testing.T) {
	type vector struct {
		Config                   map[string]string
		Body, Signature, Failure string
	}
	vectors.Run(t, "report-verification", func(t *testing.T, c vector) {
		p := withKeys(t, c.Config)
		p.Up()
		got := "signature"
		status, _, _ := Post(
			t.Context(),
			p.Admin.Server+wire.HookPath+wire.TargetBuilds,
			[]byte(c.Body),
			wire.SignatureHeader,
			c.Signature,
		)
		if status == http.StatusOK {
			Eventually(t, "it has an outcome", func() bool { return len(p.Deliveries()[0].Outcomes) > 0 })
			got = p.Deliveries()[0].Outcomes[0].Message
		}
		// A report that verifies gets as far as the search for its request.
		want := map[string][]string{
			"": {"no request"}, "digest": {"reported digest"}, "signature": {"signature", "must be signed"}, "no-key": {"signature", "must be signed"},
			"not-a-report": {"signature", `"event"`, "does not act", "cannot be read"},
		}[c.Failure]
		if !slices.ContainsFunc(want, func(text string) bool { return strings.Contains(got, text) }) {
			t.Errorf("got %q, want the failure %q", got, c.Failure)
		}
	})
}

func TestVectorsLaneKeys(t *testing.T) {
	type vector struct {
		vectors.Case
		Config                                                              map[string]string
		Check, Deployment, Key, ControlLaneKeySecret, AnnouncementKeySecret string
		OK                                                                  bool
	}
	vectors.Run(t, "keys", func(t *testing.T, c vector) {
		switch c.Check {
		case "binding":
			p := Prepare(
				t,
				fmt.Sprintf("{id: a, controlLaneKeySecret: %q, announcementKeySecret: %q}", c.ControlLaneKeySecret,
					c.AnnouncementKeySecret),
			)
			if _, err := Must(fleet.Load(p.Dir.Fleet()))(t).Get("a").LaneKey(); (err == nil) != c.OK {
				t.Errorf("got %v", err)
			}
		case "controlKey":
			p := withKeys(t, c.Config)
			var key keyring.Secret
			if record := Must(fleet.Load(p.Dir.Fleet()))(t).Get(c.Deployment); record != nil {
				key, _, _ = p.Dir.Keys().Own(Must(record.LaneKey())(t))
			}
			if string(key) != c.Key && !c.Quirk || c.Quirk && key != "" { // Ids match in exact case here.
				t.Errorf("got the key %q", string(key))
			}
		}
	})
}
