package mesh

import (
	"strings"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// pingInterval is how soon a peer that vanished without closing is noticed.
const pingInterval = 10 * time.Second

// Dial returns a connection to the named service at its replicas' addresses, joined by commas. It connects when
// first used, and again after a break.
func (i *Identity) Dial(
	name, address string,
	tracing trace.TracerProvider,
	further ...grpc.DialOption,
) (*grpc.ClientConn, error) {
	credentials, err := i.clientCredentials(name)
	if err != nil {
		return nil, err
	}
	// A single name goes through DNS, where it may stand for several replicas.
	listed := manual.NewBuilderWithScheme("replicas")
	if strings.Contains(address, ",") {
		var state resolver.State
		for replica := range strings.SplitSeq(address, ",") {
			state.Addresses = append(state.Addresses, resolver.Address{Addr: replica})
		}
		listed.InitialState(state)
		address = "replicas:///" + name
	}
	options := []grpc.DialOption{
		grpc.WithResolvers(listed, persistentDNS{resolver.Get("dns")}),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithTransportCredentials(credentials),
		grpc.WithStatsHandler(otelgrpc.NewClientHandler(otelgrpc.WithTracerProvider(tracing), untraced)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingInterval / 2}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay:  50 * time.Millisecond,
				Multiplier: 1.6,
				Jitter:     0.2,
				MaxDelay:   500 * time.Millisecond,
			},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswer)),
		grpc.WithDisableServiceConfig(),
		grpc.WithNoProxy(),
		grpc.WithChainUnaryInterceptor(awaitFirstConnection()),
	}
	return grpc.NewClient(address, append(options, further...)...)
}

// maxAnswer has room for the largest release.
const maxAnswer = 64 << 20
