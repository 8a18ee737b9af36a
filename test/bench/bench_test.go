// Package bench measures Fleetlane beside its yardsticks in one run, and prints
// the ratios. docs/benchmarks.md has the method. Each benchmark is one whole
// experiment, so run them with -benchtime 1x.
package bench

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.NewTextHandler(io.Discard, nil))) // Lines are still formatted.
	defer peer.StopShared()
	m.Run()
}

func atLeast(what string, figure, target float64) {
	verdict(what, figure, "at least", target, figure >= target)
}
func atMost(what string, figure, target float64) {
	verdict(what, figure, "at most", target, figure <= target)
}

func verdict(what string, figure float64, bound string, target float64, met bool) {
	fmt.Printf(
		"  %-58s %8.2f   target: %s %g, %s\n",
		what,
		figure,
		bound,
		target,
		map[bool]string{true: "met", false: "MISSED"}[met],
	)
}

func figure(what string, value float64) { fmt.Printf("  %-58s %8.2f\n", what, value) }

// median runs each measurement in turn, n times over, and returns the median of each.
func median(n int, measurements ...func() float64) (medians []float64) {
	samples := make([][]float64, len(measurements))
	for range n {
		for i, measure := range measurements {
			samples[i] = append(samples[i], measure())
		}
	}
	for _, s := range samples {
		slices.Sort(s)
		medians = append(medians, s[len(s)/2])
	}
	return medians
}

func milliseconds(do func()) float64 {
	began := time.Now()
	do()
	return float64(time.Since(began)) / float64(time.Millisecond)
}

// startFleet runs a control plane with records d0, d1 and so on.
func startFleet(b *testing.B, records int, database string) (p *Plane, stop func()) {
	var text strings.Builder
	for i := range records {
		text.WriteString(record(i, "1.0.0"))
	}
	p = Prepare(b, text.String())
	p.Config.Ledger = database
	return p, p.Up()
}

// portal is the repository of the records that follow no product.
const portal = "registry.test/portal"

// announcement tells of 1.1.0, and is of the size that a portal sends.
func announcement(i int, repository string) []byte {
	a := Available(fmt.Sprint("d", i), "1.1.0")
	a.Instance = "https://" + a.Deployment + ".example.com"
	a.CurrentVersion = "1.0.0"
	a.Policy = "Stable"
	a.Trigger = "SafetyNet"
	a.CurrentImage = repository + ":1.0.0"
	a.NewImage = repository + ":1.1.0"
	return a.Encode()
}

// metric sums a metric's series that have a text in their name or labels.
func metric(b testing.TB, name, text string) (sum float64) {
	for _, family := range Must(prometheus.DefaultGatherer.Gather())(b) {
		for _, m := range family.Metric {
			if family.GetName() == name && strings.Contains(m.String(), text) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}
