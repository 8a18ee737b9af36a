package tags

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestWhatIsChosenAmongRealTags(t *testing.T) {
	const nginx = "1.27.3-alpine 1.27.4 1.27.4-alpine 1.27.4-alpine-slim 1.27.4-perl 1.27-alpine"
	const bitnami = "3.4.6-debian-12-r8 3.4.6-debian-12-r9 3.4.6-debian-12-r10 3.4.6-debian-12-r11"
	for _, c := range []struct{ running, pattern, tags, want string }{
		{"16.4", "", "9.6.24 16 16.3 16.4 16.5", "16.5"},
		{"16", "", "9.6.24 16 17 17.1 4521 20260101", "17"},
		{"3.15", "", "3.15 3.20.1", "3.20.1"},
		{"3.15", "", "3.15 3.20.0 3.20", "3.20"},
		{"1.2.3.4", "", "1.2.3.4 1.2.3.10 1.3", "1.2.3.10"},
		{"2025.12.1", "", "2025.12.1 2026.01.5 2026.02.0", "2026.02.0"},
		{"2026.01.5", "", "2025.12.1 2026.01.5 2026.02.0", "2026.02.0"},
		{"22.04", "", "22.04 24.04 24.10 noble", "24.10"},
		{"20260101", "", "20260101 20260215 4402871 1.2.3", "20260215"},
		{"2026-01-31", "", "2026-01-31 2026-02-01", "2026-02-01"},
		{"2.4.15", "", "2.4.15 2.5.0 2021.11.28", "2.5.0"},
		{"999", "", "999 1000", "1000"},
		{"build-99", "", "build-99 build-100 pr-300", "build-100"},
		{"3.4.6-debian-12-r9", "*-debian-12-r*", bitnami + " 3.5.0-rc1-debian-12-r0", "3.4.6-debian-12-r11"},
		{"3.4.6-debian-12-r9", "", bitnami + " 3.4.7-debian-13-r0", "3.4.6-debian-12-r11"},
		{"1.27.3-alpine", "", nginx, "1.27.4-alpine"},
		{"1.27.3-alpine", "*", nginx, "1.27.4-alpine"},
		{"1.27.3-alpine", "*-alpine", nginx + " 1.28.0-rc1-alpine", "1.27.4-alpine"},
		{"1.27.3-alpine", "*-alpine*", nginx + " 1.27.5-alpine-slim", "1.27.4-alpine"},
		{"1.27.3-alpine", "*-rc*-alpine", nginx + " 1.28.0-rc1-alpine", "1.28.0-rc1-alpine"},
		{"1.27.3", "*-alpine", nginx, "1.27.4-alpine"},
		{"1.27.3", "", nginx + " 1.27.3 1.27.5-perl", "1.27.4"},
		{"2.14.0-pg15", "", "2.14.0-pg15 2.14.0-pg16 2.15.0-pg15 2.15.0-pg16", "2.15.0-pg15"},
		{"3.12.1-alpine3.19", "*-alpine*", "3.12.1-alpine3.19 3.12.2-alpine3.20", "3.12.2-alpine3.20"},
		{"v1.30.2+k3s1", "", "v1.30.2-k3s1 v1.30.2-k3s2 v1.30.1-k3s3", "v1.30.2-k3s2"},
		{"17.0.9_9-jdk", "", "17.0.9_9-jdk 17.0.9_10-jdk 17.0.10_7-jre", "17.0.9_10-jdk"},
		{"1.2.3+build.9", "", "1.2.3_build.9 1.2.3_build.10", "1.2.3_build.10"},
		{"1.4.0+b7", "", "1.4.0_b7 1.5.0_b9 1.6.0-b1", "1.5.0_b9"},
		{"1.4.0", "", "1.4.0 1.5.0_b9", ""},
		{"1.2.3-1a2b3c4", "", "1.2.3-1a2b3c4 1.2.3-9f8e7d6 1.2.4-0b1c2d3", "1.2.4-0b1c2d3"},
		{"1.0.0-arm64", "", "1.0.0-arm64 1.1.0 1.1.0-amd64 1.1.0-arm64", "1.1.0-arm64"},
		{"2.4.0-rc.1", "", "2.4.0-rc.1 2.4.0-rc.2 2.4.0", "2.4.0"},
		{"2.4.0-rc9", "2.*", "2.4.0-rc9 2.4.0-rc10", "2.4.0-rc10"},
		{"3.13.0b1", "", "3.13.0b1 3.13.0 3.14.0a1", "3.13.0"},
		{"v1.2.3", "", "v1.2.3 1.2.3", ""},
		{"v1.2.3", "", "v1.2.3 1.2.4 v1.2.4", "v1.2.4"},
		{"1a2b3c4", "", "1a2b3c4 2b3c4d5", ""},
		{"1234567", "", "1234567 7654321", ""},
		{"latest", "", "latest 1.0.0", ""},
	} {
		p := Policy{Scheme: Semver, Channel: Continuous, Pattern: c.pattern}
		listed := strings.Fields(c.tags)
		selection := p.Select(listed, c.running)
		if got := cmp.Or(selection.Candidates...); got != c.want || selection.Recovery {
			t.Errorf("running %s with pattern %q: %+v, want %s", c.running, c.pattern, selection, c.want)
		}
		for _, tag := range listed {
			why := p.Explain(tag, ListedAs(c.running, listed))
			if (why == "") != slices.Contains(selection.Candidates, tag) {
				t.Errorf("running %s, the candidates are %v, and %s is explained as %q", c.running,
					selection.Candidates, tag, why)
			}
		}
	}
}

