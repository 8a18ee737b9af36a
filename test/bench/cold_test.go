package bench

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/fleetlane/fleetlane/test/peer"
)

func BenchmarkColdDemo(b *testing.B) {
	released := b.TempDir()
	peer.UnpackReleased(b, released)
	before := secondsToColdDemo(b, released)
	now := secondsToColdDemo(b, "../..")
	figure("from an empty build cache to the last release's demo, s", before)
	figure("to the present demo, s", now)
	atMost("times the last release's", now/before, 1.15)
}

// secondsToColdDemo does what `go run` does in two steps, because that passes no signal on to the demo.
func secondsToColdDemo(b *testing.B, source string) float64 {
	env := []string{"GOCACHE=" + b.TempDir(), "GOFLAGS=-buildvcs=false", "GOWORK=off"}
	// Listing the packages downloads their modules, which is not timed.
	peer.Succeed(b, env, "go", "-C", source, "list", "-deps", "./cmd/fleetlane")
	program := filepath.Join(b.TempDir(), "fleetlane")
	var demo *peer.Process
	took := milliseconds(func() {
		peer.Succeed(b, env, "go", "-C", source, "build", "-ldflags=-s -w", "-o", program, "./cmd/fleetlane")
		demo = peer.RunDemo(b, program, b.TempDir())
	})
	demo.Stop(syscall.SIGINT)
	return took / 1000
}
