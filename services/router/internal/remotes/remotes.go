// Package remotes knows the way to each operator. For those that dial out, it keeps invitations
// and keys, admits their connections, hands them their records, and says which are away.
package remotes

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// table is keyed by name.
const table ledger.Table[*stored.RemoteOperator] = "remote-operators"

const (
	defaultInvitation = 24 * time.Hour
	longestInvitation = 30 * 24 * time.Hour
)

// Config is what admitting operators needs.
type Config struct {
	*txn.Env
	Approver  pb.ApprovalServiceClient
	Operators *Directory
	// Peers are the services that the router dials itself, by name.
	Peers map[string]grpc.ClientConnInterface
	// Identity is what remote operators know the router by.
	Identity *mesh.Identity
	Tracing  trace.TracerProvider
	// Revoked is called in the transaction in which somebody revokes an operator.
	Revoked func(t txn.Txn, operator, actor string)
}

// Remotes admits the operators that dial out. It implements [pb.RemoteServiceServer].
type Remotes struct {
	pb.UnimplementedRemoteServiceServer
	cfg Config

	// changing orders joins and revocations, so that no connection slips in after its key was forgotten.
	changing sync.Mutex

	mu sync.Mutex
	// known has every operator that is invited or has joined, by name.
	known map[string]*remote
	// greeting has the means to end each connection that has not said who it is, oldest first.
	greeting []*context.CancelFunc
}

// New returns the part of the router that admits operators.
func New(cfg Config) *Remotes { return &Remotes{cfg: cfg, known: map[string]*remote{}} }

// Run keeps the connected operators' records current, and notes when each was seen, until ctx ends.
func (r *Remotes) Run(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return r.storeSightings(ctx) })
	retry.Until(ctx, "watching assignments", r.watchAssignments)
	return group.Wait()
}

// InviteOperator implements [pb.RemoteServiceServer].
func (r *Remotes) InviteOperator(
	ctx context.Context,
	request *pb.InviteOperatorRequest,
) (*pb.InviteOperatorResponse, error) {
	cfg := r.cfg
	name := request.Name
	life := cmp.Or(request.ValidFor.AsDuration(), defaultInvitation)
	if request.Offline {
		life = cmp.Or(request.ValidFor.AsDuration(), longestInvitation)
	}
	switch {
	case service.Kind(name) != service.Operator || name == service.Operator:
		return nil, status.Error(
			codes.InvalidArgument,
			"the name must be operator- and then lower-case letters, digits and dashes",
		)
	case life < 0 || life > longestInvitation:
		return nil, status.Error(codes.InvalidArgument, "an invitation lasts at most 30 days")
	case cfg.Peers[name] != nil:
		return nil, status.Errorf(
			codes.FailedPrecondition,
			"the router dials %s itself; remove its --peer, or choose another name",
			name,
		)
	}
	signed, err := cfg.Approver.GetAssignment(ctx, &pb.GetAssignmentRequest{})
	if err != nil {
		return nil, err
	}
	invitation := tunnel.Invitation{
		Name:        name,
		Secret:      rand.Text(),
		TrustDomain: cfg.Identity.TrustDomain(),
		Authorities: cfg.Identity.Authorities(),
		GrantKey:    signed.Assignment.GetKey(),
		Offline:     request.Offline,
	}
	expiry := timestamppb.New(cfg.Clock().Add(life))
	r.changing.Lock()
	defer r.changing.Unlock()
	err = cfg.Ledger.Update(context.WithoutCancel(ctx), func(tx *ledger.Tx) error {
		entry := cmp.Or(
			table.Get(tx, name),
			&stored.RemoteOperator{Operator: &pb.RemoteOperator{Name: name, Offline: request.Offline}},
		)
		if entry.Operator.Offline != request.Offline {
			return status.Errorf(codes.FailedPrecondition, "%s is reached in another way; revoke it first", name)
		}
		entry.InvitationHash = hashText(invitation.Secret)
		if request.Offline {
			entry.SiteId = bundle.SiteID(entry.InvitationHash)
		}
		entry.Operator.InvitationExpireTime = expiry
		table.Put(tx, name, entry)
		revoked.Delete(tx, name)
		auditOperator(tx, "invited", mesh.Caller(ctx).Name, entry.Operator)
		tx.OnCommit(func() { r.remember(entry.Operator) })
		return nil
	})
	return &pb.InviteOperatorResponse{Invitation: invitation.Encode(), ExpireTime: expiry}, err
}

