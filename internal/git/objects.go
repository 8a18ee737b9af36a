package git

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/fleetlane/fleetlane/internal/background/retry"
)

// What has been fetched is kept in temporary files. These bound one fetch, and all that a process keeps.
const (
	maxFetched = 256 << 20
	maxKept    = 2 << 30
)

var (
	errTooLarge = fmt.Errorf("the branch's files are larger than %d MiB", maxFetched>>20)
	errNoRoom   = retry.Transient(
		fmt.Errorf("the branches in use have more than %d GiB of files together", maxKept>>30),
	)
)

var (
	// kept counts the bytes of all files of objects.
	kept atomic.Int64
	// unpacking has packs resolved one at a time, since that takes memory.
	unpacking sync.Mutex
)

// objects are those of one fetch, and of the commits made on it. Only their index is in memory.
type objects struct {
	// Storage is empty. It has the methods that no object passes through.
	*memory.Storage
	// mu guards all else once the fetch is over.
	mu    sync.Mutex
	file  *os.File
	size  *atomic.Int64
	index map[plumbing.Hash]extent
}

type extent struct {
	kind           plumbing.ObjectType
	offset, length int64
}

// scratchFile returns a file without a name, which goes when it is closed or no longer used.
func scratchFile() (*os.File, error) {
	file, err := os.CreateTemp("", "fleetlane-git-")
	if err != nil {
		return nil, retry.Transient(err)
	}
	return file, os.Remove(file.Name())
}

// unpack reads a pack to its end.
func unpack(pack io.Reader) (*objects, error) {
	download, err := scratchFile()
	if err != nil {
		return nil, err
	}
	defer download.Close()
	length, err := io.Copy(download, io.LimitReader(pack, maxFetched))
	if err != nil {
		return nil, err
	}
	if length == maxFetched {
		return nil, errTooLarge
	}

	o := &objects{Storage: memory.NewStorage(), size: new(atomic.Int64), index: map[plumbing.Hash]extent{}}
	if o.file, err = scratchFile(); err != nil {
		return nil, err
	}
	runtime.AddCleanup(o, func(size *atomic.Int64) { kept.Add(-size.Load()) }, o.size)
	unpacking.Lock()
	defer unpacking.Unlock()
	return o, packfile.UpdateObjectStorage(o, io.NewSectionReader(download, 0, length))
}

func (o *objects) SetEncodedObject(encoded plumbing.EncodedObject) (plumbing.Hash, error) {
	hash := encoded.Hash()
	if o.HasEncodedObject(hash) == nil {
		return hash, nil
	}
	at := extent{encoded.Type(), o.size.Load(), encoded.Size()}
	if at.offset+at.length > maxFetched {
		return hash, errTooLarge
	}
	if kept.Load()+at.length > maxKept {
		runtime.GC() // That frees the heads which have been replaced.
		return hash, errNoRoom
	}
	content, err := encoded.Reader()
	if err != nil {
		return hash, err
	}
	defer content.Close()
	if _, err := io.Copy(io.NewOffsetWriter(o.file, at.offset), content); err != nil {
		return hash, retry.Transient(err)
	}
	o.size.Add(at.length)
	kept.Add(at.length)
	o.index[hash] = at
	return hash, nil
}

func (o *objects) EncodedObject(kind plumbing.ObjectType, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	at, known := o.index[hash]
	if !known || kind != plumbing.AnyObject && kind != at.kind {
		return nil, plumbing.ErrObjectNotFound
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(at.kind)
	_, err := io.Copy(encoded, io.NewSectionReader(o.file, at.offset, at.length))
	return encoded, err
}

func (o *objects) HasEncodedObject(hash plumbing.Hash) error {
	_, err := o.EncodedObjectSize(hash)
	return err
}

func (o *objects) EncodedObjectSize(hash plumbing.Hash) (int64, error) {
	at, known := o.index[hash]
	if !known {
		return 0, plumbing.ErrObjectNotFound
	}
	return at.length, nil
}
