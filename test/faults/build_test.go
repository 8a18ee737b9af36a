package faults

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// edits are what the binary under test has beyond the product: by file, a text and what takes its place.
var edits = map[string][]string{
	"internal/store/ledger/bolt.go":        around("commit", "func (b bolt) Update(change func(Rows) error) error {"),
	"internal/store/ledger/postgres/tx.go": around("commit", "func (r *rows) commit(ctx context.Context) error {"),
	"services/approver/grants.go":          around("grant", "(*pb.IssueGrantResponse, error) {"),
	"services/operator/execute.go": append(
		around("claim", "request *pb.ExecuteRunRequest) error {"),
		"ctx := stream.Context()",
		"ctx := stream.Context(); inject.Heard(ctx, request)",
	),
	"services/operator/internal/executor/helm/run.go": around("launch", "(exit <-chan error, err error) {"),
	"internal/git/push.go":                            around("push", "expected plumbing.Hash, c *Commit) error {"),
	"internal/mesh/server.go": {
		"defer prometheus.NewTimer(",
		"inject.Heard(ctx, request); defer prometheus.NewTimer(",
	},
	"agent/lane.go":            around("claim", "s Settings, r wire.Request) error {"),
	"internal/kube/cluster.go": around("patch", "template fields) error {"),
	"agent/reports.go":         around("report", "body []byte) error {"),

	"services/inbox/deliver.go": {"return response, s.cfg.Ledger.Update(ctx,", `update := s.cfg.Ledger.Update
		if inject.Bug("answers early") {
			update = func(ctx context.Context, change func(*ledger.Tx) error) error {
				for _, a := range verified {
					a.result.Status = wire.InboxAccepted
				}
				time.AfterFunc(200*time.Millisecond, func() { _ = s.cfg.Ledger.Update(context.WithoutCancel(ctx), change) })
				return nil
			}
		}
		return response, update(ctx,`, "import (", `import ("time"`},
	"services/operator/internal/executor/kubernetes/patch.go": {
		"if w.LastAction() == k.Work",
		`if inject.Bug("patches blindly") {
			return namespace.SetImages(ctx, w, k.Work.ActionId, plan.Changes(step.Step))
		}
		if w.LastAction() == k.Work`,
	},
	"services/operator/plan.go": {
		"if retry.IsTransient(err) {",
		`if retry.IsTransient(err) && !inject.Bug("gives up") {`,
	},
	"services/operator/runner.go": {"	run := e.Run", `	run := e.Run
		if inject.Bug("does not look") {
			run = func(context.Context, executor.Step) error { return nil }
		}`},
	"services/approver/assignments.go": {
		"	return &pb.GetAssignmentResponse{",
		`if other := s.cfg.Fleet.Get().Get("canary"); other != nil && inject.Bug("tells too much") {
			assignment.Records = append(assignment.Records, other.Encode())
		}
		return &pb.GetAssignmentResponse{`,
	},
	"internal/server/process.go":    {"time.Now,", "inject.Now,"},
	"services/approver/evaluate.go": {"case hasQuorum", `case inject.Bug("needs no vote"), hasQuorum`},
}

func around(point, signature string) []string {
	return []string{signature, fmt.Sprintf("%s defer inject.Around(%q)();", signature, point)}
}

// clock has each reading of the time. A leader's lease is left alone, since it runs on the monotonic clock.
var clock = strings.NewReplacer(
	"time.Now()",
	"inject.Now()",
	"time.Since(",
	"inject.Since(",
	"time.Until(",
	"inject.Until(",
	"timestamppb.Now()",
	"inject.Timestamp()",
)

// clockReaders are the files in which the clock is replaced.
var clockReaders = []string{
	"services/*/*.go",
	"services/router/internal/*/*.go",
	"agent/*.go",
	"internal/store/ledger/*.go",
	"internal/store/runlog/*.go",
}

// instrumented compiles the product under an overlay, so that its own source has no hooks.
var instrumented = peer.Once(func(t testing.TB, dir string) string {
	root := Must(filepath.Abs("../.."))(t)
	write := func(name, content string) string {
		path := filepath.Join(dir, strings.ReplaceAll(name, "/", "_"))
		Check(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	overlay := map[string]string{
		filepath.Join(root, "internal/inject/inject.go"): Must(filepath.Abs("testdata/inject/inject.go"))(t),
	}
	files := slices.Collect(maps.Keys(edits))
	for _, pattern := range clockReaders {
		files = append(files, Must(fs.Glob(os.DirFS(root), pattern))(t)...)
	}
	for _, file := range files {
		source := string(Must(os.ReadFile(filepath.Join(root, file)))(t))
		for edit := range slices.Chunk(edits[file], 2) {
			if strings.Count(source, edit[0]) != 1 {
				t.Fatalf("%s must have %q once", file, edit[0])
			}
			source = strings.Replace(source, edit[0], edit[1], 1)
		}
		for use, keep := range map[string]string{"time.Now()": "time.Now", "time.Since(": "time.Now", "timestamppb.Now()": "timestamppb.Now"} {
			if strings.Contains(source, use) {
				source += "\nvar _ = " + keep
			}
		}
		if !strings.Contains(file, "postgres") {
			source = clock.Replace(source)
		}
		if strings.Contains(source, "inject.") {
			overlay[filepath.Join(root, file)] = write(
				file,
				strings.Replace(
					source,
					"import (",
					`import "github.com/fleetlane/fleetlane/internal/inject"; import (`,
					1,
				),
			)
		}
	}
	replacements := Must(json.Marshal(map[string]any{"Replace": overlay}))(t)
	return peer.Build("cmd/fleetlane", "-overlay", write("overlay.json", string(replacements)))(t)
})
