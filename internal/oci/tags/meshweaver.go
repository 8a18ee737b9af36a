package tags

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// This file is the MeshWeaver scheme, which stays exactly as MeshWeaver's own vectors say.

// version is a tag taken apart. Unlike strict SemVer it has one to four
// numbers, because installed versions and pins do.
type version struct {
	core  [4]uint64
	parts int
	// labels are the pre-release identifiers.
	labels []string
}

var versionText = regexp.MustCompile(`^(\d+(?:\.\d+){0,3})(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]*)?$`)

func parseVersion(text string) (v version, ok bool) {
	text = strings.TrimSpace(text)
	match := versionText.FindStringSubmatch(text)
	if match == nil {
		return v, false
	}
	for digits := range strings.SplitSeq(match[1], ".") {
		n, err := strconv.ParseUint(digits, 10, 64)
		if err != nil {
			return v, false
		}
		v.core[v.parts] = n
		v.parts++
	}
	if match[2] != "" {
		v.labels = strings.Split(match[2], ".")
	}
	return v, true
}

func (v version) precedence(w version) int {
	prerelease := func(v version) *semver.Version { return semver.New(0, 0, 0, strings.Join(v.labels, "."), "") }
	return cmp.Or(slices.Compare(v.core[:], w.core[:]), prerelease(v).Compare(prerelease(w)))
}

func (v version) same(w version) bool {
	return v.core == w.core && slices.EqualFunc(v.labels, w.labels, strings.EqualFold)
}

func (v version) edge() bool {
	return slices.ContainsFunc(v.labels, func(label string) bool { return strings.EqualFold(label, "edge") })
}

// run returns the number of the CI run that built a MeshWeaver version.
func (v version) run() (uint64, bool) {
	if len(v.labels) == 1 && strings.EqualFold(v.labels[0], "dev") {
		return 0, true
	}
	for i := 1; i < len(v.labels); i++ {
		if marker := strings.ToLower(v.labels[i-1]); marker == "ci" || marker == "edge" {
			if n, err := strconv.ParseUint(v.labels[i], 10, 63); err == nil {
				return n, true
			}
		}
	}
	// From 3.1 on, the patch number is the run.
	plain := len(v.labels) == 0 || len(v.labels) == 1 && v.edge()
	return v.core[2], plain && v.parts == 3 && v.core[2] > 0 && slices.Compare(v.core[:2], []uint64{3, 1}) >= 0
}

// compareVersions is not transitive, so never sort by it.
func compareVersions(a, b string) (order int, known bool) {
	v, okV := parseVersion(a)
	w, okW := parseVersion(b)
	if !okV || !okW {
		return 0, false
	}
	runV, okV := v.run()
	runW, okW := w.run()
	if okV && okW {
		return cmp.Compare(runV, runW), true
	}
	return v.precedence(w), true
}

// rank is the total order that tags are sorted by: those with a run last, then by run, then by SemVer.
func (v version) rank(w version) int {
	key := func(v version) uint64 {
		if run, ok := v.run(); ok {
			return run + 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(key(v), key(w)), v.precedence(w))
}

// versionPart ends an alias, or one platform's part of a release.
var versionPart = regexp.MustCompile(`(?i)-(latest|(linux|win|osx)-(x64|x86|arm|arm64))$`)

func releasedVersion(tag string) (version, bool) {
	if _, err := semver.StrictNewVersion(tag); err != nil || versionPart.MatchString(tag) {
		return version{}, false
	}
	return parseVersion(tag)
}

// objectToVersion says why the policy does not admit a tag, or "".
func (p Policy) objectToVersion(tag string) string {
	v, ok := releasedVersion(tag)
	_, built := v.run()
	switch {
	case !ok:
		return "it is not a release"
	case p.RequireCIGreen && v.edge():
		return edgeObjection
	case p.Effective() == Stable && (len(v.labels) > 0 || built):
		return "it is a pre-release or a CI build, which needs the policy Continuous and a pattern"
	}
	return ""
}

func (p Policy) selectVersions(listed []string, installed string) Selection {
	current, known := parseVersion(installed)
	selection := Selection{Installed: Indeterminate}
	releases := make(map[string]version)
	for _, tag := range listed {
		v, ok := releasedVersion(tag)
		if !ok {
			continue
		}
		releases[tag] = v
		if p.Admits(tag, installed) {
			selection.Eligible = append(selection.Eligible, tag)
		}
		switch {
		case known && v.same(current):
			selection.Installed = Resolved
		case known && selection.Installed != Resolved:
			selection.Installed = Withdrawn
		}
	}
	slices.SortStableFunc(selection.Eligible, func(a, b string) int { return releases[b].rank(releases[a]) })

	// An install that follows CI builds does not leave them for a tag that only looks newer.
	_, followsBuilds := current.run()
	followsBuilds = followsBuilds && p.Effective() == Continuous
	for _, tag := range selection.Eligible {
		if _, built := releases[tag].run(); MeshWeaver.Newer(tag, installed) && (built || !followsBuilds) {
			selection.Candidates = append(selection.Candidates, tag)
		}
	}
	return selection
}
