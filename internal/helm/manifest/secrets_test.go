package manifest

import (
	"encoding/json"
	"testing"
)

func TestWhichValuesAreSecret(t *testing.T) {
	for text, secret := range map[string]bool{
		`{"db": {"password": "12345678"}}`:                        true,
		`{"db": {"password": 12345678}}`:                          true,
		`{"secrets": {"db": "12345678"}}`:                         true,
		`{"passwords": ["12345678"]}`:                             true,
		`{"apiKeys": ["12345678"]}`:                               true,
		`{"ConnectionStrings": {"main": "12345678"}}`:             true,
		`{"env": [{"name": "DB_PASSWORD", "value": "12345678"}]}`: true,
		`{"env": [{"name": "BUILD", "value": "12345678"}]}`:       false,
		`{"smtp": {"pass": "12345678"}}`:                          true,
		`{"secretKeyBase": "12345678"}`:                           true,
		`{"url": "postgres://app:12345678@db"}`:                   true,
		`{"keycloak": {"tag": "12345678"}}`:                       false,
	} {
		var tree map[string]any
		if err := json.Unmarshal([]byte(text), &tree); err != nil {
			t.Fatal(err)
		}
		secrets := Secrets{}
		secrets.AddValues(tree)
		if hides := secrets.Hide("12345678") == hidden; hides != secret {
			t.Errorf("%s is hidden: %v", text, hides)
		}
	}
}

func TestAnErrorLosesASecretInEachFormAndKeepsItsImages(t *testing.T) {
	secrets := Secrets{}
	secrets.AddResources(parse(t, `{kind: Pod, spec: {containers: [{image: "r.test/acme/portal:1"}]}}`))
	secrets.AddValues(map[string]any{"password": "portal", "token": "a&b c"})
	got := secrets.Hide(`r.test/acme/portal:1 portal a%26b+c a\u0026b c YSZiIGM=`)
	if want := "r.test/acme/portal:1 (hidden) (hidden) (hidden) (hidden)"; got != want {
		t.Errorf("got %s", got)
	}
}
