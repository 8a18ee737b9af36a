package archive

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/oci/cosign"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Archive is one that has been opened. Until [Archive.Verify] has passed, only its note and its digest may be used.
type Archive struct {
	// Note is the further file. Digest is that of the index.
	Note   []byte
	Digest string

	index []byte
	// blobs are by the hex digits of their digests.
	blobs map[string]*io.SectionReader
	// entries are those of the index, once they have been verified.
	entries []*tree
}

// Open finds the files of an archive. It reads only their headers, the index and the note.
func Open(r io.ReaderAt, size int64) (*Archive, error) {
	if size > maxSize {
		return nil, fmt.Errorf("it is larger than %d GiB", maxSize>>30)
	}
	files, err := list(io.NewSectionReader(r, 0, size))
	if err != nil {
		return nil, err
	}
	a := &Archive{blobs: map[string]*io.SectionReader{}}
	for name, content := range files {
		digits, isBlob := strings.CutPrefix(name, blobsPrefix)
		switch {
		case isBlob && image.ValidDigest("sha256:"+digits):
			a.blobs[digits] = content
		case name != layoutFile && name != indexFile && name != noteFile:
			return nil, fmt.Errorf("it has a file %.100q, which no bundle has", name)
		}
	}
	if layout, _ := readSmall(files[layoutFile], layoutFile, 100); string(layout) != layoutText {
		return nil, errors.New("it is no OCI layout")
	}
	if a.index, err = readSmall(files[indexFile], indexFile, maxManifest); err != nil {
		return nil, err
	}
	a.Digest = digestOf(a.index)
	a.Note, err = readSmall(files[noteFile], noteFile, maxNote)
	return a, err
}

// list returns where each file of a tar lies.
func list(whole *io.SectionReader) (map[string]*io.SectionReader, error) {
	files := map[string]*io.SectionReader{}
	headers := tar.NewReader(whole)
	for range maxFiles {
		header, err := headers.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, errors.New("it is no tar file, or is cut short")
		}
		offset, _ := whole.Seek(0, io.SeekCurrent) // That cannot fail.
		switch {
		case header.Typeflag != tar.TypeReg:
			return nil, fmt.Errorf("its entry %.100q is no plain file", header.Name)
		case header.Size > whole.Size()-offset:
			return nil, errors.New("it is cut short")
		case files[header.Name] != nil:
			return nil, fmt.Errorf("it has %.100q twice", header.Name)
		}
		files[header.Name] = io.NewSectionReader(whole, offset, header.Size)
	}
	return nil, fmt.Errorf("it has %d files or more", maxFiles)
}

func readSmall(file *io.SectionReader, name string, limit int64) ([]byte, error) {
	if file == nil {
		return nil, fmt.Errorf("it lacks %s", name)
	}
	if file.Size() > limit {
		return nil, fmt.Errorf("its %s has more than %d bytes", name, limit)
	}
	return io.ReadAll(fromStart(file))
}

// fromStart returns a reader with a position of its own.
func fromStart(file *io.SectionReader) io.Reader { return io.NewSectionReader(file, 0, file.Size()) }

// Size returns how many bytes its manifests and blobs have.
func (a *Archive) Size() (size int64) {
	for _, blob := range a.blobs {
		size += blob.Size()
	}
	return size
}

// Verify fails unless the archive has the artifacts, nothing but them and their signatures, and no byte of them
// is changed. Layers may be missing. progress is given each byte that is read, by several goroutines.
func (a *Archive) Verify(ctx context.Context, artifacts []image.Ref, progress io.Writer) error {
	index, err := parseManifest(a.index)
	if err != nil || len(index.Manifests) > maxEntries {
		return errors.New("its index is malformed, or too long")
	}
	var entries []*tree
	var g grower
	used := map[string]bool{}
	for _, entry := range index.Manifests {
		if err := a.checkEntry(entry, artifacts); err != nil {
			return err
		}
		grown, err := g.grow(entry, 0, a.readManifest)
		if err != nil {
			return err
		}
		entries = append(entries, grown)
		used[strings.TrimPrefix(refOf(entry).Digest, "sha256:")] = true
		for _, m := range grown.flatten() {
			used[m.Digest.Hex] = true
		}
		for _, blob := range grown.allBlobs() {
			used[blob.Digest.Hex] = true
		}
	}
	for _, ref := range artifacts {
		if !slices.ContainsFunc(entries, func(entry *tree) bool { return refOf(entry.Descriptor) == ref }) {
			return fmt.Errorf("it lacks %s", ref)
		}
	}
	for digits := range a.blobs {
		if !used[digits] {
			return fmt.Errorf("it has the blob %s, which nothing names", digits)
		}
	}
	if err := a.checkDigests(ctx, progress); err != nil {
		return err
	}
	a.entries = entries
	return nil
}

// checkEntry fails unless pushing an entry would write only one of the artifacts, or something that refers to one.
func (a *Archive) checkEntry(entry v1.Descriptor, artifacts []image.Ref) error {
	ref := refOf(entry)
	subject := entry.Annotations[subjectKey]
	isSubject := func(artifact image.Ref) bool {
		return artifact.Repository == ref.Repository && artifact.Digest == subject
	}
	isWhole := ref.Digest == entry.Digest.String()
	refers := isWhole && slices.ContainsFunc(artifacts, isSubject) &&
		(ref.Tag == "" || ref.Tag == cosign.SignatureTag(subject))
	switch {
	case refers:
		return nil
	case !slices.Contains(artifacts, ref):
		return fmt.Errorf("it has %.300q, which was not approved", ref)
	case isWhole:
		return nil
	}
	digest, _ := v1.NewHash(ref.Digest) // It is that of an artifact.
	content, err := a.readManifest(v1.Descriptor{Digest: digest})
	if err != nil {
		return err
	}
	whole, err := parseManifest(content)
	isCarried := func(part v1.Descriptor) bool { return part.Digest == entry.Digest }
	if err != nil || !slices.ContainsFunc(whole.Manifests, isCarried) {
		return fmt.Errorf("what it has for %s is no part of that", ref)
	}
	return nil
}

func (a *Archive) readManifest(m v1.Descriptor) ([]byte, error) {
	content, err := readSmall(a.blobs[m.Digest.Hex], "manifest "+m.Digest.String(), maxManifest)
	if err == nil && digestOf(content) != m.Digest.String() {
		err = fmt.Errorf("its manifest %s is changed", m.Digest)
	}
	return content, err
}

func (a *Archive) checkDigests(ctx context.Context, progress io.Writer) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for digits, blob := range a.blobs {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			hash := sha256.New()
			if _, err := io.Copy(hash, io.TeeReader(fromStart(blob), progress)); err != nil {
				return err
			}
			if hex.EncodeToString(hash.Sum(nil)) != digits {
				return fmt.Errorf("its blob %s is changed", digits)
			}
			return nil
		})
	}
	return group.Wait()
}
