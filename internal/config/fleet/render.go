package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// AgentSettings returns what the records say an install's agent should be
// told. It holds no secret: keys maps each secret setting to the name of its key.
func (f *Fleet) AgentSettings(r *Record, reportTo string) (settings, keys map[string]string, err error) {
	settings = map[string]string{
		"Hosting:Deployment":       r.ID,
		"SelfUpdate:CanPatch":      "false",
		"SelfUpdate:DefaultPolicy": string(r.UpdatePolicy),
		"SelfUpdate:Versioning":    string(r.Versioning),
	}
	set := func(name, value string) {
		if value != "" {
			settings[name] = value
		}
	}
	set("Hosting:ReportTo", reportTo)
	set("SelfUpdate:DefaultPattern", r.Pattern)
	if r.ControlLaneKeySecret != "" && r.URL == "" {
		set("ControlLane:Connect", "true")
	}
	if r.Image != "" {
		registry, path := image.Split(r.Image)
		set("SelfUpdate:Registry", registry)
		set("SelfUpdate:PortalRepository", path)
	}
	for name, value := range r.Settings {
		name = strings.ReplaceAll(name, "__", ":")
		maps.DeleteFunc(settings, func(derived, _ string) bool { return strings.EqualFold(derived, name) })
		settings[name] = value
	}
	const validation = "SelfUpdate:RegistryValidationUrl"
	if _, written := lookup(settings, validation); !written {
		registry, _ := lookup(settings, "SelfUpdate:Registry")
		url, err := f.validationURL(r, registry)
		if err != nil {
			return nil, nil, err
		}
		set(validation, url)
	}

	announcer := cmp.Or(r.AnnouncementKeySecret, keyring.Fleet)
	keys = map[string]string{"Hosting:ControlInbox:Secret": announcer, "Hosting:ModuleReportSecret": announcer}
	if r.ControlLaneKeySecret != "" {
		keys["ControlLane:Key"] = r.ControlLaneKeySecret
	}
	return settings, keys, nil
}

func lookup(settings map[string]string, name string) (string, bool) {
	for key, value := range settings {
		if strings.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}

// validationURL derives the pairing from the record that owns the registry's host, unless r states its own.
func (f *Fleet) validationURL(r *Record, registry string) (string, error) {
	host, valid := image.Host(registry)
	owns := func(r *Record) bool {
		declared, _ := image.Host(r.Registry.Host)
		return valid && declared == host
	}
	if r.Registry.ValidationURL != "" && (r.Registry.Host == "" || owns(r)) {
		return r.Registry.ValidationURL, nil
	}
	var owner *Record
	for _, other := range f.Records {
		if !owns(other) {
			continue
		}
		if owner != nil && owner.Registry.ValidationURL != other.Registry.ValidationURL {
			return "", fmt.Errorf(
				"%s and %s give different validation URLs for the registry %s; "+
					"keep one, or write registry.validationUrl on %s",
				owner.Source,
				other.Source,
				host,
				r.ID,
			)
		}
		owner = other
	}
	return cmp.Or(owner, &Record{}).Registry.ValidationURL, nil
}
