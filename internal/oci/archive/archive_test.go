package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	inmemory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/fleetlane/fleetlane/internal/oci/archive"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func startRegistry(t testing.TB) string {
	server := httptest.NewServer(inmemory.New(inmemory.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://")
}

func push(t testing.TB, reference string, content interface {
	remote.Taggable
	Digest() (v1.Hash, error)
},
) image.Ref {
	Check(t, remote.Push(Must(name.ParseReference(reference))(t), content))
	return image.Parse(reference + "@" + Must(content.Digest())(t).String())
}

func write(t testing.TB, choice archive.Choice) []byte {
	var file bytes.Buffer
	cargo := Must(archive.Gather(t.Context(), registry.Access{}, choice))(t)
	Check(t, cargo.Write(t.Context(), &file, []byte("a note"), io.Discard))
	return file.Bytes()
}

func verify(t testing.TB, file []byte, artifacts ...image.Ref) (*archive.Archive, error) {
	opened, err := archive.Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	return opened, opened.Verify(t.Context(), artifacts, io.Discard)
}

func destination(t testing.TB) archive.Destination {
	host := startRegistry(t)
	return archive.Destination{Repository: func(string) string { return host + "/site/web" }}
}

func TestAnArchiveLeavesOutPlatformsAndLayers(t *testing.T) {
	base := Must(random.Image(4000, 2))(t)
	next := Must(mutate.AppendLayers(base, Must(random.Layer(100, "application/vnd.oci.image.layer.v1.tar"))(t)))(t)
	on := func(architecture string, content v1.Image) mutate.IndexAddendum {
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		return mutate.IndexAddendum{Add: content, Descriptor: v1.Descriptor{Platform: platform}}
	}
	source := startRegistry(t)
	first := push(t, source+"/web:1", base)
	second := push(t, source+"/web:2",
		mutate.AppendManifests(empty.Index, on("arm64", Must(random.Image(9000, 1))(t)), on("amd64", next)))
	small := write(
		t,
		archive.Choice{Artifacts: []image.Ref{second}, Platform: "linux/amd64", Present: []image.Ref{first}},
	)
	thin := Must(verify(t, small, second))(t)
	if thin.Size() > 4000 {
		t.Errorf("it carries %d bytes", thin.Size())
	}

	site := destination(t)
	if err := thin.CheckComplete(t.Context(), site); err == nil || !strings.Contains(err.Error(), "without --thin") {
		t.Errorf("an empty registry is said to have enough: %v", err)
	}
	full := Must(verify(t, write(t, archive.Choice{Artifacts: []image.Ref{first}}), first))(t)
	Must(full.Push(t.Context(), site, io.Discard))(t)
	Check(t, thin.CheckComplete(t.Context(), site))
	narrowed := Must(thin.Push(t.Context(), site, io.Discard))(t)
	arrived := Must(site.Access.Digest(t.Context(), image.Parse(site.Repository("")+":2")))(t)
	if want := Must(next.Digest())(t).String(); narrowed[second.Digest] != want || arrived != want {
		t.Errorf("the site has %s, and takes it for %v", arrived, narrowed)
	}
	_, err := archive.Gather(
		t.Context(),
		registry.Access{},
		archive.Choice{Artifacts: []image.Ref{second}, Platform: "linux/s390x"},
	)
	Contains(t, err.Error(), "no image for linux/s390x")
}

// with returns an archive that has one more entry.
func with(t *testing.T, file []byte, header tar.Header) []byte {
	const trailer = 1024
	longer := bytes.NewBuffer(bytes.Clone(file[:len(file)-trailer]))
	w := tar.NewWriter(longer)
	Check(t, errors.Join(w.WriteHeader(&header), w.Close()))
	return longer.Bytes()
}

func TestAnArchiveHasWhatWasApprovedAndNothingElse(t *testing.T) {
	source := startRegistry(t)
	web := push(t, source+"/web:1", Must(random.Image(3000, 1))(t))
	other := push(t, source+"/other:1", Must(random.Image(100, 1))(t))
	good := write(t, archive.Choice{Artifacts: []image.Ref{web}})
	flipped := bytes.Clone(good)
	flipped[len(good)-2000] ^= 1
	for want, file := range map[string][]byte{
		"is changed":          flipped,
		"cut short":           good[:len(good)-2000],
		"no tar file":         bytes.Repeat([]byte("text"), 500),
		"no OCI layout":       nil,
		"which no bundle has": with(t, good, tar.Header{Name: "blobs/sha256/../../../etc/passwd"}),
		"no plain file":       with(t, good, tar.Header{Name: "blobs", Typeflag: tar.TypeSymlink, Linkname: "/"}),
		"twice":               with(t, good, tar.Header{Name: "index.json"}),
		"which nothing names": with(t, good, tar.Header{Name: "blobs/sha256/" + strings.Repeat("0", 64)}),
		"was not approved":    write(t, archive.Choice{Artifacts: []image.Ref{web, other}}),
		"it lacks":            write(t, archive.Choice{}),
	} {
		if _, err := verify(t, file, web); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzArchive(f *testing.F) {
	web := push(f, startRegistry(f)+"/web:1", Must(random.Index(20, 1, 2))(f))
	good := write(f, archive.Choice{Artifacts: []image.Ref{web}})
	whole := Must(verify(f, good, web))(f)
	f.Add(good)
	f.Fuzz(func(t *testing.T, file []byte) {
		opened, err := verify(t, file, web)
		if err == nil && opened.Digest == whole.Digest && opened.Size() > whole.Size() {
			t.Errorf("it passes with %d bytes, and had %d", opened.Size(), whole.Size())
		}
	})
}
