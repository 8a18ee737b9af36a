package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fleetlane/fleetlane/wire"
)

// Forward is a rule that sends a target's deliveries on to an install.
type Forward struct {
	From string `yaml:"from"`
	// Events, unless empty, are the events that it applies to.
	Events     []string `yaml:"events"`
	Deployment string   `yaml:"deployment"`
	// Target is one of the install's ControlLane:EventTargets.
	Target string `yaml:"target"`
	Source string `yaml:"source"`
}

// Forwards returns the rules that apply to a delivery, at most one for each destination.
func (c *Config) Forwards(target, event string) (rules []Forward) {
	for _, rule := range c.forwards {
		same := func(other Forward) bool { return other.Deployment == rule.Deployment && other.Target == rule.Target }
		if rule.From == target && among(rule.Events, event) && !slices.ContainsFunc(rules, same) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (c *Config) addForward(rule Forward) error {
	rule.From, _ = wire.NormalizeTarget(rule.From)
	rule.Target, _ = wire.NormalizeTarget(rule.Target)
	rule.Source = cmp.Or(rule.Source, "github")
	switch {
	case c.Targets[rule.From].Secret == "" || ForInstances(rule.From):
		return fmt.Errorf("from %q must be one of this file's targets, with a secret, and not one of the installs'",
			rule.From)
	case !wire.ValidDeployment(rule.Deployment) || rule.Target == "":
		return errors.New("a rule needs an install, and a target there")
	case !wire.ValidEventName(rule.Source):
		return errors.New("source must be up to 64 letters, digits, '_', '.' and '-'")
	}
	c.forwards = append(c.forwards, rule)
	return nil
}
