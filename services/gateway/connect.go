package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/coder/websocket"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/lanefetch"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

// maxTunnels bounds the operators' connections through one gateway.
const maxTunnels = 4000

// relayOperators passes operators' connections on to the router. It cannot read them.
func relayOperators(router pb.RemoteServiceClient) http.HandlerFunc {
	var open atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		defer open.Add(-1)
		if open.Add(1) > maxTunnels {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := web.UntilClosing(r)
		defer cancel()
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // It has answered.
		}
		defer socket.CloseNow() //nolint:errcheck // It is over either way.
		stream, err := router.Relay(ctx)
		if err != nil {
			return
		}
		receive := func() ([]byte, error) {
			message, err := stream.Recv()
			return message.GetData(), err
		}
		send := func(data []byte) error { return stream.Send(&pb.RelayRequest{Data: data}) }
		tunnel.Join(websocket.NetConn(ctx, socket, websocket.MessageBinary), receive, send)
	}
}

// relayFetches passes on the calls by which an install fetches its lane's envelopes.
func relayFetches(lane pb.ControlLaneServiceClient) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, code, release := web.ReadPost(w, r, lanefetch.MaxBody)
		request := &pb.FetchEnvelopeRequest{
			Deployment: strings.ToValidUTF8(r.PathValue("deployment"), "?"),
			Body:       bytes.Clone(body),
			Signature:  web.Header(r, wire.SignatureHeader),
		}
		release()
		if code != http.StatusOK {
			w.WriteHeader(code)
			return
		}
		ctx, cancel := web.UntilClosing(r)
		defer cancel()
		var next *pb.FetchEnvelopeResponse
		stream, err := lane.FetchEnvelope(ctx, request)
		if err == nil {
			next, err = stream.Recv()
		}
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set(wire.SignatureHeader, next.Signature)
			w.Header().Set(lanefetch.TicketHeader, next.Ticket)
			w.Header().Set("Traceparent", next.Traceparent)
			_, _ = w.Write(next.Envelope)
		case errors.Is(err, io.EOF):
			w.WriteHeader(http.StatusNoContent)
		case status.Code(err) == codes.NotFound:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
}
