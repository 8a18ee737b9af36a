// Package pins keeps one pull request open on the records' repository, which moves the pins that are behind.
package pins

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// proposals has the one key latest.
const proposals ledger.Table[*stored.PinProposal] = "pin-proposals"

const (
	latest = "latest"
	// quiet is how long the pins must stay the same, so that a wave's members share a pull request.
	quiet = 5 * time.Second
	// retryPause follows a failure.
	retryPause  = time.Minute
	callTimeout = 2 * time.Minute
)

// Config is what a proposer needs.
type Config struct {
	*txn.Env
	// File is pins.yaml. While it names no repository, nothing is proposed.
	File      string
	Inventory *installs.Inventory
	// Operator is the control plane's own, or nil.
	Operator grpc.ClientConnInterface
}

// Proposer has the operator open and replace the pull request.
type Proposer struct {
	cfg     Config
	problem atomic.Pointer[string]
}

// New returns a proposer.
func New(cfg Config) *Proposer { return &Proposer{cfg: cfg} }

// Run proposes until ctx ends.
func (p *Proposer) Run(ctx context.Context) error {
	var before map[string]string
	for pause := quiet; retry.Sleep(ctx, pause); {
		pause = quiet
		target, err := fleet.LoadPinTarget(p.cfg.File)
		var pins map[string]string
		if err == nil && target.Repository != "" {
			pins, err = p.cfg.Inventory.PinsBehind(ctx)
		}
		if err == nil && pins != nil && before != nil && maps.Equal(pins, before) {
			if err = p.propose(ctx, pins); err != nil && status.Code(err) != codes.Unavailable {
				pause = retryPause
			}
		}
		before = pins
		p.problem.Store(nil)
		if err != nil {
			p.problem.Store(new(calls.Message(err)))
		}
	}
	return nil
}

// propose stores the name of a branch before the operator hears of it, so that no pull request is lost track of.
func (p *Proposer) propose(ctx context.Context, pins map[string]string) error {
	proposal, err := proposals.Read(ctx, p.cfg.Ledger, latest)
	if err != nil || proposal == nil && len(pins) == 0 {
		return err
	}
	store := func() error {
		return p.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
			proposals.Put(tx, latest, proposal)
			return nil
		})
	}
	if digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, pins))); digest != proposal.GetDigest() {
		next := &stored.PinProposal{Digest: digest, Branch: "fleetlane-pins-" + action.NewID()}
		if proposal != nil {
			next.Replaces = append(proposal.Replaces, proposal.Branch)
		}
		proposal = next
		if err := store(); err != nil {
			return err
		}
	}
	if proposal.Answered {
		return nil
	}
	if p.cfg.Operator == nil {
		return errors.New("the router has no address for the service called operator")
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := &meshpb.ProposePinsRequest{Branch: proposal.Branch, Pins: pins, Replaces: proposal.Replaces}
	answer, err := meshpb.NewPinServiceClient(p.cfg.Operator).ProposePins(call, request)
	if err != nil {
		return err
	}
	proposal.Answered = true
	proposal.Replaces = nil
	proposal.PullRequestUrl = answer.PullRequestUrl
	return store()
}

// Describe adds the pull request to a status, or why there is none.
func (p *Proposer) Describe(tx *ledger.Tx, response *pb.GetStatusResponse) {
	response.PinsPullRequestUrl = proposals.Get(tx, latest).GetPullRequestUrl()
	if problem := p.problem.Load(); problem != nil {
		response.PinsProblem = *problem
	}
}
