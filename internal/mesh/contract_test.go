package mesh_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/gen/openapi"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/testing/contract"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

var methods = contract.Methods("fleetlane.v1", "../../proto/http.yaml")

// A refusal comes at once, so patience only shortens calls that are let in.
const patience = 300 * time.Millisecond

// world is a control plane with one waiting action, and a connection from each identity to each service.
type world struct {
	*Plane
	waiting *pb.Action
	conns   map[[2]string]*grpc.ClientConn
}

func newWorld(t *testing.T) world {
	t.Parallel()
	w := world{Plane: Start(t, "id: harbour"), conns: map[[2]string]*grpc.ClientConn{}}
	w.waiting = w.Routed("harbour", "1.1.0", action.Awaiting)
	return w
}

func (w world) conn(as, to string) *grpc.ClientConn {
	if w.conns[[2]string{as, to}] == nil {
		w.conns[[2]string{as, to}] = w.Dial(as, to)
	}
	return w.conns[[2]string{as, to}]
}

// hosts returns the services that say they serve m.
func (w world) hosts(m contract.Method) (hosts []string) {
	for _, name := range service.WithLedger {
		health := grpc_health_v1.NewHealthClient(w.conn(service.Gateway, name))
		_, err := health.Check(
			w.T.Context(),
			&grpc_health_v1.HealthCheckRequest{Service: string(m.Parent().FullName())},
		)
		if err == nil {
			hosts = append(hosts, name)
		}
	}
	if len(hosts) == 0 {
		w.T.Fatalf("no service serves %s", m.FullName())
	}
	return hosts
}

// plausible fills the fields that name things with things that exist, and the rest with other.
func (w world) plausible(other string) func(string) string {
	return func(field string) string {
		return cmp.Or(
			map[string]string{"id": w.waiting.Id, "action_id": w.waiting.Id, "deployment": "harbour", "kind": "Roll", "service": service.Inbox}[field],
			other,
		)
	}
}

func always(text string) func(string) string { return func(string) string { return text } }

func TestEachMethodAdmitsOnlyWhomItsRuleNames(t *testing.T) {
	w := newWorld(t)
	type identity struct {
		certificate, token string
		role               access.Role
	}
	identities := []identity{
		{"stranger", "", 0},
		{"stranger", w.Admin.Token, 0},
		{service.Gateway, "flt_wrong", 0},
		{service.Router, w.Admin.Token, 0},
		{"operator-eu", "", 0},
	}
	for _, name := range service.All {
		identities = append(identities, identity{name, "", 0})
	}
	for role := access.Viewer; role <= access.Admin; role++ {
		Check(t, access.AddCertificate(w.Dir.Access(), "team-"+role.String(), role))
		identities = append(
			identities,
			identity{"team-" + role.String(), "", role},
			identity{service.Gateway, w.Person("a-"+role.String(), role).Token, role},
		)
	}
	for _, m := range methods {
		services, role := mesh.Rule(m.Path())
		if len(services) == 0 && role == 0 && m.Parent().Name() != "CustomerService" {
			t.Errorf("%s has no rule", m.FullName())
		}
		for _, host := range w.hosts(m) {
			for _, id := range identities {
				admitted := slices.Contains(services, service.Kind(id.certificate)) || role != 0 && id.role >= role
				wait := time.Minute
				if admitted {
					wait = patience
				}
				_, err := m.GRPC(
					mesh.WithBearer(t.Context(), id.token),
					w.conn(id.certificate, host),
					m.Request(always(""), 0),
					wait,
				)
				code := status.Code(err)
				if admitted == (code == codes.PermissionDenied || code == codes.Unauthenticated) ||
					code == codes.Unimplemented {
					t.Errorf("%s on the %s, as %s with the role %s: %v", m.FullName(), host, id.certificate, id.role,
						err)
				}
			}
		}
	}
}

func TestNoInputIsAnInternalError(t *testing.T) {
	w := newWorld(t)
	for _, m := range methods {
		services, _ := mesh.Rule(m.Path())
		as := append(services, service.Gateway)[0]
		for _, junk := range append(contract.Junk, strings.Repeat("x", 5<<20)) {
			for _, text := range []func(string) string{always(junk), w.plausible(junk)} {
				for _, n := range []int32{0, -1, math.MaxInt32} {
					ctx, cancel := context.WithTimeout(mesh.WithBearer(t.Context(), w.Admin.Token), 10*time.Second)
					_, err := m.GRPC(ctx, w.conn(as, w.hosts(m)[0]), m.Request(text, n), patience/10)
					cancel()
					if slices.Contains(
						[]codes.Code{codes.Internal, codes.Unknown, codes.Unavailable},
						status.Code(err),
					) {
						t.Errorf("%s with %.20q and %d: %.200v", m.FullName(), junk, n, err)
					}
					if len(junk) > 1<<20 {
						break
					}
				}
			}
		}
	}
}

func TestRESTAnswersAsGRPCDoes(t *testing.T) {
	w := newWorld(t)
	Check(t, contract.CheckOpenAPI(openapi.ControlPlane, methods))
	viewer := w.Person("vera", access.Viewer).Token
	for _, m := range methods {
		for _, token := range []string{"", viewer, w.Admin.Token} {
			for _, text := range []func(string) string{w.plausible(""), w.plausible("no such"), func(field string) string {
				return cmp.Or(map[string]string{"service": service.Inbox}[field], "no such")
			}} {
				request := m.Request(text, 0)
				if m.Verb == "" ||
					slices.ContainsFunc(
						regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(m.Route, -1),
						func(p []string) bool { return text(p[1]) == "" },
					) {
					continue
				}
				conn := w.conn(service.Gateway, w.hosts(m)[0])
				// A call that changes something answers differently the first time, so only the second counts.
				call := func() (proto.Message, error) {
					return m.GRPC(mesh.WithBearer(t.Context(), token), conn, request, time.Minute)
				}
				_, _ = call()
				before, beforeErr := call()
				got, err := m.REST(t.Context(), w.Admin.Server, token, request)
				after, afterErr := call()
				// An answer that differs each time, such as a signed one, can only be compared by its presence.
				same := proto.Equal(got, before) || !proto.Equal(before, after) && proto.Size(got) > 0
				if !same || fmt.Sprint(err) != fmt.Sprint(beforeErr) && fmt.Sprint(err) != fmt.Sprint(afterErr) {
					t.Errorf("%s(%v):\nREST: %.300v, %v\ngRPC: %.300v, %v", m.FullName(), request, got, err, before,
						beforeErr)
				}
			}
		}
	}
}
