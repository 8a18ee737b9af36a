package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/text"
)

// drain is how long calls may take to finish at shutdown.
const drain = 10 * time.Second

// maxMessage bounds the message of a status, which may quote the caller, and must fit in a header.
const maxMessage = 2048

var (
	calls = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "fleetlane_rpc_total",
		Help: "Finished gRPC calls, which include all REST calls.",
	}, []string{"method", "code"})
	latency = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "fleetlane_rpc_seconds",
		Help:    "How long unary gRPC calls took.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
	}, []string{"method"})
)

// Server is a gRPC server that authorises every call, and also serves health and reflection.
type Server struct {
	*grpc.Server
	name string
	// tunnelled is true if the listener has already found that the caller is the router.
	tunnelled bool
	access    func() *access.Rules
	health    *health.Server
	// stopping ends streams at shutdown; their callers resume elsewhere or later.
	stopping context.Context
	stop     context.CancelFunc
	// strangers bounds the log lines that unauthenticated callers can cause.
	strangers rate.Sometimes
}

// NewServer returns a server with no services of its own yet. It is healthy while check succeeds.
func NewServer(
	identity *Identity,
	rules func() *access.Rules,
	check func(context.Context) error,
	tracing trace.TracerProvider,
) *Server {
	s := &Server{
		name:      identity.Name(),
		access:    rules,
		health:    health.NewServer(),
		strangers: rate.Sometimes{Interval: 10 * time.Second},
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.Server = grpc.NewServer(
		grpc.Creds(identity.serverCredentials()),
		grpc.UnaryInterceptor(s.unary),
		grpc.StreamInterceptor(s.stream),
		grpc.StatsHandler(otelgrpc.NewServerHandler(otelgrpc.WithTracerProvider(tracing), untraced)),
		grpc.KeepaliveEnforcementPolicy(
			keepalive.EnforcementPolicy{MinTime: pingInterval / 2, PermitWithoutStream: true},
		),
		// The age makes peers show their certificates again.
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time:                  pingInterval,
			MaxConnectionAge:      time.Hour,
			MaxConnectionAgeGrace: 5 * time.Minute,
		}),
		grpc.ConnectionTimeout(10*time.Second),
		grpc.WaitForHandlers(true),
		grpc.NumStreamWorkers(8), // Their stacks are already grown.
	)
	grpc_health_v1.RegisterHealthServer(s, checkedHealth{s.health, check})
	reflection.Register(s)
	return s
}

// NewTunnelServer returns the server of a remote operator. Its listener must give it only connections
// that are known to come from the router, and are encrypted already.
func NewTunnelServer(name string, tracing trace.TracerProvider) *Server {
	s := &Server{
		name:      name,
		tunnelled: true,
		health:    health.NewServer(),
		strangers: rate.Sometimes{Interval: 10 * time.Second},
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.Server = grpc.NewServer(
		grpc.UnaryInterceptor(s.unary),
		grpc.StreamInterceptor(s.stream),
		grpc.StatsHandler(otelgrpc.NewServerHandler(otelgrpc.WithTracerProvider(tracing), untraced)),
		grpc.MaxRecvMsgSize(MaxAssignment),
		grpc.WaitForHandlers(true),
	)
	return s
}

// MaxAssignment bounds the records of one remote operator.
const MaxAssignment = 16 << 20

// A batch belongs to no one trace.
var untraced = otelgrpc.WithFilter(
	filters.None(
		filters.HealthCheck(),
		filters.MethodName("DeliverBatch"),
		filters.MethodName("Acknowledge"),
		filters.MethodName("CallTogether"),
	),
)

// Run serves on listener until ctx ends, and then lets calls finish.
func (s *Server) Run(ctx context.Context, listener net.Listener) error {
	for name := range s.GetServiceInfo() {
		s.health.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	defer context.AfterFunc(ctx, func() {
		s.health.Shutdown()
		s.stop()
		defer time.AfterFunc(drain, s.Stop).Stop()
		s.GracefulStop()
	})()
	if err := s.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) unary(
	ctx context.Context,
	request any,
	info *grpc.UnaryServerInfo,
	handler grpc.UnaryHandler,
) (response any, err error) {
	defer prometheus.NewTimer(latency.WithLabelValues(info.FullMethod)).ObserveDuration()
	err = s.guard(ctx, info.FullMethod, func(ctx context.Context) (err error) {
		response, err = handler(ctx, request)
		return err
	})
	return response, err
}

func (s *Server) guard(ctx context.Context, method string, handle func(context.Context) error) (err error) {
	caller := access.Principal{Name: service.Router}
	if !s.tunnelled {
		caller, err = authorize(ctx, method, peerName(ctx), Bearer(ctx), s.access)
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		err = s.report(ctx, method, caller, err)
		calls.WithLabelValues(method, status.Code(err).String()).Inc()
	}()
	if err != nil {
		return err
	}
	return handle(context.WithValue(ctx, callerKey{}, caller))
}

// report logs a call's failure, and is the one place where errors become statuses.
func (s *Server) report(ctx context.Context, method string, caller access.Principal, err error) error {
	if err == nil {
		return nil
	}
	log := func(level slog.Level, message string) {
		slog.Log(
			ctx,
			level,
			message,
			"service", s.name,
			"method", method,
			"caller", caller.Name,
			"cause", text.Clip(err.Error(), 4096),
		)
	}
	st, deliberate := status.FromError(err)
	switch {
	case errors.Is(err, ledger.ErrUnavailable):
		s.strangers.Do(func() { log(slog.LevelError, "call failed; others like it are only counted") })
		return status.Errorf(codes.Unavailable, "the %s cannot use its ledger now; try again", s.name)
	case errors.Is(err, context.Canceled) && s.stopping.Err() != nil:
		return status.Errorf(codes.Unavailable, "the %s is shutting down; try again", s.name)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case !deliberate:
		log(slog.LevelError, "call failed")
		return status.Errorf(codes.Internal, "the %s failed; its log has the cause", s.name)
	case st.Code() == codes.Canceled, AsDelay(err) != nil:
	case st.Code() == codes.Unauthenticated || caller.Name == service.Gateway || caller.Name == "":
		s.strangers.Do(func() { log(slog.LevelWarn, "call refused; others like it are only counted") })
	case st.Code() != codes.NotFound:
		log(slog.LevelWarn, "call refused")
	}
	clipped := st.Proto()
	clipped.Message = text.Clip(clipped.Message, maxMessage)
	return status.ErrorProto(clipped)
}
