package fleetlane

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestImportRules(t *testing.T) {
	const module = "github.com/fleetlane/fleetlane/"
	const format = `{{.ImportPath}} {{join .Imports ","}} {{join .Deps ","}}`
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", format, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range []struct {
		why, packages, except, mayNotUse string
		indirectly                       bool
	}{
		{"an embedding application links no Kubernetes client", `^agent`, `selfpatch`, `^k8s\.io/`, true},
		{"wire is pure", `^wire$`, `^$`, `^(internal/|gen/|agent|net/http$|os$)`, false},
		{"services meet only over gRPC", ``, `^(internal/(server|testing/planetest|cli|cli/(bundles|demo|serve|setup|upkeep))|cmd/.*)$`, `^services/[a-z]+$`, true},
		{"the ledger keeps its back end to itself", `^(services|internal)/`, `^internal/store/ledger(/postgres)?$`, `bbolt|pgx`, false},
		{"a service does not know its back end", `^(services/|agent$)`, `^$`, `^internal/store/ledger/`, true},
		{"a decision is pure", `^(services/router/internal/(routing|slots|steps|waves)|internal/change/.*)$`, `^$`, `^(internal/store/ledger|google.golang.org/grpc$|services/router/internal/)`, false},
		{"the types of a change know nothing of how they are stored", `^internal/change/`, `^$`, `^internal/store/`, true},
		{"only tests use a test's environment", ``, `^$`, `/txntest$`, false},
		{"a group of commands does not know the command line that holds it", `^internal/cli/`, `^$`, `^internal/cli$`, false},
		{"the command line's core knows no command", `^internal/cli/shell$`, `^$`, `^(internal/cli/|internal/server$)`, false},
		{"only the operator's list knows an executor", `^services/`, `^services/operator$`, `/internal/executor/(command|gitops|helm|kubernetes|workflow)$`, false},
		{"nothing but a program uses the command line", `^(services|agent|internal)/`, `^internal/(cli.*|testing/planetest)$`, `^internal/cli`, false},
		{"only the command that runs it knows the demo", ``, `^internal/cli/serve$`, `^internal/cli/demo`, false},
	} {
		for line := range strings.Lines(strings.ReplaceAll(string(listing), module, "")) {
			fields := append(strings.Fields(line), "", "")
			pkg := fields[0]
			uses := fields[1]
			if rule.indirectly {
				uses = fields[2]
			}
			if !regexp.MustCompile(rule.packages).MatchString(pkg) || regexp.MustCompile(rule.except).MatchString(pkg) {
				continue
			}
			for used := range strings.SplitSeq(uses, ",") {
				if regexp.MustCompile(rule.mayNotUse).MatchString(used) {
					t.Errorf("%s uses %s, but %s", pkg, used, rule.why)
				}
			}
		}
	}
}

// routerLayers has the router's parts, lowest first. A part imports only those of earlier layers.
var routerLayers = []string{
	"routing slots steps waves calls txn",
	"remotes sessions reviews",
	"installs",
	"trials",
	"actions refusals products",
	"releases intake customers",
	"runs channels pins",
	"bundles",
}

func TestTheRoutersImportsRunOneWay(t *testing.T) {
	const parts = "github.com/fleetlane/fleetlane/services/router/internal/"
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, parts+"...")
	listing, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	layerOf := func(part string) int {
		return slices.IndexFunc(
			routerLayers,
			func(layer string) bool { return slices.Contains(strings.Fields(layer), part) },
		)
	}
	for line := range strings.Lines(string(listing)) {
		fields := strings.Fields(line)
		part := strings.TrimPrefix(fields[0], parts)
		if part == "txn/txntest" {
			continue
		}
		if layerOf(part) < 0 {
			t.Errorf("%s has no layer", part)
		}
		for _, imported := range fields[1:] {
			if used, isPart := strings.CutPrefix(imported, parts); isPart && layerOf(used) >= layerOf(part) {
				t.Errorf("%s imports %s, which is not below it; schedule a task instead", part, used)
			}
		}
	}
}
