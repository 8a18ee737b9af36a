package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/config/hooks"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/notify"
)

// process is what the services of one process share.
type process struct {
	cfg       Config
	endpoints home.Endpoints
	// starting ends when the process is told to stop.
	starting context.Context
	// life outlasts the services, which still read files while they shut down.
	life context.Context

	// clock is the time that services decide by.
	clock func() time.Time

	// Each file is watched once, and only if a service asks for it.
	fleet         func() (*live.Value[*fleet.Fleet], error)
	access        func() (*live.Value[*access.Rules], error)
	hooks         func() (*live.Value[*hooks.Config], error)
	channels      func() (*live.Value[*channels.Config], error)
	notifications func() (*live.Value[*notify.Config], error)

	front   func(context.Context) error
	tasks   []func(context.Context) error
	closers []func() error
}

func newProcess(ctx context.Context, cfg Config) *process {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	cfg.Files = cmp.Or(cfg.Files, cfg.Dir)
	cfg.RecordGrace = cmp.Or(cfg.RecordGrace, fleet.DefaultGrace)
	cfg.ReviewWithin = max(cmp.Or(cfg.ReviewWithin, DefaultReviewWithin), time.Second)
	cfg.MaxCommands = cmp.Or(cfg.MaxCommands, DefaultMaxCommands)
	dir := cmp.Or(cfg.Fleet, cfg.Files.Fleet())
	records := &fleet.Loader{Grace: cfg.RecordGrace, Layers: cfg.Files.Layers()}
	watchFleet := func() (*live.Value[*fleet.Fleet], error) {
		return live.WatchDir(life, dir, records.Load, records.LayersPaths(dir)...)
	}
	return &process{
		cfg:           cfg,
		starting:      ctx,
		clock:         time.Now,
		life:          life,
		fleet:         sync.OnceValues(watchFleet),
		access:        watched(life, cfg.Files.Access(), access.Load),
		hooks:         watched(life, cfg.Files.Hooks(), hooks.Load),
		channels:      watched(life, cfg.Files.Channels(), channels.Load),
		notifications: watched(life, cfg.Files.Notifications(), notify.Load),
		front: func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		},
		closers: []func() error{func() error { end(); return nil }},
	}
}

func watched[T live.Content](
	ctx context.Context,
	path string,
	load func(string) (T, error),
) func() (*live.Value[T], error) {
	return sync.OnceValues(func() (*live.Value[T], error) { return live.Watch(ctx, path, load) })
}

func (p *process) background(task func(context.Context) error) { p.tasks = append(p.tasks, task) }

func (p *process) onClose(closer func() error) { p.closers = append(p.closers, closer) }

func (p *process) close() (err error) {
	for _, closer := range slices.Backward(p.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (p *process) listen(name, address string) (net.Listener, error) {
	listen := func(address string) (net.Listener, error) {
		return new(net.ListenConfig).Listen(p.life, "tcp", address)
	}
	if p.cfg.Network != nil {
		listen = p.cfg.Network.Listen
	}
	listener, err := listen(address)
	if err != nil {
		return nil, fmt.Errorf(
			"the %s cannot listen: %w; stop what runs there, or choose another address with --listen",
			name,
			err,
		)
	}
	p.onClose(func() error {
		_ = listener.Close() // Its server has usually done so.
		return nil
	})
	return listener, nil
}
