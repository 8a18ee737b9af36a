// Package channels reads channels.yaml: the repositories that the control plane watches, and how it releases their tags.
package channels

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/web/loopback"
)

// Target is the inbox target whose deliveries wake the channels, if inbox.yaml has it.
const Target = "Registry/Pushes"

const (
	defaultInterval = 5 * time.Minute
	// leastInterval spares a registry that is not on this machine.
	leastInterval = 10 * time.Second
)

// Channel is one repository that is watched, for some or all of its installs.
type Channel struct {
	Name  string `yaml:"name"`
	Image string `yaml:"image"`
	// Select, unless empty, limits it to some of the repository's installs.
	Select string        `yaml:"select"`
	Every  time.Duration `yaml:"every"`
	Waves  []Wave        `yaml:"waves"`
	// FollowPins rolls a record whose pin moves.
	FollowPins bool `yaml:"followPins"`
	// Operator lists the repository, with its own credentials.
	Operator string `yaml:"operator"`

	// earlier are the channels before it that have the same repository.
	earlier []Channel
}

// Wave is written as for --wave.
type Wave struct{ *pb.Wave }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (w *Wave) UnmarshalText(text []byte) (err error) {
	if w.Wave, err = release.ParseWave(string(text)); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

// Config is one reading of the file. It never changes.
type Config struct {
	Channels []Channel `yaml:"channels"`
	hash     string
}

// Hash covers the file.
func (c *Config) Hash() string { return c.hash }

// Get returns the channel with a name.
func (c *Config) Get(name string) (Channel, bool) {
	i := slices.IndexFunc(c.Channels, func(channel Channel) bool { return channel.Name == name })
	if i < 0 {
		return Channel{}, false
	}
	return c.Channels[i], true
}

// Load reads the file at path, which may be missing.
func Load(path string) (*Config, error) {
	c := &Config{}
	root, hash, err := yamlfile.Optional(path, c)
	if err != nil {
		return nil, err
	}
	c.hash = hash
	var problems []error
	for i := range c.Channels {
		if err := c.Channels[i].complete(c.Channels[:i]); err != nil {
			problems = append(problems, root.At("channels").Items()[i].Errorf("%w", err))
		}
	}
	return c, errors.Join(problems...)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)

// complete fills in the defaults, and checks the rest.
func (c *Channel) complete(earlier []Channel) error {
	c.Every = cmp.Or(c.Every, defaultInterval)
	c.Operator = cmp.Or(c.Operator, service.Operator)
	if len(c.Waves) == 0 {
		c.Waves = []Wave{{&pb.Wave{}}}
	}
	least := leastInterval
	registry, _ := image.Split(c.Image)
	if loopback.Host((&url.URL{Host: registry}).Hostname()) {
		least = time.Second
	}
	c.earlier = slices.DeleteFunc(slices.Clone(earlier), func(other Channel) bool {
		return !image.Ref{Repository: c.Image}.In(other.Image)
	})
	_, malformed := selector.ParseStatic(c.Select)
	switch {
	case !validName.MatchString(c.Name):
		return fmt.Errorf("name %q must be up to 63 letters, digits, '.', '_' and '-'", c.Name)
	case !image.ValidRepository(c.Image):
		return errors.New("image must be a repository without a tag")
	case slices.ContainsFunc(earlier, func(other Channel) bool { return other.Name == c.Name }):
		return errors.New("an earlier channel has this name; keep one")
	case slices.ContainsFunc(c.earlier, Channel.takesAll):
		return errors.New("an earlier channel has this image, and takes all its installs; give that one a select")
	case malformed != nil:
		return fmt.Errorf("select is wrong: %w", malformed)
	case c.Every < least:
		return fmt.Errorf("every must be at least %s for this registry", least)
	case service.Kind(c.Operator) != service.Operator:
		return fmt.Errorf("operator %q must be operator or operator-NAME", c.Operator)
	}
	sample := &pb.Release{Id: "sample", Image: c.Image, ImageTag: "sample", Reason: "sample", Waves: c.NewWaves()}
	if err := release.Check(sample); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

// NewWaves returns the waves for a new release.
func (c Channel) NewWaves() (waves []*pb.Wave) {
	for _, wave := range c.Waves {
		waves = append(waves, proto.CloneOf(wave.Wave))
	}
	return waves
}

// RecordsIn returns the channel's own among a fleet's records.
func (c Channel) RecordsIn(all *fleet.Fleet) []*fleet.Record {
	isOwn := c.Filter()
	return slices.DeleteFunc(slices.Clone(all.Records), func(r *fleet.Record) bool {
		return !image.Ref{Repository: c.Image}.In(r.Image) || r.Executor.Name() == "" || !isOwn(r.AsInstall())
	})
}

// Filter returns what tells the channel's own among the installs of its repository. Each belongs to
// the first channel whose select and waves may take it. The result serves one goroutine.
func (c Channel) Filter() func(selector.Install) bool {
	own := c.mayTake()
	var earlier []func(selector.Install) bool
	for _, other := range c.earlier {
		earlier = append(earlier, other.mayTake())
	}
	return func(in selector.Install) bool {
		return own(in) &&
			!slices.ContainsFunc(earlier, func(takes func(selector.Install) bool) bool { return takes(in) })
	}
}

func (c Channel) mayTake() func(selector.Install) bool {
	selection, waves := c.selectors()
	return func(in selector.Install) bool {
		return selection.Matches(in) &&
			slices.ContainsFunc(waves, func(wave selector.Selector) bool { return wave.MayMatch(in) })
	}
}

func (c Channel) takesAll() bool {
	selection, waves := c.selectors()
	return selection.IsEmpty() && slices.ContainsFunc(waves, selector.Selector.IsEmpty)
}

// selectors ignores errors, since all were checked when they were read.
func (c Channel) selectors() (selection selector.Selector, waves []selector.Selector) {
	selection, _ = selector.ParseStatic(c.Select)
	for _, wave := range c.Waves {
		s, _ := release.SelectorOf(wave.Wave)
		waves = append(waves, s)
	}
	return selection, waves
}
