package retry

import (
	"net/http"
	"strconv"
	"time"
)

// longestWait bounds what a peer may ask for.
const longestWait = 6 * time.Hour

// After returns the wait that an answer's Retry-After asks for, in seconds or as a date, and whether it has one.
func After(header http.Header, now time.Time) (wait time.Duration, asked bool) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(value); err == nil {
		wait = date.Sub(now)
	} else {
		return 0, false
	}
	return min(max(wait, time.Second), longestWait), true
}

// UntilReset returns how long it is until a forge renews a quota that is used up.
func UntilReset(header http.Header, now time.Time) (wait time.Duration, usedUp bool) {
	for _, prefix := range []string{"X-Ratelimit-", "Ratelimit-"} { // The second is GitLab's.
		reset, err := strconv.ParseInt(header.Get(prefix+"Reset"), 10, 64)
		if err == nil && header.Get(prefix+"Remaining") == "0" {
			wait = time.Unix(reset, 0).Add(time.Second).Sub(now)
			return min(max(wait, time.Second), longestWait), true
		}
	}
	return 0, false
}
