package git

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Commit is one state of a branch. It is safe for concurrent use.
type Commit struct {
	objects *objects
	hash    plumbing.Hash
	// parent and made are set for a commit that was made here: made has the objects that the server lacks.
	parent plumbing.Hash
	made   []plumbing.Hash
}

// ID returns the commit's hash.
func (c *Commit) ID() string { return c.hash.String() }

// Signed reports whether the commit has a signature, by whomever.
func (c *Commit) Signed() bool {
	c.objects.mu.Lock()
	defer c.objects.mu.Unlock()
	commit, err := object.GetCommit(c.objects, c.hash)
	return err == nil && commit.PGPSignature != ""
}

func (c *Commit) root() (*object.Tree, error) {
	commit, err := object.GetCommit(c.objects, c.hash)
	if err != nil {
		return nil, err
	}
	return commit.Tree()
}

// ErrNoFile means that a commit has nothing at a path.
var ErrNoFile = errors.New("the branch has no such file")

// Read returns a file's content. It follows no link, since that may lead anywhere.
func (c *Commit) Read(path string) ([]byte, error) {
	c.objects.mu.Lock()
	defer c.objects.mu.Unlock()
	root, err := c.root()
	if err != nil {
		return nil, err
	}
	entry, err := root.FindEntry(path)
	if err != nil {
		return nil, fmt.Errorf("%s:1: %w, outside links and submodules", path, ErrNoFile)
	}
	if !entry.Mode.IsRegular() && entry.Mode != filemode.Executable {
		return nil, fmt.Errorf("%s:1: this is a directory, a link or a submodule; name a file of this repository", path)
	}
	file, err := root.TreeEntryFile(entry)
	if err != nil {
		return nil, err
	}
	content, err := file.Contents()
	return []byte(content), err
}

// List returns the paths of all below a directory, from there. It is empty if there is no such directory.
func (c *Commit) List(dir string) (paths []string, err error) {
	c.objects.mu.Lock()
	defer c.objects.mu.Unlock()
	root, err := c.root()
	if err != nil {
		return nil, err
	}
	tree, err := root.Tree(dir)
	if errors.Is(err, object.ErrDirectoryNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	err = tree.Files().ForEach(func(file *object.File) error {
		paths = append(paths, file.Name)
		return nil
	})
	return paths, err
}

// Child makes a commit on c in which files have new contents. One whose content is nil is removed.
func (c *Commit) Child(files map[string][]byte, message string, by Committer, now time.Time) (*Commit, error) {
	c.objects.mu.Lock()
	defer c.objects.mu.Unlock()
	root, err := c.root()
	if err != nil {
		return nil, err
	}
	child := &Commit{objects: c.objects, parent: c.hash}
	rewritten, err := child.rewrite(root, files)
	if err != nil {
		return nil, err
	}
	tree, err := child.store(rewritten.Encode)
	if err != nil {
		return nil, err
	}
	author := object.Signature{Name: by.name, Email: by.email, When: now}
	commit := &object.Commit{
		Author:       author,
		Committer:    author,
		Message:      message,
		TreeHash:     tree,
		ParentHashes: []plumbing.Hash{c.hash},
	}
	if err := by.sign(commit); err != nil {
		return nil, err
	}
	child.hash, err = child.store(commit.Encode)
	return child, err
}

// rewrite returns a tree with the files changed, and stores all that is below it. A directory that becomes empty goes.
func (c *Commit) rewrite(tree *object.Tree, files map[string][]byte) (_ *object.Tree, err error) {
	entries := map[string]object.TreeEntry{}
	for _, entry := range tree.Entries {
		entries[entry.Name] = entry
	}
	below := map[string]map[string][]byte{}
	for path, content := range files {
		name, rest, nested := strings.Cut(path, "/")
		switch {
		case nested && below[name] == nil:
			below[name] = map[string][]byte{rest: content}
		case nested:
			below[name][rest] = content
		case content == nil:
			delete(entries, name)
		default:
			entry := object.TreeEntry{Name: name, Mode: cmp.Or(entries[name].Mode, filemode.Regular)}
			if entry.Hash, err = c.store(blob(content)); err != nil {
				return nil, err
			}
			entries[name] = entry
		}
	}
	for name, files := range below {
		dir := &object.Tree{}
		if entry, exists := entries[name]; exists {
			if dir, err = object.GetTree(c.objects, entry.Hash); err != nil {
				return nil, fmt.Errorf("%s is no directory: %w", name, err)
			}
		}
		if dir, err = c.rewrite(dir, files); err != nil {
			return nil, err
		}
		delete(entries, name)
		if len(dir.Entries) == 0 {
			continue
		}
		hash, err := c.store(dir.Encode)
		if err != nil {
			return nil, err
		}
		entries[name] = object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: hash}
	}
	rewritten := &object.Tree{Entries: slices.Collect(maps.Values(entries))}
	sort.Sort(object.TreeEntrySorter(rewritten.Entries))
	return rewritten, nil
}

func blob(content []byte) func(plumbing.EncodedObject) error {
	return func(encoded plumbing.EncodedObject) error {
		encoded.SetType(plumbing.BlobObject)
		writer, err := encoded.Writer()
		if err != nil {
			return err
		}
		_, err = writer.Write(content)
		return errors.Join(err, writer.Close())
	}
}

func (c *Commit) store(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	encoded := c.objects.NewEncodedObject()
	if err := encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	hash, err := c.objects.SetEncodedObject(encoded)
	if !slices.Contains(c.made, hash) {
		c.made = append(c.made, hash)
	}
	return hash, err
}

func (c *Commit) pack() ([]byte, error) {
	c.objects.mu.Lock()
	defer c.objects.mu.Unlock()
	var pack bytes.Buffer
	_, err := packfile.NewEncoder(&pack, c.objects, false).Encode(c.made, 0)
	return pack.Bytes(), err
}

// Message is what a commit says.
type Message struct {
	Commit, Text string
}

// History returns the messages of the commits that were fetched, and whether those reach back to since.
func (c *Commit) History(since time.Time) (messages []Message, complete bool, err error) {
	c.objects.mu.Lock()
	defer c.objects.mu.Unlock()
	complete = true
	seen := map[plumbing.Hash]bool{}
	for next := []plumbing.Hash{c.hash}; len(next) > 0; next = next[1:] {
		if seen[next[0]] {
			continue
		}
		seen[next[0]] = true
		commit, err := object.GetCommit(c.objects, next[0])
		if err != nil {
			return nil, false, err
		}
		messages = append(messages, Message{commit.Hash.String(), commit.Message})
		for _, parent := range commit.ParentHashes {
			if c.objects.HasEncodedObject(parent) == nil {
				next = append(next, parent)
			} else if commit.Committer.When.After(since) {
				complete = false
			}
		}
	}
	return messages, complete, nil
}
