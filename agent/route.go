package agent

import (
	"fmt"
	"strings"

	"github.com/fleetlane/fleetlane/wire"
)

// mode is who applies an update.
type mode string

const (
	modeSelfPatch   mode = "SelfPatch"
	modeControlLane mode = "ControlLane"
	modeDetectOnly  mode = "DetectOnly"
)

// The ways to the control plane.
const (
	routePost  = "Post"
	routeLocal = "Local"
	routeNone  = "None"
)

// route is how an announcement reaches the control plane.
type route struct {
	kind string
	// url is set whenever a valid one is declared, even if the route lacks something else.
	url string
	// secretKey names the setting that signs.
	secretKey string
	// missing says what the route None lacks. It names settings, never their values.
	missing string
}

func chooseMode(mayPatch, ableToPatch bool, r route) mode {
	switch {
	case mayPatch && ableToPatch:
		return modeSelfPatch
	case r.kind != routeNone:
		return modeControlLane
	}
	return modeDetectOnly
}

// destination is where the route leads, without a query, which may hold a credential.
func (r route) destination() string {
	if r.kind == routeLocal {
		return "local"
	}
	url, _, _ := strings.Cut(r.url, "?")
	return url
}

// inboxURL returns the declared inbox and the setting that declares it. The
// URL is empty if that setting is invalid; it does not fall back to the next.
func inboxURL(s Settings) (url, key string) {
	url = s.Get(keyInboxURL)
	key = keyInboxURL
	if url == "" {
		url = hookURL(s.Get(keyReportTo), wire.TargetBuilds)
		key = keyReportTo
		if s.Get(key) == "" {
			return "", ""
		}
	}
	if !wire.ValidURL(url) {
		return "", key
	}
	return url, key
}

func hookURL(base, target string) string {
	return strings.TrimRight(base, "/") + wire.HookPath + target
}

// chooseRoute finds the way to the control plane. A declared inbox is
// exclusive: with one, even a broken one, the install never hands over to itself.
func chooseRoute(s Settings, hasLocalInbox bool) route {
	url, urlKey := inboxURL(s)
	none := func(format string, args ...any) route {
		return route{kind: routeNone, url: url, missing: fmt.Sprintf(format, args...)}
	}
	secretKey, listed := localTarget(s)
	switch {
	case s.Get(keyDeployment) == "":
		return none("%s is not set, so the control plane could not tell who is asking", keyDeployment)
	case url != "" && s.Get(keyInboxSecret) != "":
		return route{kind: routePost, url: url, secretKey: keyInboxSecret}
	case url != "":
		return none("%s names an inbox, but %s is not set", urlKey, keyInboxSecret)
	case urlKey != "":
		return none(
			"neither %s nor %s gives an inbox: the one in use must be an http or https URL without a user name",
			keyInboxURL,
			keyReportTo,
		)
	case !listed || !hasLocalInbox:
		return none("neither %s nor %s is set", keyInboxURL, keyReportTo)
	case secretKey == "":
		return none("the inbox target %s has no SecretConfigKey, so it could verify nothing", wire.TargetBuilds)
	case s.Get(secretKey) == "":
		return none("the inbox target %s takes its secret from %s, which is not set", wire.TargetBuilds, secretKey)
	}
	return route{kind: routeLocal, secretKey: secretKey}
}

// localTarget looks for the announcements' target among the install's own.
func localTarget(s Settings) (secretKey string, listed bool) {
	for _, entry := range s.Children(keyInboxTargets) {
		if target, _ := wire.NormalizeTarget(s.Get(entry)); target == wire.TargetBuilds {
			return s.Get(entry + ":SecretConfigKey"), true
		}
	}
	return "", false
}
