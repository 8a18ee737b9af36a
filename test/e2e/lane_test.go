package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"google.golang.org/grpc"

	"github.com/fleetlane/fleetlane/agent/nodestore"
	agentv1 "github.com/fleetlane/fleetlane/gen/fleetlane/agent/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

var examplePortal = peer.Build("examples/portal")

// install is a control plane, and the install "harbour" at the other end of its lane.
type instance struct {
	*plane
	url, dir string
}

// startInstance runs a program that takes --dir and --listen, such as the sidecar.
func startInstance(t *testing.T, env []string, program ...string) *instance {
	t.Helper()
	address := peer.Address()
	in := &instance{url: "http://" + address, dir: t.TempDir()}
	in.plane = startPlane(
		t,
		Prepare(
			t,
			fmt.Sprintf("{id: harbour, url: %q, controlLaneKeySecret: harbour, approval: {selfApproval: true}}",
				in.url),
		),
	)
	in.CLI("key", "generate", "harbour")
	Check(t, os.Mkdir(filepath.Join(in.dir, "secrets"), 0o700))
	in.installKey()
	process := peer.Run(
		t,
		append(env, "Hosting__Deployment=harbour", "Hosting__ReportTo="+in.Admin.Server),
		append(program, "--dir", in.dir, "--listen", address)...)
	process.Await(t, func() bool { return peer.Status(in.url+"/v1/selfUpdate") == http.StatusOK })
	return in
}

func (in *instance) key() string { return string(Must(in.Dir.Keys().Get("harbour"))(in.T)) }

func (in *instance) installKey() {
	Check(in.T, renameio.WriteFile(filepath.Join(in.dir, "secrets", "ControlLane__Key"), []byte(in.key()), 0o600))
}

func (in *instance) ask(kind, target string, state pb.ActionState) *pb.Action {
	in.T.Helper()
	return in.Ask(in.Admin, &pb.CreateActionRequest{Deployment: "harbour", Kind: kind, Target: target}, state)
}

func (in *instance) put(nodes ...nodestore.Node) {
	code, answer, _ := Post(in.T.Context(), in.url+"/nodes", Must(json.Marshal(nodes))(in.T))
	if code != http.StatusOK {
		in.T.Fatalf("%d %s", code, answer)
	}
}

func (in *instance) has(path string) bool { return peer.Status(in.url+"/nodes/"+path) == http.StatusOK }

func TestASpaceGoesInOneTeardownUnlessItsGrantsChanged(t *testing.T) {
	t.Parallel()
	in := startInstance(t, nil, examplePortal(t))
	Check(
		t,
		os.WriteFile(
			filepath.Join(in.dir, "secrets", "ControlLane__GrantKeys"),
			[]byte(ReadFile(t, string(in.Dir.GrantPublicKeys()))),
			0o600,
		),
	)
	grant := func(name, subject string) nodestore.Node {
		return nodestore.Node{
			Path:    "Orchard/_Access/" + name,
			Type:    nodestore.TypeGrant,
			Content: fmt.Appendf(nil, `{"subject":%q}`, subject),
		}
	}
	nodes := []nodestore.Node{
		{Path: "Orchard", Type: "Space"},
		grant("first", "reviewer"),
		{Path: "Orchard/_GitSync", Type: nodestore.TypeGitSync},
	}
	for len(nodes) < 31_138 {
		nodes = append(nodes, nodestore.Node{Path: fmt.Sprintf("Orchard/Trees/%05d", len(nodes)), Type: "Markdown"})
	}
	in.put(append(nodes, nodestore.Node{Path: "Meadow", Type: "Space"})...)

	for _, changed := range []nodestore.Node{grant("first", "outsider"), grant("second", "guest")} {
		a := in.ask(wire.DeleteSpace, "Orchard", action.Awaiting)
		Contains(t, a.Plan.Notes[0], "31138 nodes")
		in.put(changed)
		refusal := in.Approve(a, action.Refused).Message
		now := in.Ask(
			in.Admin,
			&pb.CreateActionRequest{Deployment: "harbour", Kind: wire.DeleteSpace, Target: "Orchard", DryRun: true},
			action.Planned,
		)
		Contains(t, refusal, a.PlanDigest, now.PlanDigest)
		if !in.has("Orchard/_GitSync") || !in.has("Orchard/Trees/31137") {
			t.Fatal("something was touched")
		}
	}

	a := in.ask(wire.DeleteSpace, "Orchard", action.Awaiting)
	in.put(nodestore.Node{Path: "Orchard/Trees/new", Type: "Markdown"}) // Rows may change meanwhile.
	done := in.Approve(a, action.Done)
	log := fmt.Sprint(done.Log)
	if strings.Count(log, "tear down: done") != 1 || len(done.Log) > 20 || in.has("Orchard/Trees/00007") ||
		in.has("Orchard") ||
		!in.has("Meadow") {
		t.Errorf("after the run: %s", log)
	}
	Contains(t, in.ask(wire.DeleteSpace, "Orchard", action.Refused).Message, "nothing is left")
	Contains(t, in.ask("Reboot", "Admin/_Reboot", action.Refused).Message, `no operation named "Reboot"`)
}

