package simulation

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// timeline is a value through time.
type timeline[T comparable] []span[T]

// span lasts until the next one begins.
type span[T comparable] struct {
	from  time.Time
	value T
}

func (l *timeline[T]) set(value T) {
	if len(*l) == 0 || l.now() != value {
		*l = append(*l, span[T]{time.Now(), value})
	}
}

func (l timeline[T]) now() T { return l[len(l)-1].value }

// during yields the values between two times, each with how long it lasted there, the latest first.
func (l timeline[T]) during(from, until time.Time) iter.Seq2[T, time.Duration] {
	return func(yield func(T, time.Duration) bool) {
		end := until
		for _, s := range slices.Backward(l) {
			if s.from.After(until) {
				continue
			}
			if s.from.Before(from) {
				yield(s.value, end.Sub(from))
				return
			}
			if !yield(s.value, end.Sub(s.from)) {
				return
			}
			end = s.from
		}
	}
}

func (l timeline[T]) ever(from, until time.Time, is func(T) bool) bool {
	for value := range l.during(from, until) {
		if is(value) {
			return true
		}
	}
	return false
}

func (l timeline[T]) always(from, until time.Time, is func(T) bool) bool {
	return !l.ever(from, until, func(value T) bool { return !is(value) })
}

// total returns for how long something held.
func (l timeline[T]) total(from, until time.Time, is func(T) bool) (sum time.Duration) {
	for value, lasted := range l.during(from, until) {
		if is(value) {
			sum += lasted
		}
	}
	return sum
}

// truth is how an install really stands.
type truth struct {
	// images has each workload's. That of a deleted one is empty.
	images    [maxWorkloads]image.Ref
	rolledOut [maxWorkloads]bool
	workloads int
	down      bool
	// idle is true if it is scaled to zero.
	idle bool
}

const maxWorkloads = 2

func truthOf(i *install) truth {
	t := truth{workloads: len(i.workloads)}
	for n, w := range i.workloads {
		if !w.deleted {
			t.images[n] = w.image
		}
		t.rolledOut[n] = w.rolledOut()
		t.down = t.down || w.deleted || !w.idle && w.available() == 0
		t.idle = w.idle
	}
	return t
}

// tags returns those that the workloads name, the oldest first.
func (t truth) tags() (tags []string) {
	for _, ref := range t.images {
		if ref.Tag != "" && !slices.Contains(tags, ref.Tag) {
			tags = append(tags, ref.Tag)
		}
	}
	slices.SortFunc(tags, compareTags)
	return tags
}

func (t truth) has(tag string) bool { return slices.Contains(t.tags(), tag) }

func (t truth) wholly(tag string) bool { return slices.Equal(t.tags(), []string{tag}) }

func (t truth) String() string {
	var parts []string
	for n := range t.workloads {
		part := cmp.Or(t.images[n].Tag, "deleted")
		if !t.rolledOut[n] {
			part += " (not ready)"
		}
		parts = append(parts, part)
	}
	return fmt.Sprintf("%s, down: %v, idle: %v", strings.Join(parts, " and "), t.down, t.idle)
}

func compareTags(a, b string) int { return semver.MustParse(a).Compare(semver.MustParse(b)) }

// countBetween counts the times after one and up to another.
func countBetween(times []time.Time, from, until time.Time) (count int) {
	for _, at := range times {
		if at.After(from) && !at.After(until) {
			count++
		}
	}
	return count
}

func holds(b bool) bool { return b }
