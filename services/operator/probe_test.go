package operator

import (
	"fmt"
	"testing"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/web"
)

func TestWhatAnAnswerOfPrometheusMeans(t *testing.T) {
	const data = `"data": {"resultType": "vector", "result": [{"value": [1, "0.5"]}]}`
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{` + data + `}`, "[0.5]"},
		{200, `{"warnings": ["PromQL info: metric might not be a counter"], ` + data + `}`, "[0.5]"},
		{200, `{"warnings": ["no StoreAPIs matched for this query"], ` + data + `}`, "unseen"},
		{200, `{"isPartial": true, ` + data + `}`, "unseen"},
		{503, ``, "unseen"},
		{429, ``, "unseen"},
		{401, ``, "unanswered"},
		{400, `{"error": "parse error"}`, "unanswered"},
		{200, `{"data": {"result": []}}`, "unanswered"},
	} {
		samples, err := samplesOf(web.Response{Status: c.status, Body: []byte(c.body)})
		got := fmt.Sprint(samples)
		switch {
		case retry.IsTransient(err):
			got = "unseen"
		case err != nil:
			got = "unanswered"
		}
		if got != c.want {
			t.Errorf("%d %s: %s (%v), want %s", c.status, c.body, got, err, c.want)
		}
	}
}
