package bench

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

func record(i int, tag string) string {
	return fmt.Sprintf("- {id: d%d, pinnedImageTag: %s, labels: {ring: r%d}}\n", i, tag, i%10)
}

// prepareFiles spreads a vendor's records over files. The first file is f0.yaml, and begins with d0.
func prepareFiles(b *testing.B, records, perFile int) (p *Plane, product string) {
	p = Prepare(b, "")
	for first := 0; first < records; first += perFile {
		writeFile(b, p, first, perFile, "1.0.0")
	}
	return p, asVendor(b, p)
}

func writeFile(b *testing.B, p *Plane, first, records int, tag string) {
	var text []byte
	for i := range records {
		text = append(text, record(first+i, tag)...)
	}
	Check(b, os.WriteFile(filepath.Join(p.Dir.Fleet(), fmt.Sprint("f", first, ".yaml")), text, 0o600))
}

// reportAll has each install report its version, so that the router has a row for each.
func reportAll(b *testing.B, p *Plane, records int) {
	key := fleetKey(p)
	inParallel(records, func(i int) {
		report := wire.Inventory{Event: wire.EventInventory, Deployment: fmt.Sprint("d", i), PlatformVersion: "1.0.0"}
		postSigned(b, p.Admin.Server+wire.HookPath+wire.TargetModules, key, report.Encode())
	})
	Eventually(b, "all have been heard", func() bool {
		time.Sleep(time.Second)
		summary := &pb.SummarizeFleetResponse{}
		return p.Admin.Get(b.Context(), "/v1/fleet", nil, summary) == nil && int(summary.Versions["1.0.0"]) == records
	})
}

func postSigned(b *testing.B, url, key string, body []byte) {
	if code, _, _ := Post(b.Context(), url, body, wire.SignatureHeader, wire.Sign(key, body)); code != http.StatusOK {
		b.Errorf("%s answered %d", url, code)
	}
}

func timedGet(b *testing.B, p *Plane, path string) func() float64 {
	return func() float64 {
		return milliseconds(func() { Check(b, p.Admin.Get(b.Context(), path, nil, &pb.AcknowledgeResponse{})) })
	}
}

func BenchmarkEdit(b *testing.B) {
	var costs []float64
	for _, files := range []int{1000, 10_000} {
		p, _ := prepareFiles(b, files, 1)
		stop := p.Up()
		reportAll(b, p, files)
		n := 0
		edit := func() float64 {
			return cpu(b, func() {
				n++
				tag := fmt.Sprintf("1.%d.0", n)
				writeFile(b, p, 0, 1, tag)
				time.Sleep(400 * time.Millisecond) // All services take it in.
				if got := p.Deployment("d0").PinnedImageTag; got != tag {
					b.Fatalf("the pin is %s, and not %s", got, tag)
				}
			})
		}
		profiled(b, fmt.Sprint("edit-", files), func() { costs = append(costs, median(15, edit)[0]) })
		stop()
	}
	atMost(fmt.Sprintf("CPU for an edit, %.1f ms against %.1f ms", costs[1], costs[0]), costs[1]/costs[0], 2)
}

// rollMembers takes a release of staging and one more wave from its request to its end.
func rollMembers(b *testing.B, p *Plane, product, wave string) *pb.Release {
	p.Write("commands/roll", "#!/bin/true\n")
	r := p.Release(product+":1.1.0", "@id=staging", wave)
	p.VoteRelease(p.Admin, r)
	awaitIdle(b, 500*time.Millisecond)
	done := p.AwaitRelease(r.Id, release.Done)
	if done.NotRolled > 0 {
		b.Fatal(done.Message)
	}
	return done
}

func BenchmarkMembers(b *testing.B) {
	cpuForOne := func(members int) (total float64) {
		p, product := prepareFiles(b, members, 100)
		stop := p.Up()
		defer stop()
		profiled(b, fmt.Sprint("members-", members), func() {
			total = cpu(b, func() { rollMembers(b, p, product, "* parallelism:1") })
		})
		return total / float64(members)
	}
	few := cpuForOne(200)
	many := cpuForOne(2000)
	atMost(fmt.Sprintf("CPU for a member, %.2f ms against %.2f ms", many, few), many/few, 1.3)
}

