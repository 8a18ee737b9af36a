// Package planetest drives a real control plane from tests, as its users would.
package planetest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/grpc"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/pki"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/server"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// rollScript notes each run in the file "runs". It waits while a file "hold-ID"
// exists, and fails if a file "fail-ID" does.
const rollScript = `#!/bin/sh
echo "$FLEETLANE_DEPLOYMENT $FLEETLANE_KIND $FLEETLANE_TAG" >>../runs
echo "working on $FLEETLANE_IMAGE"
while [ -e "../hold-$FLEETLANE_DEPLOYMENT" ]; do sleep 0.02; done
[ ! -e "../fail-$FLEETLANE_DEPLOYMENT" ]
`

// defaults make a record roll with the command above, and contact no registry.
const defaults = "image: registry.test/portal\npinDigest: false\nexecutor: {command: {name: roll}}\n"

// Plane is a control plane's directory, and a client that is its admin.
type Plane struct {
	T     testing.TB
	Dir   home.Dir
	Admin client.Client
	// Config has further settings for [Plane.Up].
	Config server.Config
}

// Prepare returns a directory with the given records, and starts nothing.
func Prepare(t testing.TB, records string) *Plane {
	t.Helper()
	p := &Plane{T: t, Dir: home.Dir(t.TempDir())}
	Check(t, p.Dir.Init(pki.DefaultTrustDomain))
	p.Admin.Token = Must(text.ReadValue(p.Dir.AdminToken()))(t)
	p.Write("commands/roll", rollScript)
	p.Write("fleet/defaults.yaml", defaults)
	p.Write("fleet/records.yaml", records)
	return p
}

// Start runs a control plane with the given records in this process, until the test ends.
func Start(t testing.TB, records string) *Plane {
	t.Helper()
	p := Prepare(t, records)
	p.Up()
	return p
}

// Up runs the control plane in this process, at the same URL as before, until stop is called or the test ends.
func (p *Plane) Up() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ready := make(chan string, 1)
	ended := make(chan struct{})
	cfg := p.Config
	cfg.Dir = p.Dir
	cfg.Listen = "127.0.0.1:0"
	cfg.Ready = func(e home.Endpoints) { ready <- e[service.Gateway] }
	if p.Admin.Server != "" {
		cfg.Listen = strings.TrimPrefix(p.Admin.Server, "http://")
	}
	go func() {
		defer close(ended)
		if err := server.Up(ctx, cfg); err != nil {
			p.T.Error(err)
		}
	}()
	stop = func() {
		web.Client.CloseIdleConnections()
		cancel()
		<-ended
	}
	p.T.Cleanup(stop)
	select {
	case p.Admin.Server = <-ready:
	case <-ended:
		p.T.FailNow()
	}
	return stop
}

// Write replaces a file in the directory, in one step.
func (p *Plane) Write(name, content string) {
	Check(p.T, os.MkdirAll(filepath.Dir(p.Dir.Path(name)), 0o700))
	Check(p.T, renameio.WriteFile(p.Dir.Path(name), []byte(content), 0o700, renameio.WithTempDir(string(p.Dir))))
}

// Remove removes a file from the directory.
func (p *Plane) Remove(name string) { Check(p.T, os.Remove(p.Dir.Path(name))) }

// SetRecords replaces the records, and waits until the router has them.
func (p *Plane) SetRecords(records string) {
	p.T.Helper()
	p.Write("fleet/records.yaml", records)
	want := Must(fleet.Load(p.Dir.Fleet()))(p.T).Hash()
	Eventually(p.T, "the records are in force", func() bool { return p.Status().FleetHash == want })
}

// Status returns what the router says of its files.
func (p *Plane) Status() *pb.GetStatusResponse {
	status := &pb.GetStatusResponse{}
	_ = p.Admin.Get(p.T.Context(), "/v1/status", nil, status)
	return status
}

// Runs returns a line for each time that the command ran.
func (p *Plane) Runs() (runs []string) {
	data, _ := os.ReadFile(p.Dir.Path("runs"))
	for line := range strings.Lines(string(data)) {
		runs = append(runs, strings.TrimSpace(line))
	}
	return runs
}

// Person returns a client for a new person.
func (p *Plane) Person(name string, role access.Role) client.Client {
	return client.Client{Server: p.Admin.Server, Token: Must(access.CreateToken(p.Dir.Access(), name, role, 0))(p.T)}
}

// PersonWith is like [Plane.Person], with further settings of access.yaml, such as "labels: {customer: birch}".
func (p *Plane) PersonWith(name string, role access.Role, settings ...string) client.Client {
	person := p.Person(name, role)
	p.Amend(name, settings...)
	return person
}

// Amend adds settings to a person's entry in access.yaml.
func (p *Plane) Amend(name string, settings ...string) {
	entry := "- name: " + name + "\n"
	amended := entry
	for _, setting := range settings {
		amended += "    " + setting + "\n"
	}
	p.Write("access.yaml", strings.Replace(ReadFile(p.T, p.Dir.Access()), entry, amended, 1))
}

// Dial calls a service over gRPC with the certificate of as, issuing that if need be.
func (p *Plane) Dial(as, target string) *grpc.ClientConn {
	Check(p.T, p.Dir.PKI().Renew(as, time.Now()))
	identity := Must(mesh.LoadIdentity(p.Dir.PKI().Identity(as), as))(p.T)
	conn := Must(identity.Dial(target, Must(p.Dir.Endpoints())(p.T)[target], noop.NewTracerProvider()))(p.T)
	p.T.Cleanup(func() { _ = conn.Close() })
	return conn
}

// CLI runs a command in this process, on the plane's directory, and returns its output and exit code.
func (p *Plane) CLI(args ...string) (output string, code int) {
	var out strings.Builder
	code = cli.Run(p.T.Context(), append([]string{"--dir", string(p.Dir)}, args...), strings.NewReader(""), &out, &out)
	return out.String(), code
}

// Succeed is like [Plane.CLI], and fails the test unless the command succeeds.
func (p *Plane) Succeed(args ...string) string {
	p.T.Helper()
	output, code := p.CLI(args...)
	if code != 0 {
		p.T.Fatalf("%s exited with %d:\n%s", args, code, output)
	}
	return output
}
