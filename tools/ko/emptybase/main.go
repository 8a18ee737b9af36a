// Emptybase runs ko on a base image that holds only Helm, unless KO_DEFAULTBASEIMAGE names another.
//
// Fleetlane brings its own certificate authorities and time zones, and Helm needs only a file
// of authorities. Ko can take a base only from a registry, so this program serves one.
package main

import (
	"cmp"
	"flag"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

var (
	architectures = flag.String("architectures", "", "those to build for, as in `amd64 arm64`")
	helms         = flag.String("helms", "", "the path of a static Helm for each")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	ref, err := name.ParseReference(server.Listener.Addr().String() + "/empty")
	if err != nil {
		return err
	}
	var index v1.ImageIndex = empty.Index
	var platforms []string
	for i, architecture := range strings.Fields(*architectures) {
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		platforms = append(platforms, platform.String())
		image, err := base(platform, strings.Fields(*helms)[i])
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(
			index,
			mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}},
		)
	}
	if err := remote.WriteIndex(ref, index); err != nil {
		return err
	}
	ko := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	ko.Env = append(os.Environ(), "KO_DEFAULTBASEIMAGE="+cmp.Or(os.Getenv("KO_DEFAULTBASEIMAGE"), ref.String()))
	ko.Env = append(ko.Env, "KO_DEFAULTPLATFORMS="+strings.Join(platforms, ","))
	ko.Stdout, ko.Stderr = os.Stdout, os.Stderr
	return ko.Run()
}
