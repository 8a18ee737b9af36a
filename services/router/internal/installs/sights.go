package installs

import (
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/selector"
)

// sights has each install's sight. Most of a fleet looks alike, so a question is put to each cohort, and not to each install.
type sights struct {
	byInstall map[string]*cohort
	cohorts   map[cohortKey]*cohort
}

// cohort is the installs that have the same sight.
type cohort struct {
	selector.Sight
	key     cohortKey
	members map[string]struct{}
}

type cohortKey struct {
	version, images string
	flags           selector.Flags
}

func newSights(installs int) sights {
	return sights{byInstall: make(map[string]*cohort, installs), cohorts: map[cohortKey]*cohort{}}
}

// of returns the zero sight for an install that was not counted.
func (s sights) of(id string) selector.Sight {
	if c := s.byInstall[id]; c != nil {
		return c.Sight
	}
	return selector.Sight{}
}

func (s sights) put(id string, sight selector.Sight) {
	key := cohortKey{version: sight.Version, images: strings.Join(sight.Images, " "), flags: sight.Flags}
	if s.cohorts[key] == nil {
		s.cohorts[key] = &cohort{Sight: sight, key: key, members: map[string]struct{}{}}
	}
	s.cohorts[key].members[id] = struct{}{}
	s.byInstall[id] = s.cohorts[key]
}

func (s sights) remove(id string) {
	c := s.byInstall[id]
	delete(s.byInstall, id)
	delete(c.members, id)
	if len(c.members) == 0 {
		delete(s.cohorts, c.key)
	}
}
