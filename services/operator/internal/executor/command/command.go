// Package command is the executor that runs one executable from a directory, with no shell and no arguments.
package command

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// inherited is all that a command gets of the operator's environment, which may hold credentials.
var inherited = []string{"PATH", "HOME", "LANG", "TZ", "TMPDIR", "KUBECONFIG", "DOCKER_CONFIG"}

// reading bounds the files being hashed, each of which holds a thread.
var reading = make(chan struct{}, 8)

type command struct {
	executor.Job
	dir       string
	processes *executor.Processes
}

// New returns the executor for the executables in dir.
func New(dir string, processes *executor.Processes) executor.Factory {
	return func(job executor.Job) executor.Executor { return command{job, dir, processes} }
}

func (c command) path() (string, error) {
	return filepath.Abs(filepath.Join(c.dir, c.Record.Executor.Command.Name))
}

func (c command) Plan(_ context.Context, p *pb.Plan) error {
	reading <- struct{}{}
	defer func() { <-reading }()
	name := c.Record.Executor.Command.Name
	path, err := c.path()
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(path); err != nil {
		return fmt.Errorf("commands/%s cannot be run: %w; put an executable file there", name, errors.Unwrap(err))
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	run := &pb.RunCommand{Name: name, FileDigest: fmt.Sprintf("sha256:%x", hash.Sum(nil))}
	run.DeleteData = c.Work.DeleteData
	step := &pb.Step{Kind: &pb.Step_RunCommand{RunCommand: run}, Destructive: kind.TraitsOf(c.Work).Removes}
	p.Steps = append(p.Steps, step)
	return nil
}

func (c command) Run(ctx context.Context, step executor.Step) error {
	err := c.processes.Run(ctx, c.Job, step, func(ctx context.Context, report func(string)) error {
		return executor.Persist(ctx, report, func(ctx context.Context) error { return c.runOnce(ctx, report) })
	})
	if errors.Is(err, executor.ErrNoProcess) {
		return errors.New("outcome unknown: the operator stopped while the command ran, and does not run it again; " +
			"check the install, then ask again")
	}
	return err
}

// runOnce fails with a transient error only if the command did not start.
func (c command) runOnce(ctx context.Context, report func(string)) error {
	path, err := c.path()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path)
	cmd.Dir = filepath.Dir(path)
	cmd.Env = []string{
		"FLEETLANE_ACTION=" + c.Work.ActionId,
		"FLEETLANE_KIND=" + c.Work.Kind,
		"FLEETLANE_DEPLOYMENT=" + c.Record.ID,
		"FLEETLANE_IMAGE=" + c.Image.Repository,
		"FLEETLANE_IMAGES=" + strings.Join(image.Strings(c.Images()), " "),
		"FLEETLANE_TAG=" + c.Image.Tag,
		"FLEETLANE_DIGEST=" + c.Image.Digest,
		"TRACEPARENT=" + telemetry.Suspend(ctx),
	}
	if kind.TraitsOf(c.Work).Removes {
		cmd.Env = append(cmd.Env, fmt.Sprint("FLEETLANE_DELETE_DATA=", c.Work.DeleteData))
	}
	if to := c.Product.To; to.Known() {
		encoded, _ := protojson.Marshal(to.Filled().Proto()) // Its text has been checked.
		cmd.Env = append(cmd.Env, "FLEETLANE_PRODUCT_VERSION="+string(encoded))
	}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	// In a group of its own, stopping the command stops its children too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A server that the command leaves running may hold its output open.
	cmd.WaitDelay = time.Second
	lines := &output{report: report}
	cmd.Stdout = lines
	cmd.Stderr = lines

	err = cmd.Run()
	lines.close()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case cmd.Process == nil && (errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOMEM)):
		return retry.Transient(fmt.Errorf("there is no room for another process: %w", err))
	}
	return fmt.Errorf("the command failed: %w; its output is in the action's log", err)
}