func TestWhichMovesNeedAPerson(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"3.4.6-debian-12-r10", "3.4.6-debian-12-r9", "goes back"},
		{"16.4", "9.6.24", "goes back"},
		{"1.27.3-alpine", "1.26.0", "goes back"},
		{"1.27.3-alpine", "1.27.3-perl", "cannot be compared"},
		{"2.4.15", "2021.11.28", "cannot be compared"},
		{"1a2b3c4", "9f8e7d6", "cannot be compared"},
		{"", "1.0.0", "no tag"},
		{"v1.2.3", "1.2.3", ""},
		{"edge", "edge", ""},
		{"3.15", "3.20.1", ""},
	} {
		if got := Semver.Doubt(c.from, c.to); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("from %s to %s: %q, want %q", c.from, c.to, got, c.want)
		}
	}
}

// TestNothingUnattendedGoesBackwards spells releases whose true order it knows, in the ways that images do.
func TestNothingUnattendedGoesBackwards(t *testing.T) {
	spellings := []string{
		"%d.%d.%d",
		"v%d.%d.%d",
		"%d.%d.%d-alpine",
		"%d.%02d.%d",
		"202%d.%02d.%d",
		"%d.%d-debian-12-r%d",
		"%d.%d.0_%d-jdk",
		"%d.%d.0-rc%d",
		"release-%d.%d.%d",
		"%d.%d.%d.0",
		"%d.%d.0-%d",
	}
	type release struct {
		numbers  []int
		spelling string
		tag      string
	}
	releases := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) (r release) {
		r.numbers = []int{
			rapid.IntRange(1, 3).Draw(t, ""),
			rapid.IntRange(8, 11).Draw(t, ""),
			rapid.IntRange(8, 11).Draw(t, ""),
		}
		r.spelling = rapid.SampledFrom(spellings).Draw(t, "")
		r.tag = fmt.Sprintf(r.spelling, r.numbers[0], r.numbers[1], r.numbers[2])
		return r
	}), 20, 40)
	moves := 0
	for seed := range 200 {
		all := releases.Example(seed)
		running := all[0]
		var listed []string
		for _, r := range all {
			listed = append(listed, r.tag)
		}
		pattern := []string{"", "*", "*-alpine", "*-r*"}[seed%4]
		candidates := Policy{
			Scheme:  Semver,
			Channel: Continuous,
			Pattern: pattern,
		}.Select(listed, running.tag).Candidates
		for _, r := range all {
			chosen := slices.Contains(candidates, r.tag)
			pinnable := Semver.Doubt(running.tag, r.tag) == ""
			// The last number means different things in different spellings, and the first two do not.
			significant := 2
			if r.spelling == running.spelling {
				significant = 3
			}
			older := slices.Compare(r.numbers[:significant], running.numbers[:significant]) < 0
			if older && (chosen || pinnable) || chosen && (!pinnable || Semver.Doubt(r.tag, running.tag) == "") {
				t.Fatalf("%s can follow %s unattended: chosen %t, pinnable %t", r.tag, running.tag, chosen, pinnable)
			}
			if chosen {
				moves++
			}
		}
	}
	if moves < 100 {
		t.Errorf("only %d tags were chosen, so little was tested", moves)
	}
}
