package manifest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"testing"
)

// shown returns what a plan says of a value that appears at %s in a resource.
func shown(t *testing.T, resource, value string, public ...string) string {
	t.Helper()
	before := parse(t, fmt.Sprintf(resource, "null"))
	after := parse(t, fmt.Sprintf(resource, strconv.Quote(value)))
	sentence := strings.TrimSuffix(sentences(before, after, public)[0], ".")
	_, to, _ := strings.Cut(sentence, " -> ")
	return cmp.Or(to, hidden)
}

const (
	inVariable   = `{apiVersion: apps/v1, kind: Deployment, spec: {containers: [{env: [{name: SETTING, value: %s}]}]}}`
	inPassword   = `{apiVersion: apps/v1, kind: Deployment, spec: {containers: [{env: [{name: SMTP_PASS, value: %s}]}]}}`
	inArgument   = `{apiVersion: apps/v1, kind: Deployment, spec: {containers: [{args: [%s]}]}}`
	inProbe      = `{apiVersion: apps/v1, kind: Deployment, spec: {containers: [{livenessProbe: {httpGet: {path: %s}}}]}}`
	inImage      = `{apiVersion: apps/v1, kind: Deployment, spec: {containers: [{image: %s}]}}`
	inLabel      = `{apiVersion: v1, kind: Service, metadata: {labels: {helm.sh/chart: %s}}}`
	inAnnotation = `{apiVersion: v1, kind: Service, metadata: {annotations: {example.com/name: %s}}}`
	inConfigMap  = `{apiVersion: v1, kind: ConfigMap, data: {key: %s}}`
	inFile       = `{apiVersion: v1, kind: ConfigMap, data: {app.yaml: %s}}`
	inCustom     = `{apiVersion: example.com/v1, kind: Database, spec: {name: %s}}`
	inSecret     = `{apiVersion: v1, kind: Secret, stringData: {level: %s}}`
)

func TestWhatAPlanShowsOfAValue(t *testing.T) {
	for _, c := range []struct{ resource, value, want string }{
		{inVariable, "debug", "debug"},
		{inVariable, "30s", "30s"},
		{inVariable, "512Mi", "512Mi"},
		{inVariable, "v1.10.2", "v1.10.2"},
		{inVariable, "", `""`},
		{inVariable, "123456", hidden},
		{inVariable, "changeme", hidden},
		{inVariable, "https://api.example.com", "https://api.example.com"},
		{inVariable, "postgres://app:pw@db:5432/app?x=1", "postgres://(hidden)@db:5432/(hidden)"},
		{inVariable, "https://hooks.example.com/T0/B0/xyz", "https://hooks.example.com/(hidden)"},
		{inVariable, "postgres://app:12/34@db", hidden},
		{inVariable, "postgres://app:p@ss@db", hidden},
		{inVariable, "pbul://o.token", hidden},
		{inPassword, "https://token.example.com", hidden},
		{strings.Replace(inPassword, "SMTP_PASS", "DB_PASSWORD_ADMIN", 1), "1234", hidden},
		{`{apiVersion: example.com/v1, kind: Database, spec: {credentials: {admin: %s}}}`, "1234", hidden},
		{inPassword, "1234", hidden},
		{inPassword, "false", "false"},
		{inImage, "r.test/acme/changeme:1", "r.test/acme/changeme:1"},
		{inLabel, "portal-2.0.0", "portal-2.0.0"},
		{inFile, "workers: 4\nuser: ann\npin: 1234\n  log.level = \"warn\"", `workers: 4, (hidden), log.level = "warn"`},
		{inSecret, "debug", hidden},
	} {
		if got := shown(t, c.resource, c.value); got != c.want {
			t.Errorf("%q in %s is shown as %s, want %s", c.value, c.resource, got, c.want)
		}
	}
}

func TestARecordCanNameValuesAsPublicButNoneInASecret(t *testing.T) {
	const value = "max-age=31536000; includeSubDomains"
	for _, c := range []struct{ resource, public, want string }{
		{inVariable, "SETTING", value},
		{inVariable, "SET", hidden},
		{inAnnotation, "example.com/*", value},
		{inSecret, "*", hidden},
	} {
		if got := shown(t, c.resource, value, c.public); got != c.want {
			t.Errorf("with %s, %s shows %s", c.public, c.resource, got)
		}
	}
}

func TestNoEncodingBringsARandomSecretIntoAPlan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The test is seeded.
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	word := func() (word string) {
		for range 6 {
			word += string(letters[random.IntN(len(letters))])
		}
		return word
	}
	for range 40 {
		first, second := word(), word()
		secret := first + string(`@/:#?&= "`[random.IntN(9)]) + second
		encoded := base64.StdEncoding.EncodeToString([]byte(secret))
		for _, form := range []string{secret, encoded, url.QueryEscape(secret), strconv.Quote(secret)} {
			for _, around := range []string{"%s", "db://app:%s@db/x", "https://h/?t=%s", "--from=%s", "a: 1\nb: %s\n"} {
				for _, resource := range []string{inVariable, inArgument, inProbe, inAnnotation, inConfigMap, inFile, inCustom} {
					got := shown(t, resource, fmt.Sprintf(around, form))
					if strings.Contains(got, first) || strings.Contains(got, second) ||
						strings.Contains(got, encoded[:8]) {
						t.Fatalf("%q in %s is shown as %s", secret, resource, got)
					}
				}
			}
		}
	}
}
