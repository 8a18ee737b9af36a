// Package customers is the one service that a customer's people may call.
//
// Each answer is built field by field from the caller's own installs. Nothing of an action, a release or a plan
// is passed on as it is, since its text may name another customer.
package customers

import (
	"context"
	"sync"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	callsPerSecond = 5
	callBurst      = 100
)

// Config is what the service needs.
type Config struct {
	*txn.Env
	Approver meshpb.ConsentServiceClient
}

// Service implements [pb.CustomerServiceServer].
type Service struct {
	pb.UnimplementedCustomerServiceServer
	cfg Config
	// paces holds a *rate.Limiter for each customer.
	paces sync.Map
}

// New returns the service.
func New(cfg Config) *Service { return &Service{cfg: cfg} }

// admit returns the calling customer, unless they have made too many calls.
func (s *Service) admit(ctx context.Context) (*access.Customer, error) {
	customer := mesh.Caller(ctx).Customer
	pace, _ := s.paces.LoadOrStore(customer.Name, rate.NewLimiter(callsPerSecond, callBurst))
	if !pace.(*rate.Limiter).Allow() {
		return nil, status.Error(codes.ResourceExhausted, "there were too many requests; try again in a moment")
	}
	return customer, nil
}

// view reads the ledger, with the calling customer's records.
func (s *Service) view(ctx context.Context, see func(t txn.Txn, customer *access.Customer, own []*fleet.Record)) error {
	customer, err := s.admit(ctx)
	if err != nil {
		return err
	}
	s.cfg.Fleet.Get()
	return s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.cfg.In(tx)
		var own []*fleet.Record
		for _, record := range t.Records.Records {
			if t.Rules.Owns(customer, record.Labels) {
				own = append(own, record)
			}
		}
		see(t, customer, own)
		return nil
	})
}

// GetCustomer implements [pb.CustomerServiceServer].
func (s *Service) GetCustomer(ctx context.Context, _ *pb.GetCustomerRequest) (*pb.GetCustomerResponse, error) {
	customer, err := s.admit(ctx)
	if err != nil {
		return nil, err
	}
	return &pb.GetCustomerResponse{
		Customer: customer.Name,
		Person:   mesh.Caller(ctx).Person(),
		TimeZone: customer.TimeZone,
	}, nil
}

// ListCustomerInstalls implements [pb.CustomerServiceServer].
func (s *Service) ListCustomerInstalls(
	ctx context.Context,
	_ *pb.ListCustomerInstallsRequest,
) (*pb.ListCustomerInstallsResponse, error) {
	response := &pb.ListCustomerInstallsResponse{}
	return response, s.view(ctx, func(t txn.Txn, _ *access.Customer, own []*fleet.Record) {
		for _, record := range own {
			state := installs.State(t.Tx, record.ID)
			response.Installs = append(response.Installs, &pb.CustomerInstall{
				Id:          record.ID,
				Version:     installs.Shown(state).Tag,
				Health:      healthOf(record, state),
				ObserveTime: state.GetLookTime(),
			})
		}
	})
}

func healthOf(record *fleet.Record, state *stored.Deployment) string {
	look := installs.LastLook(state)
	switch {
	case state.GetLife() == installs.Retired:
		return "retired"
	case installs.Absent(state):
		return "not installed"
	case !record.Executor.Abilities().Observe || look.Readiness == nil || state.LookProblem != "":
		return "not seen"
	case look.Down():
		return "down"
	case !look.Readiness.Ready:
		return "starting"
	}
	return "running"
}
