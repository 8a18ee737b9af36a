package live

import (
	"context"

	"github.com/fsnotify/fsnotify"
)

// notifier passes on what the kernel says of files.
type notifier struct {
	events <-chan fsnotify.Event
	errors <-chan error
	add    func(path string) error
	close  func() error
}

type pollingKey struct{}

// Polling returns a context under which files are only looked at from time to time, and by [Value.Fresh].
// A simulation needs that, since its clock stands still while anything waits for the kernel.
func Polling(ctx context.Context) context.Context { return context.WithValue(ctx, pollingKey{}, true) }

func newNotifier(ctx context.Context) (notifier, error) {
	if ctx.Value(pollingKey{}) != nil {
		return notifier{add: func(string) error { return nil }, close: func() error { return nil }}, nil
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return notifier{}, err
	}
	return notifier{events: watcher.Events, errors: watcher.Errors, add: watcher.Add, close: watcher.Close}, nil
}
