package gitops

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// draft is a commit's files, with the changes that are gathered for the next.
type draft struct {
	head *git.Commit
	// edits are by path. Nil stands for a file that is removed.
	edits map[string][]byte
}

func (d draft) read(path string) ([]byte, error) {
	content, edited := d.edits[path]
	switch {
	case !edited:
		return d.head.Read(path)
	case content == nil:
		return nil, fmt.Errorf("%s:1: %w", path, git.ErrNoFile)
	}
	return content, nil
}

// editsFor returns what a draft still needs in order to have the change.
func (c *change) editsFor(d draft) (map[string][]byte, error) {
	if c.files != nil {
		return c.fileEdits(d)
	}
	content, err := d.read(c.values.File)
	if err == nil {
		content, err = c.applyTo(content)
	}
	if content == nil || err != nil {
		return nil, err
	}
	return map[string][]byte{c.values.File: content}, nil
}

// fileEdits adds or removes files. It touches none that is not as the plan has it.
func (c *change) fileEdits(d draft) (edits map[string][]byte, err error) {
	var rendered map[string][]byte
	if !c.files.Removes {
		if rendered, err = c.render(d.head); err != nil {
			return nil, fmt.Errorf("%w: %w", executor.ErrChanged, err)
		}
	}
	edits = map[string][]byte{}
	for _, file := range c.files.Files {
		content, err := d.read(file.Path)
		exists := !errors.Is(err, git.ErrNoFile)
		switch {
		case exists && err != nil:
			return nil, err
		case exists && digestOf(content) != file.Digest:
			return nil, fmt.Errorf("%w: %s has other content", executor.ErrChanged, file.Path)
		case exists != c.files.Removes: // It is as it should be.
		case !exists && digestOf(rendered[file.Path]) != file.Digest:
			return nil, fmt.Errorf("%w: the template now gives another %s", executor.ErrChanged, file.Path)
		default:
			edits[file.Path] = rendered[file.Path]
		}
	}
	name := c.files.Kustomization
	if name == "" {
		return edits, nil
	}
	content, err := d.read(name)
	if err == nil {
		content, err = listing(name, content, c.files.Entry, !c.files.Removes)
	}
	if content != nil {
		edits[name] = content
	}
	return edits, err
}

// checkFilesMerged fails unless a commit has, or lacks, the change's files. Reviewers may have changed what is in them.
func (c *change) checkFilesMerged(head *git.Commit) error {
	for _, file := range c.files.Files {
		_, err := head.Read(file.Path)
		if exists := err == nil; exists == c.files.Removes {
			return fmt.Errorf("%s is as it was", file.Path)
		}
	}
	return nil
}

func reversedFiles(commit *pb.CommitFiles) *pb.CommitFiles {
	undo := proto.CloneOf(commit)
	undo.Removes = !commit.Removes
	return undo
}
