package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/stream"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// BenchmarkBundle carries an image of 2 GiB, in eight layers, from one registry to another. The install is a command's,
// so that only the carrying is timed.
func BenchmarkBundle(b *testing.B) {
	peer.Require(b, "crane")
	vendor := peer.StartRegistry(b)
	b.Setenv("DOCKER_CONFIG", vendor.Keychain)
	image := empty.Image
	for i := range byte(8) {
		content := io.NopCloser(io.LimitReader(rand.NewChaCha8([32]byte{i}), 256<<20))
		image = Must(mutate.AppendLayers(image, stream.NewLayer(content, stream.WithCompressionLevel(0))))(b)
	}
	web := vendor.Host + "/web:1.0.0"
	Check(b, remote.Write(Must(name.ParseReference(web))(b), image, remote.WithAuthFromKeychain(authn.DefaultKeychain)))

	dir := b.TempDir()
	program := filepath.Join(dir, "fleetlane")
	peer.Succeed(b, nil, "go", "-C", "../..", "build", "-o", program, "./cmd/fleetlane")
	p := Start(b, fmt.Sprintf(
		"{id: vault, product: %s/product, executor: {operator: operator-vault, command: {name: ship}}}", vendor.Host))
	invitation := p.Succeed("operator", "invite", "operator-vault", "--offline")
	p.Write("version.yaml", "images: {web: "+web+"}")
	p.Succeed("version", "push", vendor.Host+"/product:1.0.0", "-f", p.Dir.Path("version.yaml"))
	request := &pb.CreateActionRequest{Deployment: "vault", Kind: "Roll", ImageTag: "1.0.0"}
	a := p.Approve(p.Ask(p.Person("support", access.Requester), request, action.Awaiting), action.Queued)
	p.AwaitMessage(a.Id, "is ready for its bundle")
	Check(b, os.CopyFS(dir, fstest.MapFS{"site/commands/ship": {Data: []byte("#!/bin/sh\n"), Mode: 0o700}}))

	// run returns a command's seconds, and the MiB that were resident at its peak.
	run := func(registry *peer.Registry, args ...string) (seconds, peak float64) {
		syscall.Sync() // What the last command wrote is not this one's cost.
		cmd := exec.CommandContext(b.Context(), args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "DOCKER_CONFIG="+registry.Keychain, "FLEETLANE_INVITE="+invitation)
		seconds = milliseconds(func() {
			if output, err := cmd.CombinedOutput(); err != nil {
				b.Fatalf("%q: %s", args, output)
			}
		}) / 1000
		return seconds, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	}
	first, second := peer.StartRegistry(b), peer.StartRegistry(b)
	pull, _ := run(vendor, "crane", "pull", "--format=oci", web, dir+"/layout")
	push, _ := run(first, "crane", "push", dir+"/layout", first.Host+"/acme/web:1.0.0")
	Check(b, os.RemoveAll(dir+"/layout"))
	create, createPeak := run(vendor, program, "--dir", string(p.Dir), "bundle", "create", a.Id, dir+"/bundle.tar")
	apply, applyPeak := run(second, program, "--dir", dir+"/site", "bundle", "apply", dir+"/bundle.tar",
		"--registry", second.Host+"/acme", "--receipt", dir+"/receipt.json", "--yes")

	figure("crane pull, s", pull)
	figure("crane push, s", push)
	figure("bundle create, s", create)
	figure("bundle apply, s", apply)
	atMost("a bundle of 2 GiB beside crane", (create+apply)/(pull+push), 1.5)
	atMost("its peak memory at either end, MiB", max(createPeak, applyPeak), 200)
}
