package e2e

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

func TestTheDemosPrintedCommandsWork(t *testing.T) {
	once(t)
	t.Parallel()
	dir := t.TempDir()
	demo := peer.RunDemo(t, fleetlane(t), dir)

	var output string
	for _, command := range regexp.MustCompile(`(?m)^  \S+ --dir .*$`).FindAllString(demo.Output(), -1) {
		output += peer.Succeed(t, nil, strings.Fields(command)...)
	}
	Contains(
		t,
		output,
		"> Faster invoices",
		"finished: 1 Queued, 6 Done; 3 reached a required stop",
		"1 left to their customers: birch",
		"stopping process",
		"serves version 1.1.0",
		"DeleteSpace of Trial is done",
		"AwaitingApproval",
	)

	if code := demo.Stop(syscall.SIGINT); code != 0 || len(Must(os.ReadDir(dir))(t)) > 0 {
		t.Errorf("the demo exited with %d, leaving %v", code, Must(os.ReadDir(dir))(t))
	}
}
