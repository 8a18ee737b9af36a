package selector

import (
	"testing"
)

func TestASearchIsASelector(t *testing.T) {
	for typed, want := range map[string]string{
		"":                      "",
		" * ":                   "",
		"1.4.1":                 "@version=1.4.1",
		"V1.*":                  "@version=V1.*",
		"nightly":               "@version=nightly",
		"shop-01":               "@id=*shop-01*",
		"region!=eu":            "region!=eu",
		"shop region in (a, b)": "region in (a, b),@id=*shop*",
		"@flag":                 "@flag",
	} {
		if got := FromSearch(typed, func(word string) bool { return word == "nightly" }); got != want {
			t.Errorf("%q gives %q, want %q", typed, got, want)
		}
	}
}

func TestAnyReportedVersionCanBeSelected(t *testing.T) {
	for _, tag := range []string{"1.0.0", `<img src=x onerror="a(1)"> & *b*`, "a, b", "'1';x=y"} {
		s, err := Parse(ForVersion(tag))
		if err != nil || !s.Matches(Install{Sight: func() Sight { return Sight{Version: tag} }}) {
			t.Errorf("%q is not selected by %q: %v", tag, ForVersion(tag), err)
		}
	}
}
