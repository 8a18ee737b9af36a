package peer

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // The flaw that it warns of was mended in Go 1.6.
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// GitServer is git's own HTTP back end, with one repository that anyone may push to.
type GitServer struct {
	// URL is the repository's address, and Dir its directory.
	URL, Dir string

	t testing.TB
}

// StartGitServer serves a repository that `git init` makes with the flags. Requests pass through front, if that is set.
func StartGitServer(t testing.TB, front func(http.Handler) http.Handler, flags ...string) GitServer {
	Require(t, "git")
	root := t.TempDir()
	var backend http.Handler = &cgi.Handler{
		Path: Must(exec.LookPath("git"))(t),
		Args: []string{"http-backend"},
		Env:  append([]string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}, bareGit...),
	}
	if front != nil {
		backend = front(backend)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := Must(io.ReadAll(r.Body))(t) // CGI takes no body in chunks.
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
		r.TransferEncoding = nil
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	g := GitServer{URL: server.URL + "/fleet", Dir: filepath.Join(root, "fleet"), t: t}
	Check(t, os.Mkdir(g.Dir, 0o700))
	g.Git(append([]string{"init", "--quiet", "--initial-branch", "main"}, flags...)...)
	g.Git("config", "http.receivepack", "true")
	g.Git("config", "receive.denyCurrentBranch", "updateInstead")
	return g
}

// Git runs a command in the repository.
func (g GitServer) Git(args ...string) string {
	someone := []string{"git", "-C", g.Dir, "-c", "user.name=Someone", "-c", "user.email=someone@example.com"}
	return Succeed(g.t, bareGit, append(someone, args...)...)
}

// Commit writes a file on the present branch.
func (g GitServer) Commit(name, content string) {
	Check(g.t, os.WriteFile(filepath.Join(g.Dir, name), []byte(content), 0o600))
	g.Git("add", "--all")
	g.Git("commit", "--quiet", "--message", "Something else")
}

// Hook installs a shell script as a hook.
func (g GitServer) Hook(name, script string) {
	hooks := filepath.Join(g.Dir, ".git", "hooks")
	Check(g.t, os.MkdirAll(hooks, 0o700))
	Check(g.t, os.WriteFile(filepath.Join(hooks, name), []byte("#!/bin/sh\n"+script), 0o700)) //nolint:gosec // It runs.
}
