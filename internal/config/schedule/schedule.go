// Package schedule says when an install may be changed: in its maintenance windows, and outside freezes.
package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetlane/fleetlane/internal/config/label"
)

// Maintenance is an install's windows. Without any, it is always open.
type Maintenance struct {
	TimeZone Zone     `yaml:"timeZone"`
	Windows  []Window `yaml:"windows"`
}

// Window is open while the clock on the wall is at From or later, and before To.
// So a change to daylight saving makes it an hour shorter or longer, as it does the night.
type Window struct {
	// Days are those on which it opens. Empty is all.
	Days []Day `yaml:"days"`
	// A To that is not after From is on the next day.
	From Clock `yaml:"from"`
	To   Clock `yaml:"to"`
}

// Freeze closes the installs that have its labels.
type Freeze struct {
	Labels map[string]string `yaml:"labels"`
	From   Instant           `yaml:"from"`
	Until  Instant           `yaml:"until"`
	Reason string            `yaml:"reason"`
}

func (m Maintenance) open(t time.Time) bool {
	local := t.In(m.TimeZone.location())
	clock := Clock(local.Hour()*60 + local.Minute())
	return len(m.Windows) == 0 || slices.ContainsFunc(m.Windows, func(w Window) bool {
		opensOn := func(day time.Weekday) bool { return len(w.Days) == 0 || slices.Contains(w.Days, Day(day)) }
		if w.From < w.To {
			return opensOn(local.Weekday()) && w.From <= clock && clock < w.To
		}
		return opensOn(local.Weekday()) && w.From <= clock || opensOn((local.Weekday()+6)%7) && clock < w.To
	})
}

// Next returns the first time from now on at which an install with these labels is open. If that is
// not now, why says so.
func Next(m Maintenance, freezes []Freeze, labels map[string]string, now time.Time) (next time.Time, why string) {
	// Stepping through the minutes needs no rules for an hour that is missing or comes twice.
	for next = now; ; {
		i := slices.IndexFunc(freezes, func(f Freeze) bool {
			return label.Match(f.Labels, labels) && !next.Before(f.From.Time) && next.Before(f.Until.Time)
		})
		switch {
		case i >= 0:
			next = freezes[i].Until.Time
			why = "a freeze: " + freezes[i].Reason
		case !m.open(next):
			next = next.Truncate(time.Minute).Add(time.Minute)
			why = cmp.Or(why, "its maintenance window")
		case why == "":
			return now, ""
		default:
			return next, fmt.Sprintf("waits until %s, because of %s",
				next.In(m.TimeZone.location()).Format("Mon 2006-01-02 15:04 MST"), why)
		}
	}
}
