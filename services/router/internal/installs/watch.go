package installs

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// watchOperators has an install observed whenever its operator says that its workloads have changed.
func (s *Inventory) watchOperators(ctx context.Context) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	var watched sync.Map
	for {
		for _, name := range s.cfg.Operators.Names() {
			if _, already := watched.LoadOrStore(name, nil); !already {
				watches.Go(func() {
					defer watched.Delete(name)
					s.watchOperator(ctx, name)
				})
			}
		}
		if !retry.Sleep(ctx, time.Second) {
			return nil
		}
	}
}

// watchOperator returns when the stream ends.
func (s *Inventory) watchOperator(ctx context.Context, name string) {
	client, known := s.cfg.Operators.Lookup(name)
	if !known {
		return
	}
	stream, err := client.WatchWorkloads(ctx, &pb.WatchWorkloadsRequest{}, grpc.WaitForReady(true))
	followed := map[string]bool{}
	for err == nil {
		var changed *pb.WatchWorkloadsResponse
		changed, err = stream.Recv()
		record := s.cfg.Fleet.Get().Get(changed.GetDeployment())
		if record != nil && record.Executor.Operator == name {
			followed[record.ID] = true
			s.cfg.Wake(txn.ObserveInstall, record.ID)
		}
	}
	if status.Code(err) == codes.Unimplemented { // It is an earlier release, which only the survey covers.
		retry.Sleep(ctx, time.Minute)
	}
	for deployment := range followed {
		s.cfg.Wake(txn.ObserveInstall, deployment) // If the operator stays away, that look fails and says so.
	}
}
