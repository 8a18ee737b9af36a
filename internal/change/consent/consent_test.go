package consent_test

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/consent"
)

func TestFromWhenACustomersWordLetsAChangeStart(t *testing.T) {
	const asked = `customer: "birch" ask_time {seconds: 100} `
	const never = -1
	for text, want := range map[string]int64{
		asked + `state: 1`:                          never,
		asked + `state: 1 told_time {seconds: 100}`: never,
		asked + `state: 2`:                          0,
		asked + `state: 2 not_before_time {seconds: 500} notice {seconds: 10} told_time {seconds: 100}`:                        500,
		asked + `state: 3 not_before_time {seconds: 500} answer_time {seconds: 110}`:                                           never,
		asked + `state: 1 notice {seconds: 60}`:                                                                                never,
		asked + `state: 1 notice {seconds: 60} told_time {seconds: 130}`:                                                       190,
		asked + `state: 1 notice {seconds: 60} told_time {seconds: 5}`:                                                         160,
		asked + `state: 3 notice {seconds: 60} answer_time {seconds: 110} not_before_time {seconds: 500}`:                      500,
		asked + `state: 3 notice {seconds: 60} told_time {seconds: 100} not_before_time {seconds: 120}`:                        160,
		asked + `state: 1 notice {seconds: 60} told_time {seconds: 100} answer_time {seconds: 300} latest_time {seconds: 900}`: 360,
		asked + `state: 1 notice {seconds: 60} told_time {seconds: 100} answer_time {seconds: 300} latest_time {seconds: 320}`: 320,
		`state: 1 ask_time {seconds: 100} notice {seconds: 60} told_time {seconds: 100}`:                                       never,
	} {
		c := &pb.Consent{}
		if err := prototext.Unmarshal([]byte(text), c); err != nil {
			t.Fatal(err)
		}
		got := int64(never)
		if from, known := consent.Start(c); known {
			got = from.Unix()
		}
		if got != want {
			t.Errorf("%s starts at %d, want %d", text, got, want)
		}
	}
}
