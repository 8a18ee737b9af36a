package fleetlane

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func pagesOfTheManual(t *testing.T) map[string]string {
	names, _ := filepath.Glob("docs/*.md")
	pages := map[string]string{}
	for _, name := range append(names, "README.md") {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		pages[name] = string(content)
	}
	return pages
}

func TestTheManualStaysShort(t *testing.T) {
	const limit = 22_000
	words := 0
	for _, page := range pagesOfTheManual(t) {
		words += len(strings.Fields(page))
	}
	if words >= limit {
		t.Errorf("it has %d words, and must stay under %d", words, limit)
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`)
	heading := regexp.MustCompile(`(?m)^#+ (.*)`)
	asAnchor := strings.NewReplacer(" ", "-", "'", "", ",", "")
	pages := pagesOfTheManual(t)
	for name, page := range pages {
		for _, found := range link.FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(name), cmp.Or(found[1], filepath.Base(name)))
			isAnchor := func(h []string) bool { return "#"+asAnchor.Replace(strings.ToLower(h[1])) == found[2] }
			_, err := os.Stat(target)
			if err != nil ||
				found[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), isAnchor) {
				t.Errorf("%s links to %s%s", name, found[1], found[2])
			}
		}
	}
}
