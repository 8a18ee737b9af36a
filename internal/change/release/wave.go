package release

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/config/selector"
)

// WaveWords lists what a wave may say after its labels.
const WaveWords = "N%, parallelism:N, soak:DURATION, tolerate:N, gate, gate:CHECK and catch-up"

// ParseWave reads a selector and limits, as in "ring=main region!=eu 25% soak:1d tolerate:1". "*" selects all the rest.
func ParseWave(spec string) (*pb.Wave, error) {
	wave := &pb.Wave{Selector: map[string]string{}}
	terms, words := selector.Split(spec)
	_, err := selector.Of(nil, terms)
	for _, word := range words {
		if !readLimit(wave, strings.ToLower(word)) {
			err = fmt.Errorf("%.100q is not LABEL=VALUE, *, or one of %s", word, WaveWords)
		}
	}
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "in a wave, %v", err)
	}
	for _, term := range terms {
		if name, value, ok := selector.Equality(term); ok {
			wave.Selector[name] = value
		} else {
			wave.Conditions = append(wave.Conditions, term)
		}
	}
	return wave, nil
}
func readLimit(wave *pb.Wave, word string) (known bool) {
	name, value, _ := strings.Cut(word, ":")
	n, notNumber := strconv.ParseInt(value, 10, 32)
	percent, notPercent := strconv.ParseInt(strings.TrimSuffix(word, "%"), 10, 32)
	soak, notDuration := time.ParseDuration(value)
	if days, err := model.ParseDuration(value); err == nil {
		soak, notDuration = time.Duration(days), nil
	}
	switch {
	case word == "*":
	case word == "catch-up":
		wave.CatchUp = true
	case word == "gate":
		wave.Gate = true
	case name == "gate":
		wave.GateChecks = append(wave.GateChecks, value)
	case strings.HasSuffix(word, "%") && notPercent == nil && percent >= 1 && percent <= 100:
		wave.Percent = int32(percent)
	case name == "parallelism" && notNumber == nil:
		wave.Parallelism = int32(n)
	case name == "tolerate" && notNumber == nil:
		wave.ToleratedFailures = int32(n)
	case name == "soak" && notDuration == nil:
		wave.Soak = durationpb.New(soak)
	default:
		return false
	}
	return true
}

// SelectorOf returns what a wave asks of an install. [Check] refuses a wave for which it fails.
func SelectorOf(w *pb.Wave) (selector.Selector, error) { return selector.Of(w.Selector, w.Conditions) }

// Terms spells a wave's selector.
func Terms(w *pb.Wave) string {
	return strings.Trim(label.Format(w.Selector)+","+strings.Join(w.Conditions, ","), ",")
}

// Selection spells which installs a wave takes.
func Selection(w *pb.Wave) string {
	labels := Terms(w)
	if w.Percent > 0 {
		return fmt.Sprintf("%d%% of %s", w.Percent, cmp.Or(labels, "all"))
	}
	return cmp.Or(labels, "all the rest")
}

// Limits spells a wave's selector and limits.
func Limits(w *pb.Wave) string {
	parts := []string{Selection(w), "all at once"}
	if w.Parallelism > 0 {
		parts[1] = fmt.Sprint(w.Parallelism, " at a time")
	}
	if w.ToleratedFailures > 0 {
		parts = append(parts, fmt.Sprint(w.ToleratedFailures, " may fail"))
	}
	if w.Gate {
		parts = append(parts, "after a gate")
	}
	for _, check := range w.GateChecks {
		parts = append(parts, "after the check "+check)
	}
	if w.CatchUp {
		parts = append(parts, "without those that are away")
	}
	if soak := w.Soak.AsDuration(); soak > 0 {
		parts = append(parts, "then soak for "+soak.String())
	}
	return strings.Join(parts, ", ")
}

// Tally spells how many members are in each state: 3 Running, 7 Done. One that failed in a soak is not among the Done.
func Tally(waves ...*pb.Wave) string {
	counts := map[pb.ActionState]int{}
	for _, wave := range waves {
		for _, m := range wave.Members {
			if m.SoakFailure == "" {
				counts[m.State]++
			}
		}
	}
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[state], " ", action.Name(state)))
	}
	if failed := len(FailedInSoak(waves...)); failed > 0 {
		parts = append(parts, fmt.Sprint(failed, " Failed in a soak"))
	}
	return strings.Join(parts, ", ")
}

// ParseSelector is [selector.Parse] with an INVALID_ARGUMENT status.
func ParseSelector(spec string) (selector.Selector, error) {
	s, err := selector.Parse(spec)
	if err != nil {
		return s, status.Error(codes.InvalidArgument, err.Error())
	}
	return s, nil
}

// Narrow has each wave take only installs that a selector takes too.
func Narrow(waves []*pb.Wave, spec string) error {
	if _, err := ParseSelector(spec); err != nil {
		return err
	}
	terms, _ := selector.Split(spec)
	for i, term := range terms {
		if name, value, ok := selector.Equality(term); ok && !strings.ContainsAny(value, "()") {
			terms[i] = name + " in (" + value + ")" // A wave may have a value of its own for that label.
		}
	}
	slices.Sort(terms)
	for _, wave := range waves {
		wave.Conditions = append(wave.Conditions, terms...)
	}
	return nil
}
