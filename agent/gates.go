package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	agentv1 "github.com/fleetlane/fleetlane/gen/fleetlane/agent/v1"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
)

const (
	// combos is keyed by tag.
	combos ledger.Table[*agentv1.Combo] = "combos"

	// gateTimeout bounds the search among candidates, and each gate on the one chosen.
	gateTimeout = time.Minute
)

// Availability says whether everything deployed in the install can run on a release.
type Availability struct {
	Available bool
	// Packages names those that cannot.
	Packages []string
	// Advisories are shown, and hold nothing.
	Advisories []string
}

// ComboVerdict says whether the installed modules pass against a release.
type ComboVerdict string

// Any other value counts as ComboNotVerifiable.
const (
	ComboGreen         ComboVerdict = "Green"
	ComboRed           ComboVerdict = "Red"
	ComboNotVerifiable ComboVerdict = "NotVerifiable"
)

// Combo is the result of testing the installed modules against a release.
type Combo struct {
	Verdict        ComboVerdict
	FailingModules []string
	Caveats        []string
}

func comboOf(c *agentv1.Combo) Combo {
	return Combo{ComboVerdict(c.GetVerdict()), c.GetFailingModules(), c.GetCaveats()}
}

func (c Combo) is(verdict ComboVerdict) bool {
	return strings.EqualFold(strings.TrimSpace(string(c.Verdict)), string(verdict))
}

var errBadTag = errors.New("tag must be up to 128 letters, digits, '.', '_' and '-'")

// RecordCombo stores the verdict for a tag. Nothing waives a red one but a later verdict.
func (a *Agent) RecordCombo(ctx context.Context, tag string, combo Combo) error {
	if !tags.Valid(tag) {
		return errBadTag
	}
	return a.ledger.Update(ctx, func(tx *ledger.Tx) error {
		combos.Put(tx, tag, &agentv1.Combo{
			Verdict:        string(combo.Verdict),
			FailingModules: combo.FailingModules,
			Caveats:        combo.Caveats,
		})
		return nil
	})
}

// passGates chooses among candidates, newest first, and runs both gates on the
// choice. If it passes, the result has no verdict yet and its message holds remarks.
func (c checkRun) passGates(ctx context.Context, candidates []string) (result Result, passed bool) {
	// If none is acceptable, the newest is chosen, so that its hold is reported.
	result.Tag = candidates[0]
	search, cancel := context.WithTimeout(ctx, gateTimeout)
	defer cancel()
	for i := 0; i < len(candidates) && len(candidates) > 1 && search.Err() == nil; i++ {
		recorded, _ := combos.Read(search, c.ledger, candidates[i]) // The choice is checked again below.
		if !comboOf(recorded).is(ComboRed) && c.available(search, candidates[i]).hold == "" {
			result.Tag = candidates[i]
			break
		}
	}

	for _, gate := range []struct {
		verdict Verdict
		run     func(context.Context, string) ruling
	}{{Held, c.available}, {ComboBlocked, c.combo}} {
		ctx, cancel := context.WithTimeout(ctx, gateTimeout)
		r := gate.run(ctx, result.Tag)
		cancel()
		if r.hold != "" {
			return Result{
				Verdict: gate.verdict,
				Tag:     result.Tag,
				Message: fmt.Sprintf("%s is held: %s", result.Tag, r.hold),
			}, false
		}
		if r.unverified != "" {
			result.Unverified = true
			r.remarks = append([]string{"UNVERIFIED: " + r.unverified}, r.remarks...)
		}
		for _, remark := range r.remarks {
			result.Message += "; " + remark
		}
	}
	return result, true
}

// ruling is a gate's answer: no with a hold, yes with neither, or a pass that nobody verified.
type ruling struct {
	hold, unverified string
	remarks          []string
}

func named(names []string, otherwise string) string {
	return cmp.Or(strings.Join(names, ", "), otherwise)
}

func (c checkRun) available(ctx context.Context, tag string) ruling {
	const key, enforcing = "SelfUpdate:AvailabilityUrl", "PreWarm:PrebuiltBundleRoot"
	gate := c.cfg.Availability
	if gate == nil && c.options.Get(key) != "" {
		gate = func(ctx context.Context, tag string) (Availability, error) { return c.askAvailability(ctx, key, tag) }
	}
	switch {
	case gate == nil && c.options.Get(enforcing) == "":
		return ruling{}
	case gate == nil && c.options.allowUnverified:
		return ruling{unverified: "SelfUpdate:AllowUnverifiedRoll waives the missing availability gate"}
	case gate == nil:
		return ruling{
			hold: fmt.Sprintf("availability is indeterminate, because %s enforces the gate and %s is not set",
				enforcing, key),
		}
	}
	answer, err := gate(ctx, tag)
	switch {
	case err != nil:
		return ruling{hold: fmt.Sprintf("availability is indeterminate: %v", err)}
	case !answer.Available:
		return ruling{hold: named(answer.Packages, "something deployed") + " cannot run on it"}
	}
	return ruling{remarks: answer.Advisories}
}

func (c checkRun) askAvailability(ctx context.Context, key, tag string) (Availability, error) {
	_, body, err := c.askApplication(ctx, key, map[string]string{"tag": tag, "image": c.options.image(tag)})
	if err != nil {
		return Availability{}, err
	}
	var answer struct {
		Available            *bool
		Packages, Advisories []string
	}
	if json.Unmarshal(body, &answer) != nil || answer.Available == nil {
		return Availability{}, fmt.Errorf(`%s did not answer with "available": true or false`, key)
	}
	return Availability{*answer.Available, answer.Packages, answer.Advisories}, nil
}

func (c checkRun) combo(ctx context.Context, tag string) ruling {
	recorded, err := combos.Read(ctx, c.ledger, tag)
	if err != nil {
		return ruling{hold: fmt.Sprintf("its recorded combo verdict cannot be read: %v", err)}
	}
	combo := comboOf(recorded)
	if c.cfg.Combo != nil {
		// An answer that says nothing does not replace one that did.
		if fresh, err := c.cfg.Combo(ctx, tag); err != nil {
			c.log.WarnContext(ctx, "the combo gate cannot tell", "tag", tag, "error", err)
		} else if fresh.is(ComboGreen) || fresh.is(ComboRed) {
			combo = fresh
			if err := c.RecordCombo(ctx, tag, fresh); err != nil {
				c.log.WarnContext(ctx, "cannot record the combo verdict", "tag", tag, "error", err)
			}
		}
	}
	switch {
	case combo.is(ComboRed):
		return ruling{hold: named(combo.FailingModules, "the installed modules") + " failed against it"}
	case combo.is(ComboGreen):
		return ruling{remarks: combo.Caveats}
	}
	return ruling{unverified: "no combo verdict clears it", remarks: combo.Caveats}
}