func TestASchemaIsDroppedInPostgreSQLThroughPgBouncer(t *testing.T) {
	t.Parallel()
	db := peer.StartPostgres(t)
	db.SQL(
		`CREATE ROLE reviewer; CREATE ROLE outsider; CREATE SCHEMA "Or""chard"; CREATE SCHEMA meadow; CREATE SCHEMA billing; SET search_path = "Or""chard";
		CREATE TABLE meadow.soils (id int PRIMARY KEY); CREATE TYPE kind AS ENUM ('oak');
		CREATE TABLE trees (id serial PRIMARY KEY, notes text DEFAULT '', soil int REFERENCES meadow.soils); INSERT INTO trees VALUES (1);
		CREATE VIEW own AS SELECT * FROM trees; CREATE POLICY mine ON trees USING (true); GRANT SELECT ON trees TO reviewer;
		CREATE TABLE meadow.nests (tree int REFERENCES trees, kind kind); CREATE VIEW meadow.shade AS SELECT id FROM trees;
		CREATE VIEW meadow.deep_shade AS SELECT id FROM meadow.shade`,
	)
	in := startInstance(
		t,
		[]string{
			"ControlLane__DeleteSpace__ConnectionString=" + db.Pooled(),
			"ControlLane__DeleteSpace__Protected=Billing",
		},
		fleetlane(t),
		"agent",
	)
	for _, schema := range []string{"public", "pg_catalog", "information_schema", "billing"} {
		Contains(t, in.ask(wire.DeleteSpace, schema, action.Refused).Message, "protected")
	}

	const space = `Or"chard`
	for _, change := range []string{
		`REVOKE SELECT ON "Or""chard".trees FROM reviewer; GRANT SELECT ON "Or""chard".trees TO outsider`,
		`CREATE TABLE "Or""chard".bushes ()`,
		`ALTER VIEW meadow.deep_shade RENAME TO gloom`,
	} {
		a := in.ask(wire.DeleteSpace, space, action.Awaiting)
		db.SQL(change)
		Contains(t, in.Approve(a, action.Refused).Message, "the plan changed")
	}
	a := in.ask(wire.DeleteSpace, space, action.Awaiting)
	Contains(t, a.Plan.Steps[0].Command, "tables: 3", "dependents: 4")
	Contains(t, fmt.Sprint(a.Plan.Notes), "2 of kind view", "1 of kind table constraint", "1 of kind table column")
	db.SQL(`INSERT INTO "Or""chard".trees VALUES (2)`)
	in.Approve(a, action.Done)
	left := db.SQL(
		`SELECT table_name FROM information_schema.tables WHERE table_schema IN ('meadow', 'Or"chard') ORDER BY 1`,
	)
	if left != "nests soils" {
		t.Errorf("left: %s", left)
	}
}

// flusher is an application that serves the operation Flush to its sidecar.
type flusher struct {
	agentv1.UnimplementedOperationServiceServer
	runs atomic.Int32
	// gate holds each run while it is locked.
	gate sync.Mutex
}

func (*flusher) Plan(_ context.Context, r *agentv1.PlanRequest) (*agentv1.PlanResponse, error) {
	return &agentv1.PlanResponse{Steps: []*pb.Step{{Name: "flush", Command: r.Target}}, State: []byte("flushed")}, nil
}

func (f *flusher) Execute(r *agentv1.ExecuteRequest, stream grpc.ServerStreamingServer[agentv1.ExecuteResponse]) error {
	f.runs.Add(1)
	f.gate.Lock()
	defer f.gate.Unlock()
	return stream.Send(&agentv1.ExecuteResponse{Step: 1, Message: string(r.Plan.State)})
}

func startFlusher(t *testing.T) (*instance, *flusher) {
	t.Parallel()
	f := &flusher{}
	server := grpc.NewServer()
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	agentv1.RegisterOperationServiceServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return startInstance(
		t,
		[]string{
			"ControlLane__Operations__0__Name=Flush",
			"ControlLane__Operations__0__Address=" + listener.Addr().String(),
		},
		fleetlane(t),
		"agent",
	), f
}

