// Package peer runs the real programs that Fleetlane talks to, on loopback, for tests.
package peer

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Require skips the test unless the programs are installed. In CI it fails instead.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			lacks(t, "%s is not installed; `make peers` installs it", program)
		}
	}
}

// lacks ends a test that cannot run on this machine.
func lacks(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

var ports atomic.Int32

// Address returns a free address. Its port is below the ephemeral range, so it
// stays free while the process that listens there is being restarted.
func Address() string {
	listener := listen()
	defer listener.Close()
	return listener.Addr().String()
}

// listen takes the next free port. Unlike the system's choice, that is one that no earlier test has had.
func listen() net.Listener {
	for {
		address := fmt.Sprint("127.0.0.1:", 10000+(os.Getpid()*997+int(ports.Add(1)))%20000)
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
		if err == nil {
			return listener
		}
	}
}

// Listens reports whether something takes connections at an address.
func Listens(address string) bool {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	return err == nil && conn.Close() == nil
}

// Process is a program that can be killed and started again.
type Process struct {
	// Args start with the program. Env is added to this process's environment.
	Args, Env []string
	// User, if set, runs the program.
	User *syscall.Credential

	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Run starts a program until the test ends, and shows its last output if the test fails.
func Run(t testing.TB, env []string, args ...string) *Process {
	p := &Process{Args: args, Env: env}
	p.Start()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			output := p.Output()
			t.Logf("%s said:\n%s", args, output[max(0, len(output)-3000):])
		}
	})
	return p
}

// Start starts the program.
func (p *Process) Start() {
	cmd := exec.CommandContext(context.Background(), p.Args[0], p.Args[1:]...)
	exited := make(chan struct{})
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Stdout = p
	cmd.Stderr = p
	cmd.WaitDelay = 2 * time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.User}
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Stop returns the exit code.
		close(exited)
	}()
}

// Signal sends a signal, unless the program has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends a signal, waits for the program to exit, and returns its exit code.
func (p *Process) Stop(signal syscall.Signal) int {
	p.Signal(signal)
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Kill is kill -9.
func (p *Process) Kill() { p.Stop(syscall.SIGKILL) }

// Crash kills the program and starts it again.
func (p *Process) Crash() {
	p.Kill()
	p.Start()
}

// Exited reports whether the program has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Killed reports whether a signal has ended the program.
func (p *Process) Killed() bool { return p.Exited() && !p.cmd.ProcessState.Exited() }

// Write collects the program's output.
func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output returns all that the program has written, over all its starts.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await waits until ready, and fails the test if the program exits first.
func (p *Process) Await(t testing.TB, ready func() bool) {
	t.Helper()
	Eventually(t, p.Args[0]+" is ready", func() bool {
		if p.Exited() {
			t.Fatalf("%s exited:\n%s", p.Args, p.Output())
		}
		return ready()
	})
}

// Status returns the status of a GET, or 0 if there is no answer.
func Status(url string) int {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return 0
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// Exec runs a program to its end, and returns its output and exit code.
func Exec(t testing.TB, env []string, args ...string) (output string, code int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), env...)
	data, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(data), cmd.ProcessState.ExitCode()
}

// Succeed is like [Exec], and fails the test unless the program succeeds.
func Succeed(t testing.TB, env []string, args ...string) string {
	t.Helper()
	output, code := Exec(t, env, args...)
	if code != 0 {
		t.Fatalf("%s exited with %d:\n%s", args, code, output)
	}
	return output
}

// PID returns the id of the program's latest process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Resident returns the program's resident memory, in bytes.
func (p *Process) Resident(t testing.TB) int {
	kibibytes := Succeed(t, nil, "ps", "-o", "rss=", "-p", strconv.Itoa(p.PID()))
	return 1024 * Must(strconv.Atoi(strings.TrimSpace(kibibytes)))(t)
}

// Children returns the ids of the processes that this one has started.
func (p *Process) Children(t testing.TB) (ids []int) {
	for _, path := range Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.PID())))(t) {
		for id := range strings.FieldsSeq(ReadFile(t, path)) {
			ids = append(ids, Must(strconv.Atoi(id))(t))
		}
	}
	return ids
}
