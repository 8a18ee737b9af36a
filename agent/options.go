package agent

import (
	"encoding"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

// The names of the settings that more than one place needs.
const (
	keyDeployment    = "Hosting:Deployment"
	keyInboxURL      = "Hosting:ControlInbox:Url"
	keyInboxSecret   = "Hosting:ControlInbox:Secret"
	keyReportTo      = "Hosting:ReportTo"
	keyFleetSecret   = "Hosting:PlatformWebhookSecret"
	keyInboxTargets  = "WebhookInbox:Targets"
	keyRegistry      = "SelfUpdate:Registry"
	keyRepository    = "SelfUpdate:PortalRepository"
	keyVersion       = "SelfUpdate:CurrentVersion"
	keyValidationURL = "SelfUpdate:RegistryValidationUrl"
	keyCatalogs      = "PluginCatalog:Registries"
)

// options are one reading of the settings, with the typed ones parsed.
type options struct {
	Settings
	connect bool
	// installed is the version that runs. Only a check finds it out.
	installed      string
	scheme         tags.Scheme
	defaultChannel tags.Channel

	canPatch, allowUnverified                          bool
	checkEvery, coalesce, minRollInterval, reportEvery time.Duration
}

func (a *Agent) options() (options, error) {
	s, err := a.cfg.Settings()
	if err != nil {
		return options{}, err
	}
	o := options{Settings: s, scheme: tags.Semver, defaultChannel: tags.Stable}
	o.canPatch = true
	o.checkEvery = time.Hour
	o.coalesce = time.Minute
	o.minRollInterval = time.Hour
	o.reportEvery = time.Hour
	return o, errors.Join(
		s.parse("SelfUpdate:Versioning", &o.scheme),
		s.parse("SelfUpdate:DefaultPolicy", &o.defaultChannel),
		s.parse(keyConnect, (*flag)(&o.connect)),
		s.parse("SelfUpdate:CanPatch", (*flag)(&o.canPatch)),
		s.parse("SelfUpdate:AllowUnverifiedRoll", (*flag)(&o.allowUnverified)),
		s.parse("SelfUpdate:SafetyNetCheckInterval", (*span)(&o.checkEvery)),
		s.parse("SelfUpdate:EventCoalesceWindow", (*span)(&o.coalesce)),
		s.parse("SelfUpdate:MinRollInterval", (*span)(&o.minRollInterval)),
		s.parse("Hosting:ReportInterval", (*span)(&o.reportEvery)),
	)
}

// parse leaves the default in place when the setting is blank.
func (s Settings) parse(name string, into encoding.TextUnmarshaler) error {
	if value := s.Get(name); value != "" {
		if err := into.UnmarshalText([]byte(value)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// watching reports whether the install has set self-update up at all.
func (o options) watching() bool { return o.Get(keyRegistry)+o.Get(keyRepository) != "" }

func (o options) repository() string { return o.Get(keyRegistry) + "/" + o.Get(keyRepository) }

// image leaves out a version's build metadata, which a tag cannot hold.
func (o options) image(version string) string {
	tag, _, _ := strings.Cut(version, "+")
	return image.Ref{Repository: o.repository(), Tag: tag}.String()
}

type flag bool

func (f *flag) UnmarshalText(text []byte) error {
	value, err := strconv.ParseBool(strings.ToLower(string(text)))
	if err != nil {
		return errors.New("must be true or false")
	}
	*f = flag(value)
	return nil
}

// span is a duration as Go or .NET spells it.
type span time.Duration

var timeSpan = regexp.MustCompile(`^(-)?(?:(\d{1,4})\.)?(\d\d?):(\d\d?)(?::(\d\d?(?:\.\d+)?))?$`)

func (s *span) UnmarshalText(text []byte) error {
	value := strings.ToLower(string(text))
	if m := timeSpan.FindStringSubmatch(value); m != nil {
		days, _ := strconv.Atoi(m[2])
		value = fmt.Sprintf("%s%dh%sh%sm0%ss", m[1], 24*days, m[3], m[4], m[5])
	}
	duration, err := time.ParseDuration(value)
	if err != nil {
		return errors.New("must be a duration such as 90s, 1h or 01:00:00")
	}
	*s = span(duration)
	return nil
}
