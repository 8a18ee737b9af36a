package agent

import (
	"cmp"
	"context"
	"fmt"

	agentv1 "github.com/fleetlane/fleetlane/gen/fleetlane/agent/v1"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// selfUpdate has one row.
const selfUpdate ledger.Table[*stored.SelfUpdate] = "self-update"

const (
	selfUpdateKey = "state"
	maxPattern    = 256
)

func (a *Agent) state(ctx context.Context) (*stored.SelfUpdate, error) {
	return selfUpdate.Read(ctx, a.ledger, selfUpdateKey)
}

func (a *Agent) amendState(ctx context.Context, change func(*stored.SelfUpdate)) error {
	return a.ledger.Update(ctx, func(tx *ledger.Tx) error {
		state := cmp.Or(selfUpdate.Get(tx, selfUpdateKey), &stored.SelfUpdate{})
		change(state)
		selfUpdate.Put(tx, selfUpdateKey, state)
		return nil
	})
}

// note is amendState for bookkeeping, whose failure never blocks an update.
func (a *Agent) note(ctx context.Context, change func(*stored.SelfUpdate)) {
	if err := a.amendState(context.WithoutCancel(ctx), change); err != nil {
		a.log.WarnContext(ctx, "cannot record the self-update's state", "error", err)
	}
}

// seedPolicy stores the default policy, unless one is stored.
func (a *Agent) seedPolicy(o options) error {
	ctx := context.Background()
	if state, err := a.state(ctx); err != nil || state.GetPolicy() != nil {
		return err
	}
	return a.amendState(ctx, func(state *stored.SelfUpdate) {
		state.Policy = &agentv1.Policy{
			Policy:         string(o.defaultChannel),
			Pattern:        o.Get("SelfUpdate:DefaultPattern"),
			RequireCiGreen: new(true),
		}
	})
}

// Policy says which releases the install wants.
type Policy struct {
	// Channel is "Continuous", "Stable" or "None". Empty means "None".
	Channel string
	// Pattern matches whole tags in any case; * is any text and ? one
	// character. Without one, "Continuous" acts as "Stable".
	Pattern string
	// AllowEdge admits "edge" builds, which have not passed CI.
	AllowEdge bool
}

func policyOf(p *agentv1.Policy) Policy {
	return Policy{
		Channel:   p.GetPolicy(),
		Pattern:   p.GetPattern(),
		AllowEdge: p != nil && p.RequireCiGreen != nil && !*p.RequireCiGreen,
	}
}

// proto returns the policy as it is stored, or says what is wrong with it.
func (p Policy) proto() (*agentv1.Policy, error) {
	var channel tags.Channel
	if err := channel.UnmarshalText([]byte(cmp.Or(p.Channel, string(tags.None)))); err != nil {
		return nil, err
	}
	if len(p.Pattern) > maxPattern {
		return nil, fmt.Errorf("a pattern may have at most %d bytes", maxPattern)
	}
	return &agentv1.Policy{Policy: string(channel), Pattern: p.Pattern, RequireCiGreen: new(!p.AllowEdge)}, nil
}

// Policy returns the stored policy.
func (a *Agent) Policy(ctx context.Context) (Policy, error) {
	state, err := a.state(ctx)
	return policyOf(state.GetPolicy()), err
}

// SetPolicy stores a policy, and has [Agent.Run] check at once.
func (a *Agent) SetPolicy(ctx context.Context, p Policy) error {
	policy, err := p.proto()
	if err != nil {
		return err
	}
	if err := a.amendState(ctx, func(state *stored.SelfUpdate) { state.Policy = policy }); err != nil {
		return err
	}
	offer(a.triggers, triggerPolicy)
	return nil
}
