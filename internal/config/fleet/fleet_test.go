package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// load reads a directory of files, given as names and contents in turn.
func load(t *testing.T, files ...string) (*fleet.Fleet, error) {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		Check(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	return fleet.Load(dir)
}

func TestARecordMeansTheSameHoweverItIsSaved(t *testing.T) {
	const clean = "id: harbour\nimage: reg.test/portal\npinnedImageTag: \"1.10\"\nupdatePolicy: Continuous\n" +
		"pinDigest: false\n"
	want := Must(load(t, "a.yaml", clean))(t).Hash()
	for name, files := range map[string][]string{
		"CRLF and BOM":    {"a.yaml", "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")},
		"unquoted 1.10":   {"a.yaml", strings.ReplaceAll(clean, `"`, "")},
		"letter case":     {"A.YML", strings.NewReplacer("id:", "ID:", "Continuous", "continuous", "false", "FALSE").Replace(clean)},
		"empty documents": {"a.yaml", "---\n# nothing\n---\n" + clean + "---\n", "b.yaml", ""},
		"in a list":       {"a.yaml", "- " + strings.ReplaceAll(clean, "\n", "\n  ")},
		"from defaults":   {"a.yaml", "id: harbour\npinDigest: no", "defaults.yaml", strings.NewReplacer("id: harbour", "", "false", "true").Replace(clean)},
	} {
		if got, err := load(t, files...); err != nil || got.Hash() != want {
			t.Errorf("%s: a different fleet, %v", name, err)
		}
	}
}

func TestMistakesNameFileLineAndCause(t *testing.T) {
	aliasBomb := "- &a [" + strings.Repeat("1,", 2000) + "]\n- [" + strings.Repeat("*a,", 2000) + "]"
	for content, want := range map[string]string{
		"id: a\npinedImageTag: x":                    `a.yaml:2: unknown setting "pinedImageTag"`,
		"id: a\nimage: reg.test/portal:1.0":          "a.yaml:2: image must be",
		"id: a\n---\nid: A":                          `a.yaml:3: id "A" is taken`,
		"id: a\nID: b":                               "a.yaml:2: ID is set twice",
		"id: a\nexecutor:\n  timeout: 90":            "a.yaml:3: timeout must be a duration",
		"id: a\nexecutor: {command: {name: ../sh}}":  "a.yaml:2: executor.command.name",
		"id: a\ncontrolLaneKeySecret: fleet":         "a.yaml:2: controlLaneKeySecret cannot be the fleet secret",
		"id: a\napproval: {quorum: 2, approvers: b}": "can never be met",
		"id: a\nsettings: {ControlLane__Key: x}":     "no place for secrets",
		"id: a\nlabels: &a [*a]":                     "a.yaml:1: a file may nest 32 deep",
		aliasBomb:                                    "counting what aliases stand for",
		"id: a\nlabels:\n\tb: c":                     "line 3 is indented with a tab",
		"id: a\nlabels:\n  ring:\u00a0early":         "a no-break space after the colon",
		"id:\u00a0a\nurl: b":                         "line 1 has a no-break space",
		"id: a\nlabels: {ring: a, Ring: b}":          `a.yaml:2: labels "Ring" and "ring" differ only in letter case`,
		"id: a\nlabels:\n\tring: b":                  "a.yaml:3: not valid YAML",
	} {
		if _, err := load(t, "a.yaml", content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", content, err, want)
		}
	}
}

func TestLabelsSelectInAnyLetterCase(t *testing.T) {
	record := Must(load(t, "a.yaml", "{id: a, labels: {Ring: Main}}"))(t).Get("a")
	if !record.Matches(map[string]string{"ring": "main"}) ||
		record.Matches(map[string]string{"ring": "main", "team": ""}) {
		t.Errorf("%v is selected wrongly", record.Labels)
	}
}

func TestThePairingIsDerivedFromTheRegistrysOwner(t *testing.T) {
	records := Must(load(t, "a.yaml", `
- {id: hub, registry: {host: Reg.test, validationUrl: "https://hub.test/validate"}}
- {id: derived, image: reg.test/portal}
- {id: similar, image: eu.reg.test/portal}
- {id: own, image: reg.test/portal, registry: {validationUrl: "https://own.test/"}}
- {id: written, image: reg.test/portal, settings: {SelfUpdate__RegistryValidationUrl: "https://written.test/"}}
`))(t)
	for id, want := range map[string]string{"derived": "https://hub.test/validate", "similar": "", "own": "https://own.test/", "written": "https://written.test/"} {
		settings, _, err := records.AgentSettings(records.Get(id), "")
		if got := settings["SelfUpdate:RegistryValidationUrl"]; err != nil || got != want {
			t.Errorf("%s: %q, %v, want %q", id, got, err, want)
		}
	}
}

func TestAMistakeInTheDefaultsIsBlamedOnThemOnce(t *testing.T) {
	_, err := load(t, "defaults.yaml", "\nimage: reg.test/web:1.0", "a.yaml", "[{id: a}, {id: b}, {id: c}]")
	if err == nil || strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), "defaults.yaml:2: image") {
		t.Errorf("got %v", err)
	}
}

func TestARecordCanSwitchADefaultOff(t *testing.T) {
	records := Must(load(t,
		"defaults.yaml", "{image: reg.test/web, migration: {job: cronjob/migrate}}",
		"a.yaml", "{id: a, migration: Off, executor: {command: {name: roll}}}",
	))(t)
	if migration := records.Get("a").Migration; migration != nil {
		t.Errorf("it has the migration %v", migration)
	}
}

func TestValidateNamesTheSubfoldersThatItDoesNotRead(t *testing.T) {
	p := Prepare(t, "")
	Check(t, os.Mkdir(filepath.Join(p.Dir.Fleet(), "europe"), 0o700))
	Contains(t, p.Succeed("validate"), "europe")
}

func TestThePublishedSchemaIsCurrent(t *testing.T) {
	if ReadFile(t, "../../../docs/record.schema.json") != Prepare(t, "").Succeed("schema") {
		t.Error("run `go run ./cmd/fleetlane schema >docs/record.schema.json`")
	}
}