func BenchmarkFinishedCommands(b *testing.B) {
	const members = 3800
	p, _ := startFleet(b, members, "")
	p.Write("commands/roll", "#!/bin/true\n")
	heapAfter := func(tag string) float64 {
		p.VoteRelease(p.Admin, p.Release("registry.test/portal:"+tag, "* parallelism:50"))
		awaitIdle(b, 500*time.Millisecond)
		time.Sleep(5 * time.Second) // The endings are reported.
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // That empties the pools too.
		runtime.ReadMemStats(&memory)
		return float64(memory.HeapAlloc+memory.StackInuse) / (1 << 20)
	}
	first := heapAfter("1.1.0")
	figure("live memory after 3,800 commands, MiB", first)
	atMost("more after another 3,800, MiB", heapAfter("1.2.0")-first, 2)
}

func BenchmarkLargestRelease(b *testing.B) {
	p, product := prepareFiles(b, 20_000, 100)
	p.Up()
	var r *pb.Release
	const others = "@id!=d0 parallelism:50" // Staging is a member too.
	took := milliseconds(func() { r = rollMembers(b, p, product, others) })
	figure("a release of 20,000, 50 at a time, s", took/1000)

	visitor := peer.NewVisitor(b)
	visitor.Post(p.Admin.Server+"/auth/token", url.Values{"token": {p.Admin.Token}})
	var page string
	load := func() { page = visitor.Get(p.Admin.Server + "/releases/" + r.Id) }
	figure("its page in the console, ms", median(5, func() float64 { return milliseconds(load) })[0])
	figure("the size of that page, KiB", float64(len(page))/1024)
	Contains(b, page, r.Message)
}

func BenchmarkRecords(b *testing.B) {
	var costs [][]float64
	for _, records := range []int{10_000, 100_000} {
		p, _ := prepareFiles(b, records, 100)
		process := startProcess(b, p)
		reportAll(b, p, records)
		var slowest float64
		edits := 0
		firstSummary := median(9, func() float64 {
			edits++
			writeFile(b, p, 0, 100, fmt.Sprintf("1.%d.0", edits))
			for range 50 {
				slowest = max(slowest, timedGet(b, p, "/v1/status")())
				time.Sleep(20 * time.Millisecond)
			}
			return timedGet(b, p, "/v1/fleet")()
		})
		figure(fmt.Sprintf("%d records: the slowest status after an edit, ms", records), slowest)
		steady := median(101, timedGet(b, p, "/v1/deployments"), timedGet(b, p, "/v1/fleet"))
		costs = append(costs, append(steady, firstSummary...))
		figure("its own memory, MiB", memory(b, process, "RssAnon"))
		atMost("resident at its peak, with the ledgers' pages, MiB", memory(b, process, "VmHWM"), 600)
		process.Kill()
	}
	for i, name := range []string{"a page", "the summary", "the first after an edit"} {
		atMost(fmt.Sprintf("%s, %.2f ms against %.2f ms", name, costs[1][i], costs[0][i]), costs[1][i]/costs[0][i], 2)
	}
}

func BenchmarkRestart(b *testing.B) {
	const open = 50_000
	p, product := prepareFiles(b, open, 100)
	stop := p.Up()
	openRolls(b, p, product, open)
	stop()
	program(b) // Building it must not count.
	restart := func() (peak float64) {
		var process *peer.Process
		figure("ready again with 50,000 open actions, s", milliseconds(func() { process = startProcess(b, p) })/1000)
		time.Sleep(15 * time.Second)
		figure("its own memory, MiB", memory(b, process, "RssAnon"))
		defer process.Kill()
		return memory(b, process, "VmHWM")
	}
	// With each page that is read, Linux maps the cached pages around it, and counts them as resident.
	fmt.Println("with the ledgers in the page cache:")
	figure("resident at its peak, with the ledgers' pages, MiB", restart())
	for _, file := range Must(filepath.Glob(p.Dir.Path("data", "*.db")))(b) {
		peer.Succeed(b, nil, "dd", "if="+file, "iflag=nocache", "count=0")
	}
	fmt.Println("with the ledgers only on disk:")
	atMost("resident at its peak, with the ledgers' pages, MiB", restart(), 400)
}
