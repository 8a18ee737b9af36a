package history

import "testing"

func TestOnlyARevisionThatHelmFinishedHasSucceeded(t *testing.T) {
	for _, c := range []struct {
		status, description string
		want                bool
	}{
		{Deployed, "Upgrade complete", true},
		{Deployed, "Rollback to 3", true},
		{Superseded, "Upgrade complete", true},
		{Superseded, "Rollback to 3", false},
		{Superseded, `Upgrade "portal" failed: post-upgrade hooks failed`, false},
		{Superseded, `Rollback "portal" failed: no room`, false},
		{Superseded, "Preparing upgrade", false},
		{Superseded, "Helm was stopped half way", false},
		{Failed, "Rollback to 3", false},
		{"pending-rollback", "Rollback to 3", false},
		{"uninstalled", "Upgrade complete", false},
	} {
		r := &Revision{}
		r.Info.Status = c.status
		r.Info.Description = c.description
		if got := r.Succeeded(); got != c.want {
			t.Errorf("%s, %q: it has succeeded: %t", c.status, c.description, got)
		}
	}
}
