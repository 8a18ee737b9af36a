package kube

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPodsAreRecalledOnlyForAMomentAndForTheSameWorkload(t *testing.T) {
	at := func(resourceVersion string) *Workload {
		w := &Workload{}
		w.Metadata.ResourceVersion = resourceVersion
		return w
	}
	for name, c := range map[string]struct {
		asked    *Workload
		after    time.Duration
		recalled bool
	}{
		"at once":                        {at("7"), 0, true},
		"after the workload has changed": {at("8"), 0, false},
		"after more than a moment":       {at("7"), moment + time.Millisecond, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var f feed
			f.keepPods(at("7"), make([]Pod, 2))
			time.Sleep(c.after)
			if pods, found := f.justListed(c.asked); found != c.recalled || found && len(pods) != 2 {
				t.Errorf("%s: found is %v, with %d pods", name, found, len(pods))
			}
		})
	}
}
