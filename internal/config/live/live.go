// Package live keeps a value in step with the file or directory that it is read from.
package live

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	// settle is how long files must be quiet before they are read, so that an
	// editor's or a checkout's several writes count as one edit.
	settle = 100 * time.Millisecond
	// patience bounds a reader's wait for an edit to settle and load.
	patience = 2 * time.Second
	// recheck catches what raises no event, such as a symlink swapped higher up the path.
	recheck = 10 * time.Second
)

var broken = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "fleetlane_config_broken",
	Help: "1 while a file has an error, so that its last good version is in force.",
}, []string{"file"})

// Content is what a [Value] holds. Equal hashes mean equal content.
type Content interface{ Hash() string }

// Value is the last good content of a path.
type Value[T Content] struct {
	path string
	// beside are further files that load reads.
	beside  []string
	load    func(path string, edited []string) (T, error)
	state   atomic.Pointer[state[T]]
	pending atomic.Bool
	poke    chan struct{}
	// edits is what has happened since load was last called. Only the watching goroutine uses it.
	edits edits
}

type state[T Content] struct {
	content T
	problem error
	// edition counts the readings that have changed one of those two.
	edition      int
	stamps       stamps
	besideStamps []stamp
	// guarded are the files that had rules at the last good reading, and emptied is since when one has been empty.
	guarded []string
	emptied time.Time
	// replaced is closed after the next reading.
	replaced chan struct{}
}

// Watch loads path, and loads it again after each edit until ctx ends.
func Watch[T Content](ctx context.Context, path string, load func(path string) (T, error)) (*Value[T], error) {
	return WatchDir(ctx, path, func(path string, _ []string) (T, error) { return load(path) })
}

// WatchDir is like Watch, and tells load which entries of the directory were edited since it was last called.
// If that is not known, it passes nil. An edit of one of the files beside has it load again too.
func WatchDir[T Content](
	ctx context.Context,
	path string,
	load func(path string, edited []string) (T, error),
	beside ...string,
) (*Value[T], error) {
	watcher, err := newNotifier(ctx)
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", path, err)
	}
	v := &Value[T]{path: filepath.Clean(path), beside: beside, load: load, poke: make(chan struct{}, 1)}
	v.state.Store(&state[T]{replaced: make(chan struct{})})
	v.edits.unknown = true
	v.reload(watcher)
	if v.Problem() != nil {
		return nil, errors.Join(v.Problem(), watcher.close())
	}
	go v.run(ctx, watcher)
	return v, nil
}

// Get returns the content in force. If an edit is being taken in, it waits for that.
func (v *Value[T]) Get() T {
	if s := v.state.Load(); v.pending.Load() {
		s.await()
	}
	return v.state.Load().content
}

// Fresh is like Get, but also looks at the files, so it sees an edit that
// finished an instant ago.
func (v *Value[T]) Fresh() T {
	if s := v.state.Load(); s.stamps.outdated(v.path) || v.besideOutdated(s) {
		select {
		case v.poke <- struct{}{}:
		default:
		}
		s.await()
	}
	return v.Get()
}

// Current returns the content in force without waiting, as a transaction must.
func (v *Value[T]) Current() T { return v.state.Load().content }

func (s *state[T]) gist() string { return fmt.Sprint(s.content.Hash(), s.problem) }

func (s *state[T]) await() {
	select {
	case <-s.replaced:
	case <-time.After(patience):
	}
}

// Name returns the last element of the path.
func (v *Value[T]) Name() string { return filepath.Base(v.path) }

// Problem says why what is on disk is not in force. It is nil when it is.
func (v *Value[T]) Problem() error { return v.state.Load().problem }

// Follow calls changed now, and whenever the content or the problem changes,
// until changed fails or ctx ends. An edit that was undone while changed was busy still leads to a call.
func (v *Value[T]) Follow(ctx context.Context, changed func(content T, problem error) error) error {
	for seen := 0; ; {
		s := v.state.Load()
		if s.edition != seen {
			if err := changed(s.content, s.problem); err != nil {
				return err
			}
			seen = s.edition
		}
		select {
		case <-s.replaced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (v *Value[T]) run(ctx context.Context, watcher notifier) {
	defer watcher.close() //nolint:errcheck // Nothing is left to watch.
	var quiet <-chan time.Time
	for tick := time.Tick(recheck); ; {
		edited := false
		select {
		case event := <-watcher.events:
			edited = v.edits.note(v.path, event) || slices.Contains(v.beside, filepath.Clean(event.Name))
		case <-watcher.errors: //nolint:errcheck // Whatever it is, events were lost.
			v.edits.unknown = true
			edited = true
		case <-v.poke:
			v.edits.suspected = true
			edited = quiet == nil
		case <-tick:
			s := v.state.Load()
			outdated := s.stamps.outdated(v.path)
			v.edits.suspected = v.edits.suspected || outdated
			edited = outdated || v.besideOutdated(s) || !s.emptied.IsZero() && s.problem != nil
		case <-quiet:
			quiet = nil
			v.report(v.reload(watcher))
		case <-ctx.Done():
			v.pending.Store(false)
			return
		}
		if edited {
			v.pending.Store(true)
			quiet = time.After(settle)
		}
	}
}

func (v *Value[T]) reload(watcher notifier) (before, after *state[T]) {
	// A path that cannot be watched is still rechecked, and load says if it is missing.
	_ = watcher.add(filepath.Dir(v.path))
	_ = watcher.add(v.path)

	for _, path := range v.beside {
		_ = watcher.add(filepath.Dir(path))
	}
	before = v.state.Load()
	after = &state[T]{stamps: v.edits.restamp(v.path, before.stamps), replaced: make(chan struct{})}
	after.besideStamps = stampEach(v.beside)
	after.emptied, after.problem = checkEmptied(before.guarded, before.emptied)
	if after.problem == nil {
		after.content, after.problem = v.load(v.path, v.edits.take())
	}
	if after.problem == nil { // A file may have been emptied while it was read.
		after.emptied, after.problem = checkEmptied(before.guarded, before.emptied)
	}
	if after.problem == nil {
		after.guarded = guardedFiles(v.path, after.content)
		after.emptied = time.Time{}
	} else {
		after.content = before.content
		after.guarded = before.guarded
	}
	after.edition = before.edition
	if before.edition == 0 || after.gist() != before.gist() {
		after.edition++
	}
	v.pending.Store(false)
	v.state.Store(after)
	close(before.replaced)
	return before, after
}

func (v *Value[T]) besideOutdated(s *state[T]) bool {
	return !slices.Equal(s.besideStamps, stampEach(v.beside))
}

func (v *Value[T]) report(before, after *state[T]) {
	gauge := broken.WithLabelValues(v.Name())
	if after.problem != nil {
		gauge.Set(1)
		slog.Error("an edit is broken, so the last good version stays in force", "path", v.path, "problem",
			after.problem)
		return
	}
	gauge.Set(0)
	if after.edition != before.edition {
		slog.Info("reloaded", "path", v.path, "hash", after.content.Hash())
	}
}
