// Package channels opens releases by itself: for new tags in a registry, and for pins that have moved.
package channels

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/background/workers"
	config "github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	listTimeout = 3 * time.Minute
	// roundPause spaces a channel's rounds, however often it is woken.
	roundPause = time.Second
	// retryPause is how soon a failed round is followed by another, at the latest.
	retryPause = 30 * time.Second
)

var channelFailing = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "fleetlane_channel_failing",
	Help: "1 while a channel's last round failed, so that it may have missed a tag.",
}, []string{"name"})

// Config is what a watch needs.
type Config struct {
	*txn.Env
	Approver  pb.ApprovalServiceClient
	Operators *remotes.Directory
	Remotes   *remotes.Remotes
	Inventory *installs.Inventory
	Releases  *releases.Manager
}

// Watch gives each channel its rounds: one listing, and the releases that follow from it.
type Watch struct {
	cfg     Config
	workers *workers.Pool

	mu sync.Mutex
	// standing and due are by name.
	standing map[string]*pb.ChannelStatus
	due      map[string]time.Time
}

// New returns a watch.
func New(cfg Config) *Watch {
	s := &Watch{cfg: cfg, standing: map[string]*pb.ChannelStatus{}, due: map[string]time.Time{}}
	s.workers = workers.New("checking channel", s.round)
	cfg.Handle(txn.CheckChannel, txn.Handler{Wake: s.workers.Wake})
	return s
}

// Run gives the channels their rounds until ctx ends.
func (s *Watch) Run(ctx context.Context) error {
	cfg := s.cfg
	defer channelFailing.Reset()
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { _ = s.workers.Run(ctx) })
	loops.Go(func() {
		_ = cfg.Fleet.Follow(ctx, func(*fleet.Fleet, error) error {
			s.wake(func(c config.Channel) bool { return c.FollowPins })
			return nil
		})
	})
	for seen := ""; ctx.Err() == nil; retry.Sleep(ctx, roundPause/4) {
		edited := cfg.Channels.Get().Hash() != seen
		if edited {
			channelFailing.Reset()
		}
		seen = cfg.Channels.Current().Hash()
		s.wake(func(c config.Channel) bool { return edited || !time.Now().Before(s.due[c.Name]) })
	}
	return nil
}

func (s *Watch) wake(wanted func(config.Channel) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.cfg.Channels.Current().Channels {
		if wanted(c) {
			s.due[c.Name] = time.Now().Add(c.Every)
			s.workers.Wake(c.Name)
		}
	}
}

// round never fails: it shows its problem, and says when the next is due.
func (s *Watch) round(ctx context.Context, name string) error {
	c, exists := s.cfg.Channels.Get().Get(name)
	if !exists {
		return nil
	}
	standing := &pb.ChannelStatus{}
	known := knowledge{blocks: s.cfg.Inventory.ReadBlocks(ctx)}
	// Pins need no listing, unless that has a product's required stops.
	ofProduct := slices.ContainsFunc(c.RecordsIn(s.cfg.Fleet.Get()), (*fleet.Record).FollowsProduct)
	var pinsErr error
	if !ofProduct {
		pinsErr = s.followPins(ctx, c, known, standing)
	}
	listing, err := s.listTags(ctx, c)
	if err == nil {
		standing.ListTime = timestamppb.Now()
		known = knowledge{s.cfg.Inventory.ReadBlocks(ctx), releases.Stops{Shared: listing.UpgradeFrom}}
		if ofProduct {
			pinsErr = s.followPins(ctx, c, known, standing)
		}
		err = s.releaseNewTags(ctx, c, listing.Tags, known, standing)
	}
	s.note(c, standing, cmp.Or(pinsErr, err))
	retry.Sleep(ctx, roundPause)
	return nil
}

func (s *Watch) note(c config.Channel, now *pb.ChannelStatus, problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.standing[c.Name]
	now.ListTime = cmp.Or(now.ListTime, before.GetListTime())
	now.Problem = text.Clip(calls.Message(problem), 500)
	s.standing[c.Name] = now
	channelFailing.WithLabelValues(c.Name).Set(0)
	if problem == nil {
		return
	}
	channelFailing.WithLabelValues(c.Name).Set(1)
	s.due[c.Name] = time.Now().Add(max(min(c.Every, retryPause), retry.Delay(mesh.AsDelay(problem))))
	if now.Problem != before.GetProblem() {
		slog.Warn("a channel may be missing tags", "channel", c.Name, "problem", now.Problem)
	}
}

// Describe says how each channel stands.
func (s *Watch) Describe() (all []*pb.ChannelStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.cfg.Channels.Current().Channels {
		standing := &pb.ChannelStatus{Name: c.Name, Image: c.Image}
		proto.Merge(standing, s.standing[c.Name])
		all = append(all, standing)
	}
	return all
}

func (s *Watch) listTags(ctx context.Context, c config.Channel) (*pb.ListTagsResponse, error) {
	client, known := s.cfg.Operators.Lookup(c.Operator)
	if s.cfg.Remotes.Has(c.Operator) || !known {
		return nil, fmt.Errorf(
			"the router does not dial %s, and a remote operator's word opens no release for others",
			c.Operator,
		)
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	return client.ListTags(ctx, &pb.ListTagsRequest{Repository: c.Image})
}
