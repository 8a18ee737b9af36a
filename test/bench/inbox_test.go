package bench

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

func BenchmarkAnnouncements(b *testing.B) {
	const records = 10_000
	p, stop := startFleet(b, records, "")
	webhook := startWebhook(b, fleetKey(p))
	l := newLoad(b, fleetKey(p), records)
	yardstick := func() float64 { return l.rate(webhook, 5, func() {}) }
	compare := func(what string, measure func() float64, target float64) {
		rates := median(3, measure, yardstick)
		figure(what+" a second", rates[0])
		figure("adnanh/webhook, requests a second", rates[1])
		atLeast("times adnanh/webhook", rates[0]/rates[1], target)
	}
	compare("Rolls opened and planned", func() (opened float64) {
		stop()
		p, stop = startFleet(b, records, "")
		awaitRest(b)
		profiled(b, "opening", func() { opened = openRolls(b, p, portal, records) })
		return opened
	}, 1.2)
	profiled(b, "repeats", func() { compare("repeated announcements", repeats(b, p, records), 4) })
}

func BenchmarkPostgreSQL(b *testing.B) {
	p, _ := startFleet(b, 10_000, peer.Database(b))
	figure("Rolls opened and planned a second", openRolls(b, p, portal, 10_000))
	figure("repeated announcements a second", median(3, repeats(b, p, 10_000))[0])
}

func BenchmarkLatency(b *testing.B) {
	const samples = 201
	p, _ := startFleet(b, samples, "")
	key, n := fleetKey(p), 0
	bare := startBare(b, key)
	ours := p.Admin.Server + wire.HookPath + wire.TargetBuilds
	post := func(url string) {
		body := announcement(n, portal)
		code, _, _ := Post(b.Context(), url, body, wire.SignatureHeader, wire.Sign(key, body))
		if code != http.StatusOK {
			b.Fatal(url, code)
		}
	}
	idle := func(do func()) func() float64 {
		return func() float64 {
			time.Sleep(20 * time.Millisecond)
			return milliseconds(do)
		}
	}
	// The router logs a state once that is on disk, so listening for the line costs it nothing.
	waiting := make(chan struct{}, 1)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(signal{"Roll is AwaitingApproval", waiting}, nil)))
	times := median(samples, idle(func() { post(bare) }), idle(func() {
		post(ours)
		<-waiting
		n++
	}))
	figure("one lone durable POST to the bare server, ms", times[0])
	figure("announcement to AwaitingApproval, ms", times[1])
	atMost("times one POST", times[1]/times[0], 15)
}

type signal struct {
	text string
	seen chan struct{}
}

func (s signal) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(s.text)) {
		s.seen <- struct{}{}
	}
	return len(line), nil
}

func BenchmarkHistory(b *testing.B) {
	var costs [][]float64
	for _, records := range []int{1000, 10_000} {
		p, stop := startFleet(b, records, "")
		before := metric(b, "fleetlane_deliveries_total", "")
		openRolls(b, p, portal, records)
		rate := repeats(b, p, records)
		for metric(b, "fleetlane_deliveries_total", "")-before < float64(100*records) {
			rate()
		}
		pages := median(201, timedGet(b, p, "/v1/deliveries"), timedGet(b, p, "/v1/actions"))
		costs = append(costs, append(pages, 1000/rate()))
		stop()
	}
	for i, name := range []string{"a page of deliveries", "a page of actions", "a delivery"} {
		atMost(fmt.Sprintf("%s, %.3f ms against %.3f ms", name, costs[1][i], costs[0][i]), costs[1][i]/costs[0][i], 1.5)
	}
}
