package simulation

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

var findPlanted = flag.Bool("planted", false, "put known faults back in, one at a time, and see that walks find each")

// A plantedFault takes a fix out of the product. In its edit, FAULT is true in a run with that fault.
type plantedFault struct {
	file, old, edit string
	// claims are those that it should make untrue, as a regular expression.
	claims string
	// finder, in their place, is the package whose tests must find a fault in what the walks do not have, such as Helm.
	finder string
}

const routerParts = "services/router/internal/"

var plantedFaults = map[string]plantedFault{
	"new containers need not settle": {
		file:   "services/operator/internal/executor/rollout/settle.go",
		old:    "return s.length > 0 &&",
		edit:   "return !FAULT && s.length > 0 &&",
		claims: "an image that exits at once is never done",
	},
	"a Roll need not pass its stops": {
		file:   "internal/change/product/change.go",
		old:    "	if stops := r.Stops(scheme, from, to); len(stops) > 0 {",
		edit:   "	if stops := r.Stops(scheme, from, to); len(stops) > 0 && !FAULT {",
		claims: "no required stop is skipped",
	},
	"a crash spoils no trial": {
		file:   "internal/change/observe/trial.go",
		old:    "	if watch.Restarts > 0 {",
		edit:   "	if watch.Restarts > 0 && !FAULT {",
		claims: "a version that crashed on a canary is not promoted",
	},
	"a soak does not see its canary leave": {
		file:   routerParts + "releases/soak.go",
		old:    "	if !found {",
		edit:   "	if !found || FAULT {",
		claims: "a soak counts only time|no wave follows a soak",
	},
	"a soak counts time in which nobody looked": {
		file:   routerParts + "releases/soak.go",
		old:    "watch.Watched >= length",
		edit:   "(FAULT || watch.Watched >= length)",
		claims: "a soak counts only time|no wave follows a soak",
	},
	"pins are followed whatever became of the canary's": {
		file:   routerParts + "channels/pins.go",
		old:    "	isMoved := map",
		edit:   "	if FAULT { return p }; isMoved := map",
		claims: "no pin is followed unattended",
	},
	"a revert goes by the oldest workload": {
		file:   routerParts + "waves/revert.go",
		old:    "case m.Seen.Has(",
		edit:   "case !FAULT && m.Seen.Has(",
		claims: "no member of a release that is reverted",
	},
	"only the oldest workload can be flagged as blocked": {
		file:   routerParts + "installs/blocks.go",
		old:    "	suspects := append(",
		edit:   "	if FAULT { seen = nil }; suspects := append(",
		claims: "a blocked image is flagged",
	},
	"a deleted workload counts as running": {
		file:   routerParts + "installs/looks.go",
		old:    "if seen.Running.Equal(version.Of(state.Running)) {",
		edit:   "if FAULT && !seen.Running.Known() || seen.Running.Equal(version.Of(state.Running)) {",
		claims: "the oldest tag counts as running",
	},
	"an outside change stays flagged": {
		file:   routerParts + "installs/outside.go",
		old:    "|| knowsFromWhat)",
		edit:   "|| knowsFromWhat && !FAULT)",
		claims: "an outside change is flagged until it is put right",
	},
	"a cancelled release's versions follow the fleet": {
		file:   routerParts + "releases/releases.go",
		old:    "&& action.Open(a.Action.State) &&",
		edit:   "&& (FAULT || action.Open(a.Action.State)) &&",
		claims: "what a member came from never changes",
	},
	"authority over a release ends nowhere": {
		file:   "internal/change/release/authority.go",
		old:    "	return a.person.On(labels) >= a.role ||",
		edit:   "	return FAULT || a.person.On(labels) >= a.role ||",
		claims: "nobody changes an install beyond their labels",
	},
	"a plan shows the password in a URL": {
		file:   "internal/helm/manifest/visible.go",
		old:    `	if user != "" {`,
		edit:   `	if user != "" && !FAULT {`,
		finder: "../../internal/helm/manifest",
	},
	"a release's counts stay as they were at its end": {
		file:   routerParts + "releases/counts.go",
		old:    "	r.NotRolled = int32(",
		edit:   "	if FAULT && r.EndTime != nil { return 0 }; r.NotRolled = int32(",
		claims: "a release counts each member once",
	},
}

// faultVariable names the fault that a run of the overlaid program has.
const faultVariable = "FLEETLANE_TEST_FAULT"

// overlay writes the product's files with all faults planted, and returns the file that lists them for the compiler.
func overlay(t *testing.T) string {
	sources := map[string]string{}
	for name, fault := range plantedFaults {
		path := Must(filepath.Abs(filepath.Join("../..", fault.file)))(t)
		if sources[path] == "" {
			sources[path] = strings.Replace(ReadFile(t, path), "import (", `import planted "os"; import (`, 1)
		}
		if strings.Count(sources[path], fault.old) != 1 {
			t.Fatalf("%s must have %q once", fault.file, fault.old)
		}
		condition := fmt.Sprintf("(planted.Getenv(%q) == %q)", faultVariable, name)
		sources[path] = strings.Replace(sources[path], fault.old, strings.ReplaceAll(fault.edit, "FAULT", condition), 1)
	}
	dir := t.TempDir()
	replacements := map[string]string{}
	for path, source := range sources {
		replacements[path] = filepath.Join(dir, fmt.Sprint(len(replacements), ".go"))
		Check(t, os.WriteFile(replacements[path], []byte(source), 0o600))
	}
	list := filepath.Join(dir, "overlay.json")
	Check(t, os.WriteFile(list, encode(object{"Replace": replacements}), 0o600))
	return list
}

func TestWalksFindPlantedFaults(t *testing.T) {
	list := overlay(t)
	if !*findPlanted {
		t.Skip("each fault still has its place; -planted looks for them")
	}
	program := filepath.Join(Must(os.MkdirTemp(ownTempDir, "planted"))(t), "simulation")
	t.Cleanup(func() { Check(t, os.RemoveAll(filepath.Dir(program))) })
	peer.Succeed(t, nil, "go", "test", "-c", "-overlay", list, "-o", program)
	for name, fault := range plantedFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := []string{faultVariable + "=" + name}
			if fault.finder != "" {
				output, _ := peer.Exec(t, env, "go", "test", "-count=1", "-vet=off", "-overlay", list, fault.finder)
				Contains(t, output, "--- FAIL: ")
				return
			}
			output, _ := peer.Exec(t, env, program, "-test.run=RandomWalks$", "-steps=50000", "-history=0")
			if !regexp.MustCompile("it is untrue that (" + fault.claims + ")").MatchString(output) {
				t.Fatalf("the walks did not find it:\n%s", output)
			}
			t.Log("found with", regexp.MustCompile(`-seed \d+`).FindString(output))
		})
	}
}
