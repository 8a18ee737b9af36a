package runs

import (
	"io"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

func TestOperatorsComeAndGoWhileTheRouterRuns(t *testing.T) {
	operators := &remotes.Directory{}
	s := New(Config{Env: &txn.Env{}, Operators: operators, Remotes: remotes.New(remotes.Config{})})
	reachable := func() bool {
		_, err := s.performer("operator-eu")
		return err == nil
	}
	if reachable() {
		t.Error("an operator is known before it was added")
	}
	operators.Set("operator-eu", pb.NewOperatorServiceClient(nil))
	if !reachable() || !slices.Equal(operators.Names(), []string{"operator-eu"}) {
		t.Error("an operator that was added is not known")
	}
	operators.Remove("operator-eu")
	if reachable() {
		t.Error("an operator that was removed is still known")
	}
}

func TestWhichAnswersShowAForgottenRun(t *testing.T) {
	notFound := status.Error(codes.NotFound, "")
	for name, c := range map[string]struct {
		events uint64
		answer error
		want   bool
	}{
		"it never got the grant":       {0, notFound, false},
		"it had reported, and has not": {2, notFound, true},
		"its own ending is behind":     {2, io.EOF, true},
		"it says so itself":            {0, status.Error(codes.DataLoss, ""), true},
		"it cannot be reached":         {2, status.Error(codes.Unavailable, ""), false},
	} {
		if got := isForgotten(&stored.Action{RunSequence: c.events}, c.answer); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}