func noOperator(name string) error {
	return status.Errorf(codes.NotFound, "there is no remote operator %.100q", name)
}

func hashText(s string) []byte {
	sum := sha256.Sum256([]byte(s))
	return sum[:]
}

func auditOperator(tx *ledger.Tx, event, actor string, o *pb.RemoteOperator) {
	tx.Audit(
		&pb.AuditEntry{
			Event:   "operator." + event,
			Actor:   actor,
			Details: map[string]string{"operator": o.Name, "key": o.Key},
		},
	)
	tx.Wake(txn.TopicChange)
}

// errStranger is the same for every cause, so that it tells a stranger nothing of which names there are.
var errStranger = tunnel.RefusedError(
	"the control plane does not know this operator: its invitation is used, expired " +
		"or replaced, or it was revoked; ask for a new invitation",
)

// admit decides whether the holder of a key is the operator that it says it is, and spends its invitation.
func (r *Remotes) admit(ctx context.Context, hello tunnel.Hello, key string) error {
	cfg := r.cfg
	now := cfg.Clock()
	if service.Kind(hello.Name) != service.Operator || cfg.Peers[hello.Name] != nil {
		return errStranger
	}
	entry, err := table.Read(ctx, cfg.Ledger, hello.Name)
	if err != nil {
		return err
	}
	o := entry.GetOperator()
	invited := subtle.ConstantTimeCompare(hashText(hello.Secret), entry.GetInvitationHash()) == 1 &&
		now.Before(o.InvitationExpireTime.AsTime())
	switch {
	case o.GetOffline():
		return errStranger
	case invited:
	case o.GetKey() != key:
		return errStranger
	case o.AwaitsReadmission:
		return errNotReadmitted
	default:
		return nil
	}
	o.AwaitsReadmission = false
	entry.InvitationHash = nil
	o.InvitationExpireTime = nil
	o.Key = key
	o.JoinTime = timestamppb.New(now)
	o.LastSeenTime = o.JoinTime
	o.Version = versionOf(hello)
	return cfg.Ledger.Update(context.WithoutCancel(ctx), func(tx *ledger.Tx) error {
		table.Put(tx, o.Name, entry)
		auditOperator(tx, "joined", o.Name, o)
		return nil
	})
}

func versionOf(hello tunnel.Hello) string { return text.Clip(text.Line(hello.Version), 64) }

// RevokeOperator implements [pb.RemoteServiceServer].
func (r *Remotes) RevokeOperator(
	ctx context.Context,
	request *pb.RevokeOperatorRequest,
) (*pb.RevokeOperatorResponse, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	err := r.cfg.Ledger.Update(context.WithoutCancel(ctx), func(tx *ledger.Tx) error {
		entry := table.Get(tx, request.Name)
		if entry == nil {
			return noOperator(request.Name)
		}
		table.Delete(tx, request.Name)
		noteRevocation(r.cfg.In(tx), request.Name, mesh.Caller(ctx).Name)
		auditOperator(tx, "revoked", mesh.Caller(ctx).Name, entry.Operator)
		r.cfg.Revoked(r.cfg.In(tx), request.Name, mesh.Caller(ctx).Name)
		return nil
	})
	if err == nil {
		r.forget(request.Name)
	}
	return &pb.RevokeOperatorResponse{}, err
}

// ListOperators implements [pb.RemoteServiceServer].
func (r *Remotes) ListOperators(
	ctx context.Context,
	request *pb.ListOperatorsRequest,
) (*pb.ListOperatorsResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	records := r.cfg.Fleet.Get()
	response := &pb.ListOperatorsResponse{}
	return response, r.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		if page.After == "" {
			response.Missing = r.missing(tx, records)
		}
		entries := table.Scan(tx, ledger.Range{After: page.After})
		response.Operators, response.NextPageToken = paging.Fill(
			page,
			entries,
			func(entry *stored.RemoteOperator) *pb.RemoteOperator {
				entry.Operator.Deployments = int32(len(records.Of(entry.Operator.Name)))
				r.describe(entry.Operator)
				if entry.Operator.AwaitsReadmission {
					entry.Operator.Problem = readmissionProblem(entry.Operator.Name)
				}
				return entry.Operator
			},
		)
		return nil
	})
}
