package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

const goldenRecords = `
- {id: plain, executor: {kubernetes: {namespace: golden, workloads: [deployment/web]}}}
- id: whole
  executor: {kubernetes: {context: test, namespace: golden, workloads: [deployment/web, statefulset/worker]}}
  migration: {job: cronjob/migrate}
  health: {url: "https://whole.example.com/healthz", timeout: 90s}
  rollback: auto
- id: irreversible
  executor: {kubernetes: {namespace: golden, workloads: [deployment/web]}}
  migration: {job: cronjob/migrate, irreversible: true}
  rollback: auto
- {id: command, executor: {command: {name: golden}}, health: {url: "https://command.example.com/"}}
- {id: github, executor: {github: {repository: acme/infra, workflow: roll.yml, ref: main}}}
`

// People have approved these digests, and wait for them to run. None may ever change.
var goldenDigests = []struct{ deployment, kind, version, digest string }{
	{"plain", "Roll", "1.1.0", "3ab52107c383439dbc8220f3bdf698e55bdc2a0870c59cf95764c705a7dcfd9f"},
	{"plain", "Roll", "1.0.0", "354175f19e4b033bbfc8a54e6fa8e20cee08de89ea226a623860334e585fb53b"},
	{"plain", "Restart", "", "a00a99b7a426929abd7606f54495c2e16863ac377ecb1431cb44b2ad6c828d41"},
	{"whole", "Roll", "1.1.0", "856219dd0bcaa993c0101dbf9014e272657a56b17e6d2ccb078592a5f3cf9e98"},
	{"whole", "Roll", "1.0.0", "324c1d9809c39a4e7a7c8ebc522764b1ff079a6808a23b9a5b55511d8e8e6516"},
	{"whole", "Roll", "0.9.0@chosen", "5d77da261ecf2a4d389926f1c510110040b16d4d1b985ee9df6547c145baa77c"},
	{"whole", "Restart", "", "da1744fb0d6b3b338e15ce7d96e2e70b9b46e926e9a14121ae9019121ea1348e"},
	{"irreversible", "Roll", "1.1.0", "c546dd9aa8252d3aacc54176e99b330a545df05b6755eb91d7c9bacae5f11524"},
	{"irreversible", "Roll", "0.9.0", "a1a057d9ea43f339cbf298c58f8906618026ed4ecf09aebfdd0c61a38c72d40a"},
	{"command", "Roll", "1.1.0", "a5a20e319cca2b62d4e7186fc7a2b382119905e2240319c0ee38f6ff3c551cae"},
	{"command", "Roll", "0.9.0@chosen", "c2f5322d6501472f4c9f2b83fd5aaadafb7f62e266b3303da31503eecb61297c"},
	{"command", "Restart", "", "f0859ca89105510996281055bb28aa521bec8d5f8b50d7816b6a8a30cd8c75d4"},
	{"github", "Roll", "1.1.0", "cc50f0b0dbdb58f29be054b12e15a0bd6c7da54dd473b773068c295a6df7d896"},
	{"github", "Roll", "0.9.0@chosen", "0fb83c4848a106e3ab448c91c01acb7fe97885bd1da974c639e7909f3866a7d5"},
	{"github", "Restart", "", "0a013e933895fb310af78f2b7c06e47820290bd4437357d021dfa9d85e1ec98c"},
}

func TestEveryExecutorsPlansKeepTheirReleasedDigests(t *testing.T) {
	once(t)
	t.Parallel()
	const running = "registry.test/portal:1.0.0"
	ns := peer.SharedCluster(t).NamedNamespace(t, "golden")
	ns.Deploy("deployment/web", fmt.Sprintf(
		"{initContainers: [{name: prepare, image: %q}], containers: [{name: web, image: %[1]q}]}", running))
	ns.Deploy("statefulset/worker", "{containers: [{name: worker, image: 'registry.test/portal:0.9.5'}]}")
	ns.Create(migrationTemplate(running))

	programs := map[string]string{"current": fleetlane(t)}
	for _, r := range peer.Releases() {
		programs[r.Commit] = r.Program(t)
	}
	for name, program := range programs {
		t.Run(name, func(t *testing.T) {
			hub := peer.StartGitHub(t)
			p := startPlaneOf(t, program, Prepare(t, goldenRecords), "KUBECONFIG="+ns.Kubeconfig)
			p.Write("commands/golden", "#!/bin/sh\n")
			Check(t, os.Mkdir(p.Dir.GitHub(), 0o700))
			p.Write("github/app-id", "1234")
			p.Write("github/private-key", hub.Key)
			p.Write("github/api-url", hub.URL)
			for _, c := range goldenDigests {
				tag, chosen := strings.CutSuffix(c.version, "@chosen")
				request := &pb.CreateActionRequest{Deployment: c.deployment, Kind: c.kind, ImageTag: tag, DryRun: true}
				if chosen {
					request.ImageDigest = "sha256:" + strings.Repeat("c", 64)
				}
				a := p.Ask(p.Admin, request, action.Planned)
				if a.PlanDigest != "sha256:"+c.digest {
					t.Errorf("%s %s %s has the digest %s:\n%v", c.deployment, c.kind, c.version, a.PlanDigest, a.Plan)
				}
			}
		})
	}
}
