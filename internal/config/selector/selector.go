// Package selector is the one grammar by which people choose installs:
//
//	ring=canary,@version=1.8.*    @id in (harbour,meadow)    @flag!=down    @image=docker.io/library/redis:7.0.*
//
// All terms must hold. A name is a label, or one of the five that begin with @. Letter case never
// counts, and a star in a value stands for any text.
package selector

import (
	"slices"
)

// Selector is a list of terms. The zero value selects all. It remembers its answers, so it serves one goroutine.
type Selector struct{ terms []term }

// Install is what a selector may ask of one.
type Install struct {
	ID, Operator string
	Labels       map[string]string
	// Sight is called only if a term needs it, and the others hold.
	Sight func() Sight
}

// Sight is what an install was last seen to run, and how it stands.
type Sight struct {
	// Version is empty if it is not known.
	Version string
	// Images are those of all its containers. There are none if they were never seen.
	Images []string
	Flags  Flags
}

// Flags is a set of what can be said against an install.
type Flags uint16

// Each flag is explained in docs/selectors.md.
const (
	Down Flags = 1 << iota
	Blocked
	Drifted
	Mixed
	Silent
	ChangedOutside
	ValuesPending
	Unobserved
	Held
	PinBehind
	NotInstalled
	Retired
	NoVersion
)

// flagNames are in the order of the flags.
var flagNames = []string{
	"down", "blocked", "drift", "mixed", "silent", "changed-outside", "values-pending", "unobserved", "held",
	"pin-behind", "not-installed", "retired", "no-version",
}

// Has reports whether a flag is in the set.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

// Verdict is what a selector says of an install.
type Verdict struct {
	Matches bool
	// Unseen is true if that rests on what the install runs, and this cannot be seen now.
	Unseen bool
}

// Judge returns the verdict on an install. Where nothing is known, no term holds, not even a negative one.
func (s Selector) Judge(in Install) Verdict {
	if !s.MayMatch(in) {
		return Verdict{}
	}
	if !s.NeedsSight() {
		return Verdict{Matches: true}
	}
	return s.JudgeSight(in.Sight())
}

// JudgeSight is like [Selector.Judge], for any install with this sight that the other terms hold for.
func (s Selector) JudgeSight(sight Sight) Verdict {
	if !s.NeedsSight() {
		return Verdict{Matches: true}
	}
	verdict := Verdict{Matches: true, Unseen: sight.Flags.Has(Unobserved)}
	for _, t := range s.terms {
		if t.needsSight() {
			holds, known := t.holdsIn(sight)
			verdict.Matches = verdict.Matches && holds && known
			verdict.Unseen = verdict.Unseen || !known && !sight.Flags.Has(NotInstalled|Retired)
		}
	}
	return verdict
}

// Matches reports whether the selector takes an install.
func (s Selector) Matches(in Install) bool { return s.Judge(in).Matches }

// NeedsSight reports whether a term asks what installs run.
func (s Selector) NeedsSight() bool { return slices.ContainsFunc(s.terms, term.needsSight) }

// NeedsRecord reports whether a term asks for an id, an operator or a label.
func (s Selector) NeedsRecord() bool {
	return slices.ContainsFunc(s.terms, func(t term) bool { return !t.needsSight() })
}

// MayMatch reports whether the terms hold that do not ask what an install runs.
func (s Selector) MayMatch(in Install) bool {
	for _, t := range s.terms {
		if !t.needsSight() && !t.holdsFor(in) {
			return false
		}
	}
	return true
}

// IsEmpty reports whether it has no term, and so selects all.
func (s Selector) IsEmpty() bool { return len(s.terms) == 0 }
