package waves

import (
	"fmt"
	"slices"

	"github.com/fleetlane/fleetlane/internal/text"
)

// Witness is a rolled member that has not failed in the present soak.
type Witness struct {
	Install string
	// Own is true for a member of the wave that soaks, and false for one of an earlier wave.
	Own bool
	// Through is true if it is well now, and has been seen on the version for the soak's whole length.
	Through bool
	// Watched is false if nothing of it can be observed, so that only time speaks for it.
	Watched bool
	// Excusable is true if catch-up lets the release go on without it: it is away, or was rolled after its wave.
	Excusable bool
}

// Awaited returns an install that a soak must still see, or "" if it has seen enough. Nobody
// is excused before one of the wave's own members has come through.
func Awaited(witnesses []Witness) string {
	vouched := slices.ContainsFunc(witnesses, func(w Witness) bool { return w.Own && w.Through })
	for _, w := range witnesses {
		if !w.Through && (!w.Excusable || w.Own && !vouched) {
			return w.Install
		}
	}
	return ""
}

// SoakSummary says how much evidence a finished soak has.
func SoakSummary(wave int32, witnesses []Witness) string {
	var well int
	var excused []string
	for _, w := range witnesses {
		if !w.Through {
			excused = append(excused, w.Install)
		} else if w.Watched {
			well++
		}
	}
	summary := fmt.Sprintf("the soak of wave %d is over: %d of %[2]d watched were seen to be well", wave, well)
	if well == 0 {
		summary = fmt.Sprintf("the soak of wave %d is over; it had no member that can be watched", wave)
	}
	if len(excused) > 0 {
		summary += "; not seen throughout, for being away: " + text.List(excused, 300)
	}
	return summary
}
