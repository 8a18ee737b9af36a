package fleet

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/oci/image"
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

// Demand is how long others ask a witness to be well: the shortest time that is not zero, and the longest.
type Demand struct{ Shortest, Longest time.Duration }

func (d Demand) with(other Demand) Demand {
	return Demand{
		Shortest: min(cmp.Or(d.Shortest, other.Shortest), cmp.Or(other.Shortest, d.Shortest)),
		Longest:  max(d.Longest, other.Longest),
	}
}

// witnesses are found when they are first needed, and once for all records that ask the same.
type witnesses struct {
	finding  sync.Once
	selected map[witnessQuery][]*Record
	// demands is by id.
	demands map[string]Demand
}

type witnessQuery struct{ after, repository string }

// Witnesses returns the other installs of a record's repository that its promotion.after selects.
// One whose record has only just vanished is among them, so that a half-written file takes no veto away.
func (f *Fleet) Witnesses(r *Record) []*Record {
	f.witnesses.finding.Do(f.findWitnesses)
	if r.Promotion == nil {
		return nil
	}
	selected := slices.Clone(f.witnesses.selected[witnessQuery{r.Promotion.After, r.Image}])
	return slices.DeleteFunc(
		selected,
		func(other *Record) bool { return other.ID == r.ID || f.Recent(other.ID) == nil },
	)
}

// Demands returns, by id, what is asked of each install that is a witness for any other.
func (f *Fleet) Demands() map[string]Demand {
	f.witnesses.finding.Do(f.findWitnesses)
	return f.witnesses.demands
}

func (f *Fleet) findWitnesses() {
	records := slices.Clip(f.Records)
	for _, id := range slices.Sorted(f.Vanished()) {
		records = append(records, f.vanished[id].Record)
	}
	asked := map[witnessQuery]Demand{}
	for _, r := range records {
		if p := r.Promotion; p != nil && p.After != "" {
			query := witnessQuery{p.After, r.Image}
			asked[query] = asked[query].with(Demand{p.For, p.For})
		}
	}
	w := &f.witnesses
	w.selected = map[witnessQuery][]*Record{}
	w.demands = map[string]Demand{}
	for query, demand := range asked {
		after, _ := selector.Parse(query.after) // It was checked when it was read.
		for _, r := range records {
			if after.Matches(r.AsInstall()) && (image.Ref{Repository: r.Image}).In(query.repository) {
				w.selected[query] = append(w.selected[query], r)
				w.demands[r.ID] = w.demands[r.ID].with(demand)
			}
		}
	}
}
