package calls

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestAMessageHasNothingOfGRPCs(t *testing.T) {
	const refused = `connection error: desc = "transport: Error while dialing: dial tcp 127.0.0.1:1: connection refused"`
	for want, err := range map[string]error{
		"":           nil,
		"no":         status.Error(codes.FailedPrecondition, "no"),
		"asking: no": fmt.Errorf("asking: %w", status.Error(codes.FailedPrecondition, "no")),
		"a service cannot be reached (dial tcp 127.0.0.1:1: connection refused)": status.Error(codes.Unavailable, refused),
	} {
		if got := Message(err); got != want {
			t.Errorf("%v says %q, want %q", err, got, want)
		}
	}
}
