package peer

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// ImageTag is that of the product's image on a [Node].
const ImageTag = "0.0.0-test"

// buildImage has `make image` write an archive for this machine. It takes the Helm on PATH, since building one takes minutes.
func buildImage(t testing.TB, archive string) {
	Succeed(t, nil, "make", "-C", root, "image", "VERSION="+ImageTag, "ARCHITECTURES="+runtime.GOARCH,
		"IMAGE_HELM="+Helm4(t), "KO_FLAGS=--push=false --tarball "+archive)
}

func (n *Node) pushImage(t testing.TB) {
	built := Must(tarball.ImageFromPath(filepath.Join(n.dir, "image.tar"), nil))(t)
	Check(t, remote.Write(Must(name.ParseReference(n.Image+":"+ImageTag))(t), built))
}

// busybox is a layer with that program, which is a shell and all its commands.
var busybox = sync.OnceValues(func() (v1.Layer, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	err = errors.Join(archive.AddFS(fstest.MapFS{
		"bin":       {Mode: fs.ModeDir | 0o755},
		"bin/sh":    {Data: program, Mode: 0o755},
		"bin/sleep": {Data: []byte("sh"), Mode: fs.ModeSymlink | 0o777},
	}), archive.Close())
	return static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer), err
})

// Push pushes an image that runs a shell script as repository:tag, and returns its full reference.
func (*Node) Push(t testing.TB, reference, script string) string {
	config := &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=/bin"}},
	}
	image := Must(mutate.AppendLayers(Must(mutate.ConfigFile(empty.Image, config))(t), Must(busybox())(t)))(t)
	reference = NodeRegistry + "/" + reference
	Check(t, remote.Write(Must(name.ParseReference(reference))(t), image))
	return reference
}
