package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/hooks"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

// deliverTimeout is shorter than a sender's 30 seconds, so that it hears the 503.
const deliverTimeout = 20 * time.Second

var hookAnswers = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "fleetlane_hook_requests_total",
	Help: "Requests to /api/hooks/, by the status of their answer.",
}, []string{"status"})

// refusalStatus is the protocol's status for each refusal by the inbox. Its body is empty.
var refusalStatus = map[codes.Code]int{
	codes.NotFound:           http.StatusNotFound,
	codes.FailedPrecondition: http.StatusInternalServerError,
	codes.Unauthenticated:    http.StatusUnauthorized,
}

// hook serves POST /api/hooks/{target}.
type hook struct {
	batcher batcher
	tracer  trace.Tracer
}

func (h hook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	ctx, span := h.tracer.Start(ctx, "POST "+wire.HookPath+"{target}", trace.WithSpanKind(trace.SpanKindServer))
	defer span.End()
	code, answer := h.deliver(ctx, w, r)
	span.SetAttributes(attribute.Int("http.response.status_code", code))
	hookAnswers.WithLabelValues(strconv.Itoa(code)).Inc()
	if answer == nil {
		w.WriteHeader(code)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(answer) // A sender that has gone will send again.
}

func (h hook) deliver(ctx context.Context, w http.ResponseWriter, r *http.Request) (code int, answer any) {
	body, code, release := web.ReadPost(w, r, wire.MaxBody)
	defer release()
	if code != http.StatusOK {
		return code, nil
	}
	// The signature covers the bytes as they are, and the router reads only JSON.
	target, _ := wire.NormalizeTarget(strings.TrimPrefix(r.URL.Path, wire.HookPath))
	encoding := r.Header.Get("Content-Encoding")
	if hooks.ForInstances(target) && encoding != "" && !strings.EqualFold(encoding, "identity") {
		w.Header().Set("Accept-Encoding", "identity")
		return http.StatusUnsupportedMediaType, map[string]string{"error": "send the event without a Content-Encoding"}
	}
	request := &pb.DeliverRequest{
		Target:      strings.ToValidUTF8(strings.TrimPrefix(r.URL.Path, wire.HookPath), "\uFFFD"),
		Headers:     make([]string, 0, 2*len(r.Header)),
		Body:        body,
		Traceparent: telemetry.Suspend(ctx),
	}
	for name := range r.Header {
		request.Headers = append(request.Headers, name, web.Header(r, name))
	}
	response := h.batcher.Do(ctx, request)
	if code, refused := refusalStatus[codes.Code(response.GetRefusal())]; refused {
		return code, nil
	}
	if retryAt := response.GetRetryTime(); retryAt != nil {
		w.Header().Set("Retry-After", strconv.Itoa(max(int(time.Until(retryAt.AsTime()).Seconds()), 0)+1))
		return http.StatusTooManyRequests, map[string]string{"error": "this key has stored its quota for the hour"}
	}
	if response.GetStatus() == "" {
		w.Header().Set("Retry-After", "5")
		return http.StatusServiceUnavailable, map[string]string{
			"error": "the inbox cannot take deliveries now; try again",
		}
	}
	if response.Signer == nil {
		return http.StatusOK, wire.InboxAnswer{Status: response.Status, Signature: wire.InboxNotRequired}
	}
	return http.StatusOK, wire.InboxAnswer{
		Status:    response.Status,
		Signature: wire.InboxVerified,
		Sender:    response.Signer.Deployment,
	}
}
