package fleet_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// The hashes are those that the first release computes.
func TestRecordsKeepTheirReleasedHashes(t *testing.T) {
	for _, c := range []struct{ record, hash, runHash string }{
		{"id: a", "2ccc7e0056df1b70", "35032fdbeaa8b668"},
		{`{id: a, image: reg.test/portal, health: {url: "https://a.test", timeout: 1m}, migration: {job: migrate},
		   executor: {kubernetes: {context: eu, namespace: a, workloads: [deployment/web]}}}`, "fa26dc4cfde3a819", "a58ce9357104af74"},
		{"{id: a, executor: {command: {name: roll}}}", "230d8d8836a3926c", "f35de0ff38cc1667"},
		{"{id: a, executor: {github: {repository: acme/infra, workflow: roll.yml, ref: main}}}", "23bacdfc34ccf3b6", "006cb7bb9693847b"},
	} {
		r := Must(load(t, "a.yaml", c.record))(t).Get("a")
		if !strings.HasPrefix(r.Hash, "sha256:"+c.hash) || !strings.HasPrefix(r.RunHash(), c.runHash) {
			t.Errorf("%s\nhas the hashes %s and %s", c.record, r.Hash, r.RunHash())
		}
	}
}

// releasedFields is never added to.
var releasedFields = map[string]string{
	"Record": `ID Image PinnedImageTag UpdatePolicy Pattern Versioning RequireCIGreen PinDigest URL Labels
		AnnouncementKeySecret ControlLaneKeySecret Approval Executor Maintenance Health Rollback Migration SilentAfter
		Registry Settings`,
	"Approval":   "Quorum Approvers SelfApproval Unattended ExpiresAfter",
	"Executor":   "Operator Timeout Kubernetes Command GitHub",
	"Kubernetes": "Context Namespace Workloads AllowGitOps",
	"Command":    "Name",
	"GitHub":     "Repository Workflow Ref",
	"Health":     "URL Timeout",
	"Migration":  "Job Irreversible",
	"Registry":   "Host ValidationURL",
}

func TestANewFieldLeavesTheHashAloneUntilItIsSet(t *testing.T) {
	var check func(reflect.Type)
	check = func(settings reflect.Type) {
		if settings.Kind() == reflect.Pointer {
			settings = settings.Elem()
		}
		released, known := releasedFields[settings.Name()]
		if !known {
			return
		}
		for field := range settings.Fields() {
			tag := field.Tag.Get("json")
			if field.IsExported() && !slices.Contains(strings.Fields(released), field.Name) && tag != ",omitzero" &&
				tag != "-" {
				t.Errorf(`%s.%s needs the tag json:",omitzero"`, settings.Name(), field.Name)
			}
			check(field.Type)
		}
	}
	check(reflect.TypeFor[fleet.Record]())
}
