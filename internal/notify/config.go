// Package notify tells people's tools what happened: Slack incoming webhooks, Standard Webhooks, and mail.
//
// A notice is queued in the transaction that causes it, and sent until it is
// taken. So it may arrive twice, with the same id, but is not lost in a crash.
package notify

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/wire"
)

// The events.
const (
	Waiting    = "waiting"
	Refused    = "refused"
	Failed     = "failed"
	Done       = "done"
	Silent     = "silent"
	Changed    = "changed"
	BreakGlass = "break-glass"
	Down       = "down"
	// Answered is a customer's consent, deferral or withdrawal.
	Answered = "answered"
	// Started and Cancelled are told only of members.
	Started   = "started"
	Cancelled = "cancelled"
)

// Member is the subject of the notices that only a target with `members` gets.
const Member = "member"

var events = []string{Waiting, Refused, Failed, Done, Silent, Changed, BreakGlass, Down, Answered, Started, Cancelled}

// target is one receiver. Slack and Secret name files in the secret directory.
type target struct {
	Name    string            `yaml:"name"`
	Slack   string            `yaml:"slack"`
	Email   string            `yaml:"email"`
	Webhook string            `yaml:"webhook"`
	Secret  string            `yaml:"secret"`
	Events  []string          `yaml:"events"`
	Labels  map[string]string `yaml:"labels"`
	// Members adds a notice for each step of each member of a release.
	Members bool `yaml:"members"`
}

// Config is one reading of notifications.yaml. It never changes.
type Config struct {
	targets map[string]target
	smtp    *smtp
	hash    string
}

// Hash covers the file.
func (c *Config) Hash() string { return c.hash }

// Load reads the file at path, which may be missing.
func Load(path string) (*Config, error) {
	var doc struct {
		Targets []target `yaml:"targets"`
		SMTP    *smtp    `yaml:"smtp"`
	}
	root, hash, err := yamlfile.Optional(path, &doc)
	if err != nil {
		return nil, err
	}
	c := &Config{targets: map[string]target{}, smtp: doc.SMTP, hash: hash}
	var problems []error
	if c.smtp != nil {
		if err := c.smtp.check(); err != nil {
			problems = append(problems, root.At("smtp").Errorf("%w", err))
		}
	}
	for i, t := range doc.Targets {
		if err := c.add(t); err != nil {
			problems = append(problems, root.At("targets").Items()[i].Errorf("%w", err))
		}
	}
	return c, errors.Join(problems...)
}

func (c *Config) add(t target) error {
	for i, event := range t.Events {
		t.Events[i] = strings.ToLower(event)
		if !slices.Contains(events, t.Events[i]) {
			return fmt.Errorf("event %q is not one of %s", event, strings.Join(events, ", "))
		}
	}
	switch _, taken := c.targets[t.Name]; {
	case keyring.CheckName(t.Name) != nil || taken:
		return errors.New("a target needs a name of its own, of letters, digits, '.', '_' and '-'")
	case t.Email != "" && (t.Slack+t.Webhook+t.Secret != "" || !isAddress(t.Email) || c.smtp == nil):
		return errors.New("email must be one address, goes with no slack or webhook, and needs smtp in this file")
	case t.Email == "" && ((t.Slack == "") == (t.Webhook == "") || (t.Webhook == "") != (t.Secret == "")):
		return errors.New("a target needs either slack, or webhook and secret, or email")
	case t.Email == "" && keyring.CheckName(t.Slack+t.Secret) != nil:
		return errors.New("slack and secret name a file in notify/; the value does not belong here")
	case t.Members && t.Webhook == "":
		return errors.New("members needs a webhook, since a release may have thousands")
	case t.Webhook != "" && !wire.ValidURL(t.Webhook):
		return errors.New("webhook must be an http or https URL without a user name")
	}
	c.targets[t.Name] = t
	return nil
}

func (t target) wants(event string, labelSets []map[string]string) bool {
	alarming := event == BreakGlass || event == Down // These go to whoever wants failures, too.
	wanted := len(t.Events) == 0 || slices.Contains(t.Events, event) || alarming && slices.Contains(t.Events, Failed)
	return wanted &&
		slices.ContainsFunc(labelSets, func(labels map[string]string) bool { return label.Match(t.Labels, labels) })
}

// maxMembers bounds those that one notice names.
const maxMembers = 1000

// copyOf returns a notice as the target gets it: with the members that its labels select, if it is a webhook.
func (t target) copyOf(n *stored.Notice) *stored.Notice {
	own := proto.CloneOf(n)
	own.Members = slices.DeleteFunc(own.Members, func(m *stored.NoticeMember) bool {
		return t.Webhook == "" || !label.Match(t.Labels, m.Labels)
	})
	own.MemberCount = int32(len(own.Members))
	own.Members = own.Members[:min(len(own.Members), maxMembers)]
	return own
}
