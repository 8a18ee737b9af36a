package retry

import (
	"net/http"
	"testing"
	"time"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-1": 0, "0": time.Second, "120": 2 * time.Minute, "999999999": longestWait,
		"Tue, 01 Jan 2030 00:05:00 GMT": 5 * time.Minute,
		"Mon, 31 Dec 2029 00:00:00 GMT": time.Second,
	} {
		if got, asked := After(http.Header{"Retry-After": {value}}, now); got != want || asked != (want > 0) {
			t.Errorf("%q asks for %s", value, got)
		}
	}
}

func TestAQuotaThatIsUsedUpIsAwaited(t *testing.T) {
	for _, c := range []struct {
		prefix, remaining, reset string
		want                     time.Duration
	}{
		{"X-RateLimit-", "0", "1090", 91 * time.Second},
		{"RateLimit-", "0", "1010", 11 * time.Second},
		{"X-RateLimit-", "0", "5", time.Second},
		{"X-RateLimit-", "0", "99999999999", longestWait},
		{"X-RateLimit-", "7", "1090", 0},
		{"X-RateLimit-", "0", "soon", 0},
	} {
		header := http.Header{}
		header.Set(c.prefix+"Remaining", c.remaining)
		header.Set(c.prefix+"Reset", c.reset)
		if got, usedUp := UntilReset(header, time.Unix(1000, 0)); got != c.want || usedUp != (c.want > 0) {
			t.Errorf("%v asks for %s", header, got)
		}
	}
}
