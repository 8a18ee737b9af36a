package mesh

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
)

// startupPatience covers a look in DNS and a new try to connect.
const startupPatience = 3 * time.Second

// awaitFirstConnection has calls wait a moment for a peer that has never been reached. Services start together,
// and one may be ready before its caller has found it. After the first connection, a call fails at once if the peer is away.
func awaitFirstConnection() grpc.UnaryClientInterceptor {
	var reached atomic.Bool
	return func(
		ctx context.Context,
		method string,
		request, reply any,
		conn *grpc.ClientConn,
		invoke grpc.UnaryInvoker,
		options ...grpc.CallOption,
	) error {
		if !reached.Load() && becomesReady(ctx, conn) {
			reached.Store(true)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
}

func becomesReady(ctx context.Context, conn *grpc.ClientConn) bool {
	patience := startupPatience
	if deadline, limited := ctx.Deadline(); limited { // The call itself must have time to say what is wrong.
		patience = min(patience, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		if state == connectivity.Shutdown || !conn.WaitForStateChange(ctx, state) {
			return false
		}
	}
	return true
}
