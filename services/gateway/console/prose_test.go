package console

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
)

func TestANoteIsLaidOutAndLosesNoWord(t *testing.T) {
	const changed = `subject: "configmap/c" kind: DIFFERENCE_KIND_CHANGED `
	for text, want := range map[string]string{
		`subject: "service/web" kind: DIFFERENCE_KIND_CREATED`:                                       "{Helm creates service/web. []}",
		`kind: DIFFERENCE_KIND_COMMITTED fields {path: "image.tag" from: "1.0.0" to: "1.1.0"}`:       "{The commit changes image.tag [{- 1.0.0} {+ 1.1.0}]}",
		`subject: "secret/db" fields {path: "data.key" hidden: true}`:                                "{Helm changes secret/db [{ data.key (hidden)}]}",
		changed + `fields {path: "data.a" from: "x y" to: "z"} omitted_fields: 2`:                    "{Helm changes configmap/c [{ data.a} {- x y} {+ z} { and 2 more}]}",
		changed + `fields {path: "data.a" from: "x -> y" to: "z"}`:                                   "{Helm changes configmap/c [{ data.a} {- x -> y} {+ z}]}",
		changed + `fields {path: "a" from: "max-age=1; preload" to: "max-age=2; includeSubDomains"}`: "{Helm changes configmap/c [{ a} {- max-age=1; preload} {+ max-age=2; includeSubDomains}]}",
	} {
		d := &pb.Difference{}
		if err := prototext.Unmarshal([]byte(text), d); err != nil {
			t.Fatal(err)
		}
		p := &pb.Plan{}
		plan.AddDifference(p, d)
		if got := fmt.Sprint(layOut(plan.NotesOf(p.Notes, p.Differences)[0])); got != want {
			t.Errorf("%s is laid out as %s", text, got)
		}
	}
}

func TestANoteWithoutDataStaysText(t *testing.T) {
	const text = "Helm changes configmap/c: data.a x; y -> z."
	if got := layOut(plan.NotesOf([]string{text}, nil)[0]); got.Text != text || got.Lines != nil {
		t.Errorf("it is laid out as %v", got)
	}
}

func TestAMessageLinksItsIDsAndNamesControlsInPlaceOfCommands(t *testing.T) {
	for message, want := range map[string]string{
		"run `helm rollback` now":                  "run <helm rollback> now",
		"a lone ` stays":                           "a lone ` stays",
		"`fleetlane release resume abc` opens it":  "“Open the gate” opens it",
		"`fleetlane blocks lift` ends that":        "“Lift the block”(/releases#blocks) ends that",
		"`fleetlane bundle create abcdefghijk2 F`": "<fleetlane bundle create abcdefghijk2 F>",
		"by abcdefghijk2, release abcdefghijkl.":   "by abcdefghijk2(/open/abcdefghijk2), release abcdefghijkl(/open/abcdefghijkl).",
		"the confirmation of pod web-abcdefghijk2": "the confirmation of pod web-abcdefghijk2",
	} {
		var got strings.Builder
		for _, s := range spans(message) {
			switch {
			case s.Code:
				got.WriteString("<" + s.Text + ">")
			case s.Control:
				got.WriteString("“" + s.Text + "”")
			default:
				got.WriteString(s.Text)
			}
			if s.Link != "" {
				got.WriteString("(" + s.Link + ")")
			}
		}
		if got.String() != want {
			t.Errorf("%s is shown as %s", message, &got)
		}
	}
}
