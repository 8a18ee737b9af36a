package manifest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetlane/fleetlane/internal/helm/values"
)

// shortestSecret keeps a value such as "1" from hiding every number.
const shortestSecret = 4

var (
	// secretName matches a path that passes through a name for secrets, or that ends in a name for keys.
	secretName = anyOf(`(?i)`, `
		(pass(word|wd|phrase|code)?|pwd|secret|token|credential|salt|connection_?string|dsn)s?($|[.[])
		(key(_?base)?|pin)s?(\[\d+\])?$`, ``)
	urlPassword = regexp.MustCompile(`://[^:/@\s]*:(\S+)@`)
)

// Secrets takes the secrets that it knows of out of Helm's errors. Those are free text, which cannot be
// shown by the rules for a plan's values. Each entry is true for a text to hide, and false for one to leave whole.
type Secrets map[string]bool

// AddResources takes in the values of each Secret, in both their spellings.
// It spares the images, since a gap in one that plans show would give the hidden word away.
func (s Secrets) AddResources(resources Resources) {
	for _, r := range resources {
		for _, ref := range r.Images() {
			if strings.Contains(ref.Repository, "/") && !s[ref.Repository] {
				s[ref.Repository] = false
			}
		}
		if r.Kind != "secret" {
			continue
		}
		for _, value := range r.json.Get("stringData").Map() {
			s.add(value.String())
		}
		for _, value := range r.json.Get("data").Map() {
			decoded, _ := base64.StdEncoding.DecodeString(value.String()) // The encoded form is hidden anyway.
			s.add(value.String())
			s.add(string(decoded))
		}
	}
}

// AddValues takes in those of a release's values whose names suggest a secret, and the passwords in URLs.
func (s Secrets) AddValues(tree map[string]any) {
	leaves := values.Leaves(tree)
	for path, value := range leaves {
		var variable string // An environment variable has its name beside its value.
		if parent, ok := strings.CutSuffix(path, ".value"); ok {
			variable, _ = leaves[parent+".name"].(string)
		}
		_, isSwitch := value.(bool)
		if !isSwitch && (secretName.MatchString(path) || secretName.MatchString(variable)) {
			s.add(spell(value))
		}
		if password := urlPassword.FindStringSubmatch(spell(value)); password != nil {
			s.add(password[1])
		}
	}
}

// AddAll takes in every value of a tree, whatever its name.
func (s Secrets) AddAll(tree map[string]any) {
	for _, value := range values.Leaves(tree) {
		if _, isSwitch := value.(bool); !isSwitch {
			s.add(spell(value))
		}
	}
}

// add also takes in each line, since a template may indent them, and the forms that a template or an error may give it.
func (s Secrets) add(secret string) {
	quoted := strconv.Quote(secret)
	inJSON, _ := json.Marshal(secret) // It is text.
	forms := []string{
		secret,
		base64.StdEncoding.EncodeToString([]byte(secret)),
		url.QueryEscape(secret),
		quoted[1 : len(quoted)-1],
		string(inJSON[1 : len(inJSON)-1]),
	}
	for _, form := range append(forms, strings.Split(secret, "\n")...) {
		if form = strings.TrimSpace(form); len(form) >= shortestSecret && len(secret) >= shortestSecret {
			s[form] = true
		}
	}
}

// Hide returns text without the secrets.
func (s Secrets) Hide(text string) string {
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	var pairs []string
	for _, known := range slices.SortedFunc(maps.Keys(s), longestFirst) {
		if s[known] {
			pairs = append(pairs, known, hidden)
		} else {
			pairs = append(pairs, known, known)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
