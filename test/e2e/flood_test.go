package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/wire"
)

func TestSignedTrafficIsServedThroughAFlood(t *testing.T) {
	once(t)
	p := startPlane(t, Prepare(t, "{id: harbour}"), "GOGC=") // The services pace their collectors themselves.
	path := wire.HookPath + wire.TargetBuilds
	stall := func(declared int, sent []byte) net.Conn {
		conn := Must(new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(p.Admin.Server, "http://")))(t)
		t.Cleanup(func() { _ = conn.Close() })
		// The gateway may hang up first.
		_, _ = fmt.Fprintf(
			conn,
			"POST %s HTTP/1.1\r\nHost: gateway\r\nContent-Length: %d\r\n\r\n%s",
			path,
			declared,
			sent,
		)
		return conn
	}
	large := bytes.Repeat([]byte("["), wire.MaxBody)

	// The refusal does not wait for a body, since none is sent.
	Contains(t, string(Must(io.ReadAll(io.LimitReader(stall(1<<30, nil), 12)))(t)), "413")

	ctx, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	var refused atomic.Int64
	for i := range 48 {
		flood.Go(func() {
			for body := [][]byte{Available("harbour", "6.6.6").Encode(), large}[i%2]; ctx.Err() == nil; {
				code, _, _ := Post(ctx, p.Admin.Server+path, body, wire.SignatureHeader, wire.Sign("a guess", nil))
				refused.Add(1)
				if code == http.StatusOK {
					t.Error("a forged delivery was taken")
				}
			}
		})
	}
	// Were they all kept, these would hold over 600 MiB.
	peak := map[string]int{}
	for round := range 30 {
		for range 20 {
			stall(wire.MaxBody, large[1:])
		}
		for range 150 {
			stall(16<<10, large[:16<<10-1])
		}
		code, answer := p.Hook(wire.TargetBuilds, keyring.Fleet, Available("harbour", "1.1.0").Encode())
		if code != http.StatusOK {
			t.Errorf("in round %d, a signed delivery got %d %s", round, code, answer)
		}
		for _, name := range []string{service.Gateway, service.Inbox} {
			peak[name] = max(peak[name], p.services[name].Resident(t)>>20)
		}
	}
	stop()
	flood.Wait()

	t.Logf("%d forged requests; resident MiB at the peak: %v", refused.Load(), peak)
	if peak[service.Gateway] > 400 || peak[service.Inbox] > 400 {
		t.Error("the flood took more memory than the chart's limit leaves room for")
	}
	stored := len(p.Deliveries())
	logged := strings.Count(p.services[service.Inbox].Output(), "\n")
	if stored != 30 || logged > 200 {
		t.Errorf("the inbox stored %d deliveries and logged %d lines", stored, logged)
	}
	if a := p.only(action.Awaiting); a.ImageTag != "1.1.0" {
		t.Errorf("opened %v", a)
	}
}
