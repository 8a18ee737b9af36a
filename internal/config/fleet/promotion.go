package fleet

import (
	"errors"
	"strings"
	"time"

	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
)

// Promotion says what a content must have shown elsewhere before it is rolled here.
type Promotion struct {
	// After selects the witnesses: the installs that must have been seen to run it well, each for as long as For.
	After string        `yaml:"after"`
	For   time.Duration `yaml:"for"`
	// Checks must all have passed for it.
	Checks []string `yaml:"checks"`
}

// AsInstall shows a record to a selector that asks nothing of what it runs.
func (r *Record) AsInstall() selector.Install {
	return selector.Install{ID: r.ID, Operator: r.Executor.Operator, Labels: r.Labels}
}

// CanWitness reports whether anything can be seen of how the install fares on a version.
func (r *Record) CanWitness() bool {
	can := r.Executor.Abilities()
	return can.Observe || r.Watchable() && !can.Deferred
}

// takePromotion frees a witness from the promotion that it has only from the defaults, since it would wait for itself.
func (r *Record) takePromotion(record yamlfile.Node) {
	if r.Promotion == nil {
		return
	}
	r.Promotion.After = strings.TrimSpace(r.Promotion.After)
	for i, name := range r.Promotion.Checks {
		r.Promotion.Checks[i] = strings.ToLower(name)
	}
	_, isOwn := record.Find("promotion")
	if after, err := r.Promotion.selector(); err == nil && !isOwn && after.Matches(r.AsInstall()) {
		r.Promotion = nil
	}
}

func (p *Promotion) selector() (selector.Selector, error) {
	after, err := selector.ParseStatic(p.After)
	if err == nil && after.IsEmpty() {
		err = errors.New("it must name some installs, as env=staging does")
	}
	return after, err
}

func (r *Record) checkPromotion(c *checker) {
	p := r.Promotion
	if p == nil {
		return
	}
	_, err := p.selector()
	c.require(p.After != "" || len(p.Checks) > 0, "promotion", "needs after, checks or both")
	c.require(p.After == "" || err == nil, "promotion.after", "is wrong: %v", err)
	c.require(p.For >= 0 && (p.For == 0 || p.After != ""), "promotion.for", "needs after, and cannot be negative")
	c.require(len(p.Checks) <= promotion.MaxChecks, "promotion.checks", "may list at most %d", promotion.MaxChecks)
	for _, name := range p.Checks {
		_, err := promotion.CheckName(name)
		c.require(err == nil, "promotion.checks", "is wrong: %v", err)
	}
	c.requireAbility(r.PinDigest, "promotion", "needs pinDigest, since evidence is for a digest")
}
