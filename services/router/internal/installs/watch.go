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
	// If the operator stays away, those looks fail and say so. One that is only stopping may still answer them.
	absence := time.AfterFunc(time.Second, func() { s.observeAllOf(name) })
	stream, err := client.WatchWorkloads(ctx, &pb.WatchWorkloadsRequest{}, grpc.WaitForReady(true))
	absence.Stop()
	for err == nil {
		var changed *pb.WatchWorkloadsResponse
		changed, err = stream.Recv()
		record := s.cfg.Fleet.Get().Get(changed.GetDeployment())
		if record != nil && record.Executor.Operator == name {
			s.cfg.Wake(txn.ObserveInstall, record.ID)
		}
	}
	if status.Code(err) == codes.Unimplemented { // It is an earlier release, which only the survey covers.
		retry.Sleep(ctx, time.Minute)
	}
}

func (s *Inventory) observeAllOf(operator string) {
	for _, record := range s.cfg.Fleet.Get().Of(operator) {
		if record.Executor.Abilities().Observe {
			s.cfg.Wake(txn.ObserveInstall, record.ID)
		}
	}
}
