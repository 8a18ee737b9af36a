package registry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/background/retry"
)

func TestAListingIsWholeOrAnError(t *testing.T) {
	const page = `{"tags": ["1.1.0"]}`
	for _, c := range []struct {
		name, secondPage string
		cutOff           bool
		want             string
	}{
		{name: "whole", secondPage: page, want: "[1.0.0 1.1.0] <nil>"},
		{name: "ending with no tags", secondPage: `{"tags": null}`, want: "[1.0.0] <nil>"},
		{name: "cut off", secondPage: page, cutOff: true, want: "[] the registry's answer was cut off"},
		{name: "other JSON", secondPage: `{}`, want: "[] the registry's answer is not a list of tags"},
		{name: "a proxy's page", secondPage: "<html>", want: "[] the registry's answer is not a list of tags"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !r.URL.Query().Has("last") {
					w.Header().Set("Link", `<?last=1.0.0>; rel="next"`)
					_, _ = fmt.Fprint(w, `{"tags": ["1.0.0"]}`)
					return
				}
				if c.cutOff {
					w.Header().Set("Content-Length", "1000")
				}
				_, _ = fmt.Fprint(w, c.secondPage)
			}))
			defer server.Close()
			tags, err := Access{Anonymous: true}.Tags(t.Context(), server.Listener.Addr().String()+"/web")
			got := fmt.Sprint(tags, err)
			if !strings.HasPrefix(got, c.want) || retry.IsTransient(err) != c.cutOff {
				t.Errorf("got %s, which is transient: %t", got, retry.IsTransient(err))
			}
		})
	}
}
