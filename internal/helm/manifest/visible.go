package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/match"
)

// Every viewer reads plans, and a chart can put a password anywhere, in any encoding. So a plan
// does not look for secrets. It hides every value, except those that one of these rules shows:
//
//  1. The field has a meaning that Kubernetes fixes, such as an image, a port or a label.
//  2. The value is too plain to be a secret: a switch, a small number, a version or a common word,
//     under a name that suggests none. So is a line of a file that sets such a value.
//  3. It is a URL of a well-known kind under such a name, of which the scheme and the host are shown.
//  4. The record names it as public.
//
// No rule applies within a Secret. None depends on what the secrets are, so that hiding gives none away.

const (
	hidden = "(hidden)"
	absent = "(none)"
)

// anyOf matches a whole text, or the end of a path, that is one of the patterns, which white space separates.
func anyOf(before, patterns, after string) *regexp.Regexp {
	return regexp.MustCompile(before + "(" + strings.Join(strings.Fields(patterns), "|") + ")" + after)
}

var (
	// freeMap matches a path within a map whose names are the chart's own, and so say nothing of their values.
	freeMap = anyOf(`(^|\.)`, `annotations data binaryData parameters options volumeAttributes`, `\.`)
	// commonField is fixed in all kinds, and builtInField in those of Kubernetes itself.
	commonField  = regexp.MustCompile(`^(apiVersion|metadata\.(namespace|labels\..*)|spec\.replicas)$|\.image$`)
	builtInField = anyOf(`(^|\.)`, `
		(labels|matchLabels|nodeSelector|selector|limits|requests)\..*
		name namespace kind apiVersion type key operator effect topologyKey fieldPath
		imagePullPolicy restartPolicy concurrencyPolicy dnsPolicy schedule timeZone
		\w*[pP]ort protocol scheme hosts? pathType mountPath subPath medium sizeLimit accessModes
		(secret|claim|service|serviceAccount|storageClass|ingressClass|priorityClass|runtimeClass)Name
		\w+Seconds runAsUser runAsGroup fsGroup add drop verbs resources apiGroups policyTypes cidr`, `(\[\d+\])?$`)
	builtInGroup = regexp.MustCompile(`^(v1|[a-z]+/\w+|[a-z.]+\.k8s\.io/\w+)$`)

	plainValue = anyOf(`(?i)^`, `
		-?\d{1,5}(\.\d{1,3})?(%|ms|s|m|h|d|[kmgt]i?b?)? v?\d{1,4}\.\d{1,4}\.\d{1,4}(-(alpha|beta|rc)\.?\d{0,3})?
		true false yes no on off enabled? disabled? always never auto none all
		trace debug info notice warn(ing)? error fatal critical json text logfmt
		prod(uction)? staging dev(elopment)? https? tcp udp grpc`, `$`)
	settingLine = regexp.MustCompile(`^[\s-]*"?([A-Za-z][A-Za-z_.-]*)"?\s*[:=]\s*["']?([^\s"',;]+)["']?[,;]?\s*$`)
	// secretWord errs on the side of hiding, since that only costs an approver a plain value.
	secretWord = regexp.MustCompile(`(?i)pass|pwd|secret|token|credential|salt|key|(\b|_)pin`)
	// hostScheme matches the schemes whose URLs name a machine. Some others have a token in its place.
	hostScheme = anyOf(
		`^`,
		`https? wss? grpcs? postgres(ql)? mysql mariadb mongodb rediss? amqps? nats smtps? ldaps? s3 tcp db`,
		`[+:]`,
	)
	// plainURL does not match where an unescaped password could pass for the host.
	plainURL = regexp.MustCompile(`^([a-z][a-z0-9+.-]*://)([^@/?#\s]*@)?([\w.-]+(?::\d{1,5})?)(/?|[/?][^@\s]*)$`)
)

// field is one value of a resource, with what the rules ask about it.
type field struct {
	present bool
	text    string
	isText  bool
	// suspect is true if its name, or any on the way to it, suggests a secret.
	suspect bool
	// public is true if rule 1 or 4 shows it, or it is empty.
	public bool
}

// lastName matches the last name of a path, and the indexes after it.
var lastName = regexp.MustCompile(`(?s)((?:[^.\[\\]|\\.)*)(\[\d+\])*$`)

func (r Resource) field(at place, public []string) field {
	path := at.path
	own := strings.ReplaceAll(lastName.FindStringSubmatch(path)[1], `\.`, ".")
	name := cmp.Or(r.variable(path), own)
	f := field{present: at.present, suspect: secretWord.MatchString(path + " " + name)}
	switch value := at.value.(type) {
	case nil:
		f.text = "null"
	case map[string]any:
		f.text = "{}"
	case []any:
		f.text = "[]"
	default:
		f.text = spell(value)
		_, f.isText = value.(string)
	}
	fixed := commonField.MatchString(path) || r.builtIn() && builtInField.MatchString(path)
	named := slices.ContainsFunc(public, func(pattern string) bool { return match.Match(name, pattern) })
	_, holds := at.size()
	f.public = holds || at.value == nil || named || fixed && !freeMap.MatchString(path)
	return f
}

// variable returns the name that stands beside a value, as that of an environment variable does, or "".
func (r Resource) variable(path string) string {
	parent, isValue := strings.CutSuffix(path, "].value")
	if !isValue {
		return ""
	}
	name, _ := r.fields[parent+"].name"].(string)
	return name
}

func spell(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// show returns as much of a value of one line as the rules allow.
func (f field) show() string {
	switch {
	case !f.present:
		return absent
	case f.text == "":
		return `""`
	case f.public, isPlain(f.text, f.suspect):
		return f.text
	}
	url := plainURL.FindStringSubmatch(f.text)
	if url == nil || f.suspect || !hostScheme.MatchString(url[1]) {
		return hidden
	}
	scheme, user, host, rest := url[1], url[2], url[3], url[4]
	if user != "" {
		user = hidden + "@"
	}
	if len(rest) > 1 {
		rest = rest[:1] + hidden
	}
	return scheme + user + host + rest
}

// showLinesBeyond returns as much as the rules allow of the lines that another text lacks.
func (f field) showLinesBeyond(other field) string {
	if !f.present {
		return absent
	}
	shared := map[string]bool{"": true}
	for line := range strings.SplitSeq(other.text, "\n") {
		shared[line] = shared[line] || other.present
	}
	var shown []string
	for line := range strings.SplitSeq(f.text, "\n") {
		setting := settingLine.FindStringSubmatch(line)
		switch {
		case shared[line]:
		case f.public, setting != nil && isPlain(setting[2], f.suspect || secretWord.MatchString(setting[1])):
			shown = append(shown, strings.TrimSpace(line))
		default:
			shown = append(shown, hidden)
		}
	}
	return cmp.Or(strings.Join(slices.Compact(shown), ", "), "(no such line)")
}

func isPlain(value string, suspect bool) bool {
	isSwitch := value == "true" || value == "false"
	return isSwitch || plainValue.MatchString(value) && !suspect
}
