package simulation

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // Only the test calls it.
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

const gitAddress = "127.0.0.1:3000"

// gitRepository is a real one, served by Git itself. The fake clock stands still while Git runs.
type gitRepository struct {
	t       *testing.T
	dir     string
	cluster *cluster
	mu      sync.Mutex
	// tags has what each install's file names, and synced what the cluster was last given.
	tags, synced map[string]string
	paused       bool
}

func gitSettings(i *install, observe any) object {
	return object{
		"repository": "http://" + gitAddress + "/.git",
		"branch":     "main",
		"template":   "template",
		"file":       "installs/" + i.id + "/values.yaml",
		"set":        object{"tag": "{tag}"},
		"observe":    observe,
	}
}

// serveRepository also has the cluster follow each push, as Flux would.
func serveRepository(t *testing.T, n *network, c *cluster) *gitRepository {
	r := &gitRepository{t: t, dir: t.TempDir(), cluster: c, synced: map[string]string{}}
	Check(t, os.CopyFS(r.dir, fstest.MapFS{"template/values.yaml": {Data: []byte("tag: none\n")}}))
	r.git("init", "--initial-branch=main")
	r.git("add", "--all")
	r.git("-c", "user.name=Someone", "-c", "user.email=someone@example.com", "commit", "--message=A template")
	backend := &cgi.Handler{
		Path: Must(exec.LookPath("git"))(t),
		Args: []string{
			"-c",
			"http.receivepack=true",
			"-c",
			"receive.denyCurrentBranch=ignore",
			"-c",
			"receive.autogc=false",
			"http-backend",
		},
		Env:    []string{"GIT_PROJECT_ROOT=" + r.dir, "GIT_HTTP_EXPORT_ALL=1"},
		Stderr: io.Discard,
	}
	n.serve(t, gitAddress, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // CGI needs to know the length.
		request.Body = io.NopCloser(bytes.NewReader(body))
		request.ContentLength = int64(len(body))
		request.TransferEncoding = nil
		backend.ServeHTTP(w, request)
		if strings.HasSuffix(request.URL.Path, "git-receive-pack") {
			r.read()
		}
	}))
	go func() {
		for retry.Sleep(t.Context(), 3*tick+tick/7) {
			r.sync()
		}
	}()
	return r
}

func (r *gitRepository) git(args ...string) string {
	cmd := exec.CommandContext(context.Background(), "git", append([]string{"-C", r.dir}, args...)...)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Errorf("git %s: %v: %s", args, err, output)
	}
	return string(output)
}

var tagLine = regexp.MustCompile(`installs/(.+)/values.yaml:tag: "?([\w.-]+)`)

func (r *gitRepository) read() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tags = map[string]string{}
	for _, found := range tagLine.FindAllStringSubmatch(r.git("grep", "tag:", "main"), -1) {
		r.tags[found[1]] = found[2]
	}
}

func (r *gitRepository) sync() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range r.cluster.installs {
		switch tag := r.tags[i.id]; {
		case r.paused || tag == r.synced[i.id]:
			continue
		case tag == "":
			r.cluster.remove(i, i.workloads...)
		default:
			r.cluster.setImage(i, tag, i.workloads...)
		}
		r.synced[i.id] = r.tags[i.id]
	}
}

func (r *gitRepository) setPaused(paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paused = paused
}
