package peer

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// sandboxVariable holds the directory of a process that runs in a sandbox.
const sandboxVariable = "FLEETLANE_TEST_SANDBOX"

// rerunInSandbox runs the calling test again, in a process that has its own users, network, mounts and processes.
// All that it starts ends with it.
func rerunInSandbox(t *testing.T, dir string, env ...string) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// The shell is the first process there, and so collects those whose parents have gone.
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `"$@"; exit`, "sh",
		Must(os.Executable())(t), "-test.v", "-test.parallel=8", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	cmd.Env = slices.Concat(os.Environ(), env, []string{sandboxVariable + "=" + dir})
	cmd.SysProcAttr = sandbox()
	cmd.Stdout = t.Output()
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		lacks(t, "a node needs root, and namespaces: %v", err)
	}
	Check(t, cmd.Wait())
}

// fence keeps what runs in a sandbox from changing the machine. Its network has no way out to begin with.
func fence(t testing.TB, dir string) {
	run := func(command ...string) { Succeed(t, nil, command...) }
	run("mount", "--make-rprivate", "/")
	run("mount", "-t", "proc", "proc", "/proc")
	readOnly := []string{"/proc/sys/kernel", "/proc/sys/vm"}
	for _, path := range readOnly {
		run("mount", "--bind", path, path)
	}
	for mount := range strings.Lines(ReadFile(t, "/proc/self/mounts")) {
		if path := strings.Fields(mount)[1]; strings.HasPrefix(path, "/sys/fs/cgroup") {
			readOnly = append(readOnly, path)
		}
	}
	for _, path := range readOnly {
		run("mount", "-o", "remount,bind,ro", path)
	}
	for _, path := range []string{"/run", "/var/lib", "/var/log"} {
		own := filepath.Join(dir, "root", path)
		Check(t, os.MkdirAll(own, 0o750))
		run("mount", "--bind", own, path)
	}
	run("mount", "--make-rshared", "/") // The kubelet's mounts must reach its containers.
}
