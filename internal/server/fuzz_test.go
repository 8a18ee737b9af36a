package server_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/fleetlane/fleetlane/agent"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/hooks"
	"github.com/fleetlane/fleetlane/internal/config/limits"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/backup"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/text"
)

func FuzzFiles(f *testing.F) {
	f.Add(ReadFile(f, "../../examples/fleet/customers.yaml"))
	f.Add(
		"- &a {id: a, image: r.test/p, maintenance: {timeZone: Europe/Berlin, windows: [{days: [sat], from: '22:00', " +
			"to: '04:00'}]}}\n- {<<: *a, id: b, rollback: auto}",
	)
	f.Add("{labels: {a: b}, from: 2027-12-20T00:00:00+01:00, until: 2028-01-03 08:00:00Z, reason: r}")
	const more = "groups: [{name: g, role: approver, labels: {a: b}}]\noidc: {issuer: 'https://id.test', clientId: c}"
	f.Add(string(access.First("admin", "token")) + more)
	f.Add("targets: [{name: A/B, secret: s}]\nforward: [{from: A/B, deployment: d, target: C}]")
	f.Add("targets: [{name: n, webhook: 'https://n.test', secret: s, events: [failed]}]")
	f.Add(`channels: [{name: c, image: r.test/p, every: 5m, waves: ["ring in (a,b) 25% gate", "*"]}]`)
	f.Add("{repositories: [r.test/*], sources: ['https://git.test/a'], templatedValues: true}")
	f.Add(
		`{id: a, image: r.test/p, executor: {helm: {namespace: n, release: r, chart: c, set: {a.b: "{tag}"}, values: {c: [1]}}}}`,
	)
	f.Add(
		`layers: [{select: "ring=a,@id!=b*", approval: {quorum: 2}, consent: {notice: 7d}, promotion: {after: ring=b, for: 1h}}]`,
	)
	f.Add("{repository: 'https://git.test/a.git', branch: main, directory: fleet}")
	f.Add(string(access.First("admin", "token")) + "customers: [{name: c, labels: {a: b}, timeZone: Europe/Berlin}]\n" +
		"machines: [{name: m, role: viewer, issuer: 'https://id.test', audience: a, claims: {sub: x*}, checks: [e2e]}]")
	f.Setenv("PATH", "") // Asking Git for the revision would take most of the time.
	records := filepath.Join(f.TempDir(), "a.yaml")
	freezes := filepath.Join(f.TempDir(), "freezes.yaml")
	layered := filepath.Join(f.TempDir(), "a.yaml")
	Check(f, os.WriteFile(layered, []byte("{id: a, image: r.test/p, labels: {ring: a}}"), 0o600))
	placed := regexp.MustCompile(`^\S+\.yaml:\d+: `)
	f.Fuzz(func(t *testing.T, content string) {
		Check(t, os.WriteFile(records, []byte(content), 0o600))
		Check(t, os.WriteFile(freezes, []byte(content), 0o600))
		for what, err := range map[string]error{
			"records": second(fleet.Load(filepath.Dir(records))), "freezes": second(fleet.Load(filepath.Dir(freezes))),
			"access": second(access.Load(records)), "targets": second(hooks.Load(records)), "notifications": second(notify.Load(records)),
			"channels": second(channels.Load(records)), "limits": second(limits.Load(records)),
			"layers":   second((&fleet.Loader{Layers: records}).Load(filepath.Dir(layered), nil)),
			"pins":     second(fleet.LoadPinTarget(records)),
			"settings": second(agent.LoadSettings(records, "")),
		} {
			if err != nil && !placed.MatchString(err.Error()) {
				t.Errorf("as %s, the error names no file and line: %v", what, err)
			}
		}
	})
}

func second[T any](_ T, err error) error { return err }

// However a backup is damaged, what is read from it without an error is what was written.
func FuzzBackup(f *testing.F) {
	read := func(data []byte) (map[string]string, error) {
		found := map[string]string{}
		return found, backup.Read(bytes.NewReader(data), func(_ string, _ time.Time, rows ledger.Batches) error {
			return rows(func(batch []*pb.LedgerRow) error {
				for _, row := range batch {
					found[row.String()] = ""
				}
				return nil
			})
		})
	}
	p := Prepare(f, "{id: harbour}")
	stop := p.Up()
	var file bytes.Buffer
	Check(f, backup.Write(f.Context(), p.Admin, "router", &file))
	stop()
	want := Must(read(file.Bytes()))(f)
	f.Add(uint16(40), []byte{1}, uint16(0))
	f.Add(uint16(0), []byte{}, uint16(9))
	f.Fuzz(func(t *testing.T, at uint16, over []byte, cut uint16) {
		damaged := bytes.Clone(file.Bytes())
		copy(damaged[int(at)%len(damaged):], over)
		if got, err := read(damaged[:len(damaged)-int(cut)%len(damaged)]); err == nil && !maps.Equal(got, want) {
			t.Errorf("read %d rows, not the %d that were written", len(got), len(want))
		}
	})
}

func FuzzTypedText(f *testing.F) {
	f.Add("ring=canary,team=a=b soak:30m Parallelism:2 tolerate:1 *")
	f.Add("@id in (a,b*) @version!=1.8.* @image=docker.io/library/redis:7.0.*")
	f.Add("\x1b[2J\u202e\xff'")
	f.Fuzz(func(t *testing.T, typed string) {
		if wave, err := release.ParseWave(typed); err == nil {
			if again, err := release.ParseWave(
				release.Terms(wave),
			); err != nil ||
				!maps.Equal(again.Selector, wave.Selector) {
				t.Errorf("%v is read back as %v, %v", wave.Selector, again, err)
			}
		}
		if s, err := selector.Parse(selector.FromSearch(typed, func(string) bool { return false })); err == nil {
			if exact, err := selector.Parse(typed); err == nil && exact.NeedsSight() != s.NeedsSight() {
				t.Errorf("as a search, %q means something else", typed)
			}
		}
		if line := text.Line(typed); strings.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("a terminal would obey %q", line)
		}
		if clipped := text.Clip(typed, 10); len(clipped) > 10 || strings.ToValidUTF8(clipped, "") != clipped {
			t.Errorf("clipped to %q", clipped)
		}
	})
}
