package operator

import (
	"context"
	"sync"

	"google.golang.org/grpc"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// WatchWorkloads implements [pb.OperatorServiceServer].
func (s *Service) WatchWorkloads(
	_ *pb.WatchWorkloadsRequest,
	stream grpc.ServerStreamingServer[pb.WatchWorkloadsResponse],
) error {
	ctx, cancel := context.WithCancel(stream.Context())
	w := &watcher{Service: s, stream: stream, followed: map[string]followed{}}
	defer w.running.Wait()
	defer cancel()
	return s.cfg.Fleet.Follow(ctx, func(records *fleet.Fleet, _ error) error {
		w.follow(ctx, records)
		return nil
	})
}

// watcher follows this operator's installs for one stream.
type watcher struct {
	*Service
	// followed is by install.
	followed map[string]followed
	// records are the ones that it last looked at.
	records *fleet.Fleet
	running sync.WaitGroup

	sending sync.Mutex
	stream  grpc.ServerStreamingServer[pb.WatchWorkloadsResponse]
}

type followed struct {
	recordHash string
	stop       context.CancelFunc
}

// follow starts again for each record that is new or edited, and stops for each that is gone.
func (w *watcher) follow(ctx context.Context, records *fleet.Fleet) {
	for id, f := range w.followed {
		if record := records.Get(id); record == nil || record.Hash != f.recordHash {
			f.stop()
			delete(w.followed, id)
		}
	}
	before := w.records
	w.records = records
	for record := range records.Changed(before) {
		_, known := w.followed[record.ID]
		if known || record.Executor.Operator != w.cfg.Name || !record.Executor.Abilities().Observe {
			continue
		}
		life, stop := context.WithCancel(ctx)
		w.followed[record.ID] = followed{record.Hash, stop}
		w.running.Go(func() {
			defer stop()
			retry.Until(life, "following "+record.ID, func(ctx context.Context) error {
				job := executor.Job{Record: record}
				if record.ReadsSecrets() {
					var err error
					if job.Limits, err = w.readLimits(ctx); err != nil {
						return err
					}
				}
				return w.executorFor(job).(executor.Observer).Follow(ctx, func() { w.send(record.ID) })
			})
		})
	}
}

func (w *watcher) send(deployment string) {
	w.sending.Lock()
	defer w.sending.Unlock()
	_ = w.stream.Send(&pb.WatchWorkloadsResponse{Deployment: deployment}) // A broken stream ends its context.
}
