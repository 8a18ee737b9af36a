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
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/label"
)

// WaveWords lists what a wave may say after its labels.
const WaveWords = "N%, parallelism:N, soak:DURATION, tolerate:N, gate and catch-up"

// ParseWave reads labels and limits, as in "ring=main region!=eu 25% soak:1d tolerate:1". "*" selects all the rest.
func ParseWave(spec string) (wave *pb.Wave, err error) {
	wave = &pb.Wave{Conditions: label.Conditions.FindAllString(spec, -1)}
	var labels []string
	for word := range strings.FieldsSeq(label.Conditions.ReplaceAllString(spec, "")) {
		name, _, _ := strings.Cut(word, ":")
		if strings.Contains(name, "=") || strings.Trim(word, ",") == "" {
			labels = append(labels, word)
		} else if !readLimit(wave, strings.ToLower(word)) {
			err = fmt.Errorf("%q is not LABEL=VALUE, *, or one of %s", word, WaveWords)
		}
	}
	if err == nil {
		wave.Selector, err = label.Parse(strings.Join(labels, ","))
	}
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "in a wave, %v", err)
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

// Selects reports whether an install has the labels that a wave asks for. [Check] finds a condition that cannot be read.
func Selects(w *pb.Wave, labels map[string]string) bool {
	fails := func(text string) bool {
		condition, err := label.ParseCondition(text)
		return err != nil || !condition.Holds(labels)
	}
	return label.Match(w.Selector, labels) && !slices.ContainsFunc(w.Conditions, fails)
}

// Selection spells which installs a wave takes.
func Selection(w *pb.Wave) string {
	labels := strings.Trim(label.Format(w.Selector)+","+strings.Join(w.Conditions, ","), ",")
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

// ParseSelector reads labels and conditions alone, as in "ring=main,region!=eu", into a wave without limits.
func ParseSelector(spec string) (*pb.Wave, error) {
	wave, err := ParseWave(spec)
	if err != nil || !proto.Equal(wave, &pb.Wave{Selector: wave.Selector, Conditions: wave.Conditions}) {
		return nil, status.Errorf(
			codes.InvalidArgument,
			"%.100q is no selector; write the labels as in `ring=main,region!=eu`",
			spec,
		)
	}
	return wave, nil
}

// Narrow has each wave take only installs that a selector takes too.
func Narrow(waves []*pb.Wave, selector string) error {
	by, err := ParseSelector(selector)
	if err != nil {
		return err
	}
	conditions := slices.Clone(by.Conditions)
	for name, value := range by.Selector {
		conditions = append(conditions, name+" in ("+value+")")
	}
	slices.Sort(conditions)
	for _, wave := range waves {
		wave.Conditions = append(wave.Conditions, conditions...)
	}
	return nil
}