func TestAnInstanceTakesARequestOnceAndOnlyItsOwn(t *testing.T) {
	in, app := startFlusher(t)
	request := wire.Request{
		ID:         rand.Text(),
		Deployment: "harbour",
		Operation:  "Flush",
		Target:     "Cache",
		Reason:     "stale",
		Action:     "Ops/Actions/a1",
		ApprovedBy: "reviewer",
		PlanDigest: in.ask("Flush", "Cache", action.Awaiting).PlanDigest,
		IssuedAt:   time.Now(),
		ExpiresAt:  time.Now().Add(10 * time.Minute),
	}
	send := func(body []byte) int {
		code, _, _ := Post(t.Context(), in.url+wire.LanePath, body, wire.SignatureHeader, wire.Sign(in.key(), body))
		return code
	}
	expired := request
	misaddressed := request
	expired.IssuedAt = time.Now().Add(-time.Minute)
	expired.ExpiresAt = time.Now()
	misaddressed.Deployment = "meadow"
	for want, body := range map[int][]byte{
		http.StatusGone: expired.Encode(), http.StatusForbidden: misaddressed.Encode(),
		http.StatusBadRequest:            wire.Report{Deployment: "harbour", RequestID: request.ID, Operation: "Flush", Target: "Cache"}.Encode(),
		http.StatusRequestEntityTooLarge: make([]byte, wire.MaxBody+1),
	} {
		got := send(body)
		if got != want &&
			(got != 0 || len(body) <= wire.MaxBody) { // A refusal by size may close the connection under the sender.
			t.Errorf("got %d, want %d", got, want)
		}
	}

	answers := make(chan int)
	for range 50 {
		go func() { answers <- send(request.Encode()) }()
	}
	counts := map[int]int{}
	for range 50 {
		counts[<-answers]++
	}
	found := &agentv1.GetRequestResponse{}
	Eventually(t, "it is done", func() bool {
		return client.Client{Server: in.url}.Get(t.Context(), "/v1/lane/requests/"+request.ID, nil, found) == nil &&
			found.Request.Status == wire.StatusDone
	})
	if counts[http.StatusAccepted] != 1 || counts[http.StatusConflict] != 49 || app.runs.Load() != 1 {
		t.Errorf("answers %v, and %d runs", counts, app.runs.Load())
	}
}

func TestReportsSurviveAnOutageOfTheControlPlane(t *testing.T) {
	in, app := startFlusher(t)
	app.gate.Lock()
	a := in.Approve(in.ask("Flush", "Cache", action.Awaiting), action.Running)
	Eventually(t, "it runs", func() bool { return app.runs.Load() == 1 })
	for _, process := range in.services {
		process.Kill()
	}
	app.gate.Unlock()
	list := &agentv1.ListRequestsResponse{}
	Eventually(t, "the instance is done", func() bool {
		return client.Client{Server: in.url}.Get(t.Context(), "/v1/lane/requests", nil, list) == nil &&
			list.Requests[0].Status == wire.StatusDone
	})
	for _, process := range in.services {
		process.Start()
	}
	Contains(t, fmt.Sprint(in.Await(a.Id, action.Done).Log), "flushed", "audit: Flush of Cache")
	if app.runs.Load() != 1 {
		t.Errorf("%d runs", app.runs.Load())
	}
}

func TestAKeyRotatesUnderTrafficWithNoFailedRequest(t *testing.T) {
	in, _ := startFlusher(t)
	old := Must(in.Dir.Keys().Get("harbour"))(t)
	var finished atomic.Int32
	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	for range 4 {
		traffic.Go(func() {
			for ctx.Err() == nil {
				in.Approve(in.ask("Flush", "Cache", action.Awaiting), action.Done)
				finished.Add(1)
			}
		})
	}
	for _, step := range []func(){func() { in.CLI("key", "rotate", "harbour") }, in.installKey, stop} {
		from := finished.Load()
		Eventually(t, "more requests finish", func() bool { return finished.Load() >= from+10 || t.Failed() })
		step()
	}
	export, _ := in.CLI("audit", "export", "--service", service.Inbox)
	Contains(t, export, `"key.rotated"`, `"from":"`+old.Fingerprint())
}

func TestAKeyIsMintedIntoSecrets(t *testing.T) {
	t.Parallel()
	ns := peer.SharedCluster(t).Namespace(t)
	value := func(secret, name string) string {
		return ns.Kubectl("get", "secret", secret, "-o", "jsonpath={.data."+name+"}")
	}
	mint := func(verb string) string {
		peer.Succeed(
			t,
			[]string{"KUBECONFIG=" + ns.Kubeconfig},
			fleetlane(t),
			"key",
			verb,
			"harbour",
			"--secret",
			ns.Name+"/keys",
			"--instance-secret",
			ns.Name+"/agent",
		)
		return value("keys", "harbour")
	}
	first := mint("generate")
	second := mint("rotate")
	if first == second || value("keys", `harbour\.previous`) != first || value("agent", "ControlLane__Key") != second {
		t.Error(ns.Kubectl("get", "secrets"))
	}
}
