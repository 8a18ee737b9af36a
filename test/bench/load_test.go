package bench

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

// load is a script for wrk that cycles through one signed announcement for each record.
type load struct {
	b      *testing.B
	script string
	// sent is where the next run goes on.
	sent *int
}

const script = `
local all, n = {}, 0
function init(args)
  n = tonumber(args[1])
  for line in io.lines(args[2]) do all[#all+1] = line end
end
function request()
  n = n % #all + 1
  local signature, body = all[n]:match("(%S+) (.*)")
  return wrk.format("POST", nil, {["Content-Type"] = "application/json", ["X-Hub-Signature-256"] = signature}, body)
end
`

func newLoad(b *testing.B, key string, records int) load {
	peer.Require(b, "wrk")
	var lines []byte
	for i := range records {
		body := announcement(i, portal)
		lines = fmt.Appendf(lines, "%s %s\n", wire.Sign(key, body), body)
	}
	l := load{b, filepath.Join(b.TempDir(), "load.lua"), new(int)}
	Check(b, os.WriteFile(l.script, []byte(script), 0o600))
	Check(b, os.WriteFile(l.script+".txt", lines, 0o600))
	return l
}

var answered = regexp.MustCompile(`(\d+) requests in .*\n(?s:.*)Requests/sec: +([\d.]+)`)

// rate returns the answers a second over 64 connections. The time that catchUp takes afterwards counts too.
func (l load) rate(url string, seconds int, catchUp func()) float64 {
	output := peer.Succeed(
		l.b,
		nil,
		"wrk",
		"-t1",
		"-c64",
		"--timeout",
		"30s",
		fmt.Sprint("-d", seconds),
		"-s",
		l.script,
		url,
		"--",
		strconv.Itoa(*l.sent),
		l.script+".txt",
	)
	if strings.Contains(output, "Non-2xx") {
		l.b.Fatal(output)
	}
	found := answered.FindStringSubmatch(output)
	count := Must(strconv.ParseFloat(found[1], 64))(l.b)
	rate := Must(strconv.ParseFloat(found[2], 64))(l.b)
	*l.sent += int(count)
	return count / (count/rate + milliseconds(catchUp)/1000)
}

// routed waits until the router has decided the latest delivery, and planned all that it opened.
func routed(p *Plane) func() {
	return func() {
		for {
			latest := &pb.ListDeliveriesResponse{}
			Check(p.T, p.Admin.Get(p.T.Context(), "/v1/deliveries", url.Values{"pageSize": {"1"}}, latest))
			o := latest.Deliveries[0].Outcomes
			if len(o) > 0 && o[0].Disposition != pb.Disposition_DISPOSITION_PENDING &&
				metric(p.T, "fleetlane_actions_open", "planning") == 0 {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// openRolls announces a tag once for each record, and returns how many Rolls were opened and planned in a second.
func openRolls(b *testing.B, p *Plane, repository string, records int) float64 {
	key := fleetKey(p)
	bodies := make([][]byte, records) // They are made beforehand, as the yardstick's are.
	for i := range bodies {
		bodies[i] = announcement(i, repository)
	}
	awaiting := func() float64 { return metric(p.T, "fleetlane_actions_open", "awaiting") }
	took := milliseconds(func() {
		inParallel(records, func(i int) {
			postSigned(b, p.Admin.Server+wire.HookPath+wire.TargetBuilds, key, bodies[i])
		})
		for end := time.Now().Add(2 * time.Minute); awaiting() < float64(records); time.Sleep(25 * time.Millisecond) {
			if time.Now().After(end) {
				b.Fatalf("only %v of %d Rolls wait for approval", awaiting(), records)
			}
		}
	})
	return float64(records) / took * 1000
}

// inParallel calls do with each number below n, 64 at a time.
func inParallel(n int, do func(int)) {
	const width = 64
	var senders sync.WaitGroup
	for first := range width {
		senders.Go(func() {
			for i := first; i < n; i += width {
				do(i)
			}
		})
	}
	senders.Wait()
}

// repeats returns a measurement of how many announcements a plane takes in a second, once their Rolls are open.
func repeats(b *testing.B, p *Plane, records int) func() float64 {
	l := newLoad(b, fleetKey(p), records)
	return func() float64 { return l.rate(p.Admin.Server+wire.HookPath+wire.TargetBuilds, 10, routed(p)) }
}

func fleetKey(p *Plane) string { return string(Must(p.Dir.Keys().Get(keyring.Fleet))(p.T)) }
