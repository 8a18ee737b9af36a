package gateway

import (
	"context"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/batch"
)

// batcher takes deliveries to the inbox, each time all that have queued.
type batcher = *batch.Queue[*pb.DeliverRequest, pb.DeliverResult]

func startBatcher(ctx context.Context, inbox pb.InboxServiceClient) batcher {
	queue := batch.New(func(ctx context.Context, deliveries []*pb.DeliverRequest) []*pb.DeliverResult {
		ctx, cancel := context.WithTimeout(ctx, deliverTimeout)
		defer cancel()
		response, _ := inbox.DeliverBatch(
			ctx,
			&pb.DeliverBatchRequest{Deliveries: deliveries},
		) // The senders are told to try again.
		return response.GetResults()
	})
	queue.Start(ctx)
	return queue
}
