// Package demo runs a small fleet on this machine: the real control plane, an
// OCI registry, and sample installs as processes that the command executor
// replaces. Nothing else imports it but the command line.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/server"
	"github.com/fleetlane/fleetlane/internal/web"
)

// The release that the installs start on, and the one that the demo publishes.
const (
	firstRelease = "1.0.0"
	nextRelease  = "1.1.0"
)

// lockFile is held while the demo runs, and marks a directory as a demo's. Instances exit when it is released.
const lockFile = "demo.lock"

// Run runs the demo in cfg.Dir until ctx ends, and then empties that directory.
// command is how the reader calls this program.
func Run(ctx context.Context, cfg server.Config, out io.Writer, command string) (err error) {
	dir, err := filepath.Abs(string(cfg.Dir))
	if err != nil {
		return err
	}
	cfg.Dir = home.Dir(dir)
	if cfg.Ledger != "" {
		return errors.New("the demo keeps its ledgers in its own directory; leave --ledger and FLEETLANE_LEDGER out")
	}
	release, err := claim(cfg.Dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s := &stage{dir: cfg.Dir, repository: listener.Addr().String() + "/portal", out: out, command: command}
	if err := s.prepare(ctx); err != nil {
		return errors.Join(err, listener.Close())
	}
	group, live := errgroup.WithContext(ctx)
	group.Go(func() error {
		return web.Serve(live, listener, registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	})
	s.background = func(run func(context.Context) error) { group.Go(func() error { return run(live) }) }
	cfg.Ready = func(endpoints home.Endpoints) {
		group.Go(func() error {
			play, cancel := context.WithTimeout(live, 2*time.Minute)
			defer cancel()
			if err := s.play(play, endpoints); live.Err() == nil {
				return err
			}
			return nil
		})
	}
	group.Go(func() error { return server.Up(live, cfg) })
	return group.Wait()
}

// claim takes a directory that is empty, or that a demo left behind. It never touches a real control plane's.
func claim(dir home.Dir) (release func() error, err error) {
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(string(dir))
	if _, unmarked := os.Stat(dir.Path(lockFile)); err != nil || len(entries) > 0 && unmarked != nil {
		return nil, errors.Join(
			err,
			fmt.Errorf("%s is not empty, and the demo deletes its directory's contents; name another with --dir", dir),
		)
	}
	lock := flock.New(dir.Path(lockFile))
	if locked, err := lock.TryLock(); !locked {
		return nil, errors.Join(err, fmt.Errorf("a demo already runs in %s", dir))
	}
	// What a crashed demo left could since have become someone's control plane.
	if _, err := os.Stat(dir.Path("endpoints.json")); err == nil && !leftByDemo(dir) {
		return nil, errors.Join(
			lock.Close(),
			fmt.Errorf("%s has been used since a demo left it; name another directory with --dir", dir),
		)
	}
	return func() error {
		err := lock.Close()
		for _, in := range instances {
			err = errors.Join(err, awaitExit(dir, in.id))
		}
		return errors.Join(err, empty(dir), os.Remove(dir.Path(lockFile)))
	}, empty(dir)
}

func leftByDemo(dir home.Dir) bool {
	records, _ := filepath.Glob(filepath.Join(dir.Fleet(), "*"))
	return len(records) == 1 && filepath.Base(records[0]) == recordsFile
}

func empty(dir home.Dir) error {
	entries, err := os.ReadDir(string(dir))
	for _, entry := range entries {
		if entry.Name() != lockFile {
			err = errors.Join(err, os.RemoveAll(dir.Path(entry.Name())))
		}
	}
	return err
}

func publish(ctx context.Context, repository, tag string) error {
	ref, err := name.ParseReference(repository + ":" + tag)
	if err != nil {
		return err
	}
	image, err := random.Image(256, 1)
	if err != nil {
		return err
	}
	return remote.Write(ref, image, remote.WithContext(ctx))
}
