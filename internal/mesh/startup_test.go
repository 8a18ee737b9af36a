package mesh

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/test/bufconn"
)

func TestAFirstCallWaitsForAPeerThatIsStillStarting(t *testing.T) {
	listener := bufconn.Listen(1 << 16)
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	var tries atomic.Int32
	conn, err := grpc.NewClient(
		"passthrough:///peer",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(
			grpc.ConnectParams{Backoff: backoff.Config{Multiplier: 1}, MinConnectTimeout: startupPatience},
		),
		grpc.WithChainUnaryInterceptor(awaitFirstConnection()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if tries.Add(1) < 3 {
				return nil, errors.New("connection refused")
			}
			return listener.Dial()
		}),
	)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := grpc_health_v1.NewHealthClient(
		conn,
	).Check(
		t.Context(),
		&grpc_health_v1.HealthCheckRequest{},
	); err != nil {
		t.Error(err)
	}
}
