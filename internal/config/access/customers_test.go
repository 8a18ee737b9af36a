package access_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/fleetlane/fleetlane/internal/config/access"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func loadRules(t *testing.T, content string) (*access.Rules, string, error) {
	path := filepath.Join(t.TempDir(), "access.yaml")
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	rules, err := access.Load(path)
	return rules, path, err
}

func TestMistakesInCustomers(t *testing.T) {
	for content, cause := range map[string]string{
		"customers: [{name: birch}]":                                                                   "needs labels",
		"customers: [{name: birch, labels: {a: b}, role: viewer}]":                                     "unknown setting",
		"customers: [{name: birch, labels: {a: b}}, {name: Birch, labels: {a: c}}]":                    "listed twice",
		"customers: [{name: birch, labels: {a: b}, timeZone: Berlin}]":                                 "Europe/Berlin",
		"customers: [{name: birch, labels: {a: b}, email: \"a@b.test\\nBcc: c@d.test\"}]":              "is not an address",
		"{groups: [{name: g, role: viewer}], customers: [{name: birch, labels: {a: b}, groups: [g]}]}": "also has a role",
		"{people: [{name: ann, role: viewer}], customers: [{name: b, labels: {a: b}, signIn: [Ann]}]}": "also has a role",
		"vendor: {logo: ../../pki/grant.key.png}":                                                      "beside this one",
	} {
		_, _, err := loadRules(t, content)
		Contains(t, fmt.Sprint(err), "access.yaml:1", cause)
	}
}

func TestAnInstallThatTwoCustomersSelectIsNobodys(t *testing.T) {
	rules, _, err := loadRules(
		t,
		"customers: [{name: birch, labels: {customer: birch}}, {name: reseller, labels: {region: north}}]",
	)
	Check(t, err)
	if owner := rules.CustomerOf(map[string]string{"customer": "birch", "region": "north"}); owner != nil {
		t.Errorf("it is %s's", owner.Name)
	}
	if owner := rules.CustomerOf(map[string]string{"Customer": "Birch"}); owner == nil || owner.Name != "birch" {
		t.Errorf("it is %v's", owner)
	}
}

func TestACustomersTokenHoldsNoRoleAndCanBeRevoked(t *testing.T) {
	_, path, err := loadRules(
		t,
		"\ufeffpeople: [{name: it, role: admin}]\r\nCustomers:\r\n  - {name: Birch, labels: {customer: birch}}\r\n",
	)
	Check(t, err)
	token := Must(access.CreateCustomerToken(path, "it", "birch", 0))(t)
	rules := Must(access.Load(path))(t)
	if p := Must(rules.Authenticate(t.Context(), token))(t); p.Customer == nil || p.On(nil) != 0 || p.Person() != "it" {
		t.Errorf("it stands for %+v", p)
	}
	Must(access.RevokeTokens(path, rules.Tokens()[0].Owner, ""))(t)
	if _, err := Must(access.Load(path))(t).Authenticate(t.Context(), token); err == nil {
		t.Error("it still works")
	}
}
