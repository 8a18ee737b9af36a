package helm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// process is the Helm of one step. It has a directory whose name follows from the step, and holds a
// lock there for as long as it lives. So after a crash, an operator on the same machine knows whether it still runs.
type process struct{ dir string }

func processOf(actionID string, step int32) process {
	return process{filepath.Join(os.TempDir(), fmt.Sprintf("fleetlane-helm-%s-%d", actionID, step))}
}

func (p process) lockFile() string { return filepath.Join(p.dir, "lock") }

// prepare makes the directory. It keeps that of an earlier try, so that the step is known at every moment.
func (p process) prepare() error {
	if !p.hasPrivateDir() {
		p.forget()
		if err := os.Mkdir(p.dir, 0o700); err != nil {
			return err
		}
	}
	return os.WriteFile(p.lockFile(), nil, 0o600)
}

// hasPrivateDir reports whether the directory exists, and no other user can reach into it.
func (p process) hasPrivateDir() bool {
	info, err := os.Lstat(p.dir)
	if err != nil {
		return false
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	return info.IsDir() && info.Mode().Perm() == 0o700 && owner == os.Geteuid()
}

func (p process) forget() { _ = os.RemoveAll(p.dir) }

// known reports whether the step was begun on this machine.
func (p process) known() bool {
	_, err := os.Stat(p.lockFile())
	return err == nil
}

// start hands the lock to cmd, and notes its process id in the lock's file.
func (p process) start(cmd *exec.Cmd) (<-chan error, error) {
	lock, err := os.OpenFile(p.lockFile(), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{lock}
	if err := cmd.Start(); err != nil {
		return nil, retry.Transient(err)
	}
	_, _ = fmt.Fprint(lock, cmd.Process.Pid) // Without it, Helm cannot be stopped before its own timeout.
	exit := make(chan error, 1)
	go func() { exit <- cmd.Wait() }()
	return exit, nil
}

func (p process) alive() bool {
	lock := flock.New(p.lockFile())
	free, _ := lock.TryLock() // A lock that cannot be tried may be held.
	_ = lock.Close()
	return !free
}

// wait returns nil when Helm has ended. If ctx ends first, it stops Helm and returns the cause.
// At shutdown Helm goes on, for the next operator to find, unless it would die with this one's container.
func (p process) wait(ctx context.Context) error {
	if p.ends(ctx) {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, executor.ErrLedgerLost) || errors.Is(cause, executor.ErrShutdown) && os.Getpid() != 1 {
		return cause
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		p.signal(signal)
		patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
		p.ends(patience)
		cancel()
	}
	return cause
}

func (p process) ends(ctx context.Context) bool {
	for p.alive() {
		if !retry.Sleep(ctx, 20*time.Millisecond) {
			return false
		}
	}
	return true
}

// signal reaches Helm's process group. While the lock is held, its id cannot have gone to another.
func (p process) signal(signal syscall.Signal) {
	written, _ := text.ReadValue(p.lockFile())
	if id, err := strconv.Atoi(written); err == nil && id > 1 && p.alive() {
		_ = syscall.Kill(-id, signal)
	}
}
