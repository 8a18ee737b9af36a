package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/web"
)

// runningFile is locked by an install's process for as long as it lives.
const runningFile = "running.lock"

func instanceDir(dir home.Dir, id string) string { return dir.Path("instances", id) }

// page is an install's home page.
type page struct {
	Deployment string `json:"deployment"`
	Version    string `json:"version"`
	Process    int    `json:"process"`
}

func visit(ctx context.Context, url string) (p page, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return p, err
	}
	response, err := web.Client.Do(request)
	if err != nil {
		return p, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&p)
	return p, err
}

// Replace is the demo's roll command. It stops the install that the operator
// names, and starts it on the new version.
func Replace(ctx context.Context, dir home.Dir, out io.Writer) error {
	records, err := fleet.Load(dir.Fleet())
	if err != nil {
		return err
	}
	record := records.Get(os.Getenv("FLEETLANE_DEPLOYMENT"))
	if record == nil {
		return errors.New("FLEETLANE_DEPLOYMENT names no demo install")
	}
	old, err := visit(ctx, record.URL)
	if err == nil {
		fmt.Fprintf(out, "stopping process %d, version %s\n", old.Process, old.Version)
		if err := errors.Join(syscall.Kill(old.Process, syscall.SIGTERM), awaitExit(dir, record.ID)); err != nil {
			return err
		}
	}
	now, err := start(ctx, dir, record.ID, record.URL, cmp.Or(os.Getenv("FLEETLANE_TAG"), old.Version, firstRelease))
	if err == nil {
		fmt.Fprintf(out, "process %d serves version %s at %s\n", now.Process, now.Version, record.URL)
	}
	return err
}

// start starts an install in a session of its own, so that it outlives the command, and waits until it serves.
func start(ctx context.Context, dir home.Dir, id, url, version string) (p page, err error) {
	self, err := os.Executable()
	if err != nil {
		return p, err
	}
	log, err := os.OpenFile(filepath.Join(instanceDir(dir, id), "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return p, err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), self, "demo", "instance", id, "--dir", string(dir))
	// Of the reader's environment, nothing may point a sample install at a real control plane.
	cmd.Env = []string{"SelfUpdate__CurrentVersion=" + version}
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return p, err
	}
	ctx, exited := context.WithCancel(ctx)
	defer exited()
	go func() {
		_ = cmd.Wait() // Its log says why.
		exited()
	}()
	if poll(ctx, func() bool { p, err = visit(ctx, url); return err == nil }) != nil {
		said, _ := os.ReadFile(log.Name())
		return p, fmt.Errorf("%s did not start: %s", id, said)
	}
	return p, nil
}

func awaitExit(dir home.Dir, id string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	lock := flock.New(filepath.Join(instanceDir(dir, id), runningFile))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("waiting for %s to exit: %w", id, err)
	}
	return nil
}
