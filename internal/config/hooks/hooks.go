// Package hooks reads inbox.yaml: which webhook targets exist, which secret signs
// each, and what is forwarded to installs.
package hooks

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/wire"
)

// Target is one path under /api/hooks/.
type Target struct {
	Name string `yaml:"name"`
	// Secret names the shared key. Exactly one of it and Unsigned is set.
	Secret   string `yaml:"secret"`
	Unsigned bool   `yaml:"unsigned"`
	// AcceptedEvents, unless empty, are the GitHub events that are stored.
	AcceptedEvents []string `yaml:"acceptedEvents"`
}

// ForInstances reports whether target is one of the two that installs post to.
func ForInstances(target string) bool {
	return target == wire.TargetBuilds || target == wire.TargetModules
}

// Accepts reports whether the target stores a delivery with this X-GitHub-Event.
func (t Target) Accepts(event string) bool {
	return strings.TrimSpace(event) == "" || among(t.AcceptedEvents, event)
}

// among reports whether event is listed, in any case. An empty list stands for all.
func among(events []string, event string) bool {
	return len(events) == 0 ||
		slices.ContainsFunc(events, func(e string) bool { return strings.EqualFold(e, strings.TrimSpace(event)) })
}

// Config is one reading of the file. It never changes.
type Config struct {
	// Targets are by normalised name.
	Targets  map[string]Target
	Quota    Quota
	forwards []Forward
	hash     string
}

// Hash covers the file.
func (c *Config) Hash() string { return c.hash }

// Load reads the file at path, which may be missing. The two targets that
// installs use exist unless the file redefines them.
func Load(path string) (*Config, error) {
	var doc struct {
		Targets []Target  `yaml:"targets"`
		Forward []Forward `yaml:"forward"`
		Quota   Quota     `yaml:"quota"`
	}
	doc.Quota = defaultQuota
	root, hash, err := yamlfile.Optional(path, &doc)
	if err != nil {
		return nil, err
	}
	c := &Config{Targets: map[string]Target{}, Quota: doc.Quota, hash: hash}
	var problems []error
	for i, target := range doc.Targets {
		if err := c.add(target); err != nil {
			problems = append(problems, root.At("targets").Items()[i].Errorf("%w", err))
		}
	}
	for _, name := range []string{wire.TargetBuilds, wire.TargetModules} {
		if _, defined := c.Targets[name]; !defined {
			c.Targets[name] = Target{Name: name, Secret: keyring.Fleet}
		}
	}
	for i, rule := range doc.Forward {
		if err := c.addForward(rule); err != nil {
			problems = append(problems, root.At("forward").Items()[i].Errorf("%w", err))
		}
	}
	return c, errors.Join(problems...)
}

func (c *Config) add(t Target) error {
	name, valid := wire.NormalizeTarget(t.Name)
	_, taken := c.Targets[name]
	switch badKey := keyring.CheckName(t.Secret); {
	case !valid:
		return fmt.Errorf("name %q must be a path with no empty or .. segment", t.Name)
	case taken:
		return fmt.Errorf("target %s is listed twice; keep one entry", name)
	case t.Unsigned == (t.Secret != ""):
		return fmt.Errorf("target %s needs either a secret or `unsigned: true`", name)
	case !t.Unsigned && badKey != nil:
		return fmt.Errorf("secret %w", badKey)
	}
	t.Name = name
	c.Targets[name] = t
	return nil
}
