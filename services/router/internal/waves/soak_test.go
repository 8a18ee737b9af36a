package waves

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

func TestWhomASoakWaitsFor(t *testing.T) {
	kinds := map[string]Witness{
		"through":      {Own: true, Through: true},
		"unseen":       {Own: true},
		"away":         {Own: true, Excusable: true},
		"earlier":      {Through: true},
		"earlier-away": {Excusable: true},
	}
	for members, want := range map[string]string{
		"through through":      "",
		"through unseen":       "unseen",
		"through away":         "",
		"away":                 "away",
		"earlier away":         "away",
		"earlier-away through": "",
	} {
		var witnesses []Witness
		for word := range strings.FieldsSeq(members) {
			w := kinds[word]
			w.Install = word
			witnesses = append(witnesses, w)
		}
		if got := Awaited(witnesses); got != want {
			t.Errorf("with %s it waits for %q", members, got)
		}
	}
}

func TestASoakThatHasLostAllItsMembersProvesNothing(t *testing.T) {
	for accepted, want := range map[int32]Kind{NotResumed: Halt, 0: Halt, 1: NextWave} {
		wave := &pb.Wave{
			ToleratedFailures: 5,
			Soak:              durationpb.New(time.Minute),
			EndTime:           timestamppb.New(noon.Add(-time.Hour)),
			Members:           []*pb.Member{{ActionId: "0", SoakFailure: "it has left"}},
		}
		move := Next(Situation{
			Release:      &pb.Release{Wave: 1, Waves: []*pb.Wave{wave, {}}},
			Members:      actions("done"),
			SoakFailures: []string{"it has left"},
			Accepted:     accepted,
			Soaked:       true,
			Now:          noon,
		})
		if move.Kind != want {
			t.Errorf("resumed past %d: the move is %+v", accepted, move)
		}
	}
}
