package rollout

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/fleetlane/fleetlane/internal/kube"
)

func TestHowLongNewContainersMustStillRun(t *testing.T) {
	began := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	now := began.Add(time.Minute)
	since := func(ago time.Duration) string {
		return fmt.Sprintf("state: {running: {startedAt: %s}}", now.Add(-ago).Format(time.RFC3339))
	}
	const exited = "state: {terminated: {exitCode: 3}}"
	const backingOff = "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 3}}"
	for name, c := range map[string]struct {
		status                   string
		probed, all, old, hidden bool
		want                     string
	}{
		"it has just started":          {status: since(4 * time.Second), want: "6s"},
		"it has kept running":          {status: since(11 * time.Second), want: "0s"},
		"its node's clock is ahead":    {status: since(-time.Hour), want: "10s"},
		"its probe vouches for it":     {status: since(0), probed: true, want: "0s"},
		"the record asks it of all":    {status: since(0), probed: true, all: true, want: "10s"},
		"it has exited once":           {status: exited, want: "10s"},
		"it runs for the second time":  {status: "restartCount: 1, " + since(time.Second), want: "9s"},
		"it has exited twice":          {status: "restartCount: 1, " + backingOff, want: "ended 2 times, last with exit code 3"},
		"it restarted before the Roll": {status: "restartCount: 7, " + since(time.Hour), old: true, want: "0s"},
		"its pods cannot be read":      {status: since(time.Hour), hidden: true, want: "10s"},
	} {
		created := began
		if c.old {
			created = began.Add(-time.Hour)
		}
		probe := map[bool]string{true: "{tcpSocket: {port: 80}}", false: "null"}[c.probed]
		pods := make([]kube.Pod, 1)
		err := yaml.Unmarshal(fmt.Appendf(nil, `{metadata: {name: web-1, creationTimestamp: %s},
spec: {containers: [{name: web, readinessProbe: %s}]}, status: {containerStatuses: [{name: web, %s}]}}`,
			created.Format(time.RFC3339), probe, c.status), &pods[0])
		if err != nil {
			t.Fatal(err)
		}
		var unread error
		if c.hidden {
			pods, unread = nil, errors.New("forbidden")
		}
		s := &settling{length: 10 * time.Second, all: c.all, began: began, firstSeen: map[containerRun]time.Time{}}
		if err := s.take(pods, unread, true, now); err != nil {
			if !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: %v", name, err)
			}
		} else if s.left.String() != c.want {
			t.Errorf("%s: %s is left, want %s", name, s.left, c.want)
		}
	}
}
