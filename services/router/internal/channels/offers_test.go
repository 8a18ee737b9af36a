package channels

import (
	"slices"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestWhoGoesAheadOfTheVote(t *testing.T) {
	const records = `
- {id: auto, image: r.test/web, approval: {automatic: true}}
- {id: voted, image: r.test/web}
- {id: held, image: r.test/web, hold: a move}
- {id: demo, image: r.test/web, approval: {automatic: true}, promotion: {after: "@id=voted"}}`
	txntest.In(t, records, func(tx txn.Txn) {
		for waves, want := range map[string]string{
			"auto | voted":      "auto",
			"voted auto":        "auto",
			"voted | auto":      "",
			"held | auto":       "auto",
			"demo voted | auto": "",
			"demo | auto":       "auto demo",
		} {
			var divided [][]*fleet.Record
			for wave := range strings.SplitSeq(waves, "|") {
				var members []*fleet.Record
				for id := range strings.FieldsSeq(wave) {
					members = append(members, tx.Records.Get(id))
				}
				divided = append(divided, members)
			}
			var ids []string
			for record := range goingAhead(divided, tx.Records) {
				ids = append(ids, record.ID)
			}
			if slices.Sort(ids); strings.Join(ids, " ") != want {
				t.Errorf("of %s, %s go ahead, want %q", waves, ids, want)
			}
		}
	})
}
