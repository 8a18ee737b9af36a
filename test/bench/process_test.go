package bench

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"strconv"
	"syscall"
	"testing"
	"time"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

var (
	program  = peer.Build("cmd/fleetlane", "-trimpath")
	profiles = flag.String("profiles", "", "a directory for CPU profiles of the control plane")
)

// startProcess runs a plane as a process of its own, so that its memory can be read.
func startProcess(b *testing.B, p *Plane) *peer.Process {
	address := peer.Address()
	p.Admin.Server = "http://" + address
	process := peer.Run(b, nil, program(b), "up", "--dir", string(p.Dir), "--listen", address)
	awaitReady(b, p, process)
	return process
}

func awaitReady(b *testing.B, p *Plane, process *peer.Process) {
	process.Await(b, func() bool { return peer.Status(p.Admin.Server+"/readyz") == http.StatusOK })
}

// memory returns a figure of a process's status in MiB, such as VmHWM for the most that was ever resident.
func memory(b *testing.B, process *peer.Process, name string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	if err != nil {
		b.Skip("memory is read from Linux's /proc")
	}
	kibibytes := regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(status)[1]
	return Must(strconv.ParseFloat(string(kibibytes), 64))(b) / 1024
}

// cpu returns the milliseconds of CPU that this process spends meanwhile, without its children.
func cpu(b *testing.B, do func()) float64 {
	used := func() int64 {
		var usage syscall.Rusage
		Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := used()
	do()
	return float64(used()-before) / 1e6
}

// profiled writes a profile of this process meanwhile, if -profiles asks for that.
func profiled(b *testing.B, name string, do func()) {
	if *profiles != "" {
		file := Must(os.Create(filepath.Join(*profiles, name+".prof")))(b)
		defer file.Close()
		Check(b, pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	do()
}

// awaitIdle waits for the actions of the plane in this process to end, at almost no cost.
func awaitIdle(b *testing.B, interval time.Duration) {
	for metric(b, "fleetlane_actions_open", "") > 0 {
		time.Sleep(interval)
	}
}

// awaitRest waits until the plane in this process has done what follows its start, such as journalling its records.
func awaitRest(b *testing.B) {
	const tenthOfACore = 20 // milliseconds in 200
	Eventually(b, "the plane is at rest", func() bool {
		return cpu(b, func() { time.Sleep(200 * time.Millisecond) }) < tenthOfACore
	})
}
