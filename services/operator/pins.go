package operator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/git/forge"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Pins returns the service that proposes pins to the records' repository.
func (s *Service) Pins() meshpb.PinServiceServer { return pinProposer{cfg: s.cfg} }

type pinProposer struct {
	meshpb.UnimplementedPinServiceServer
	cfg Config
}

// pinBranch keeps a caller from naming a branch that is anybody else's.
var pinBranch = regexp.MustCompile(`^fleetlane-pins-[a-z0-9]{1,64}$`)

func (p pinProposer) ProposePins(
	ctx context.Context,
	request *meshpb.ProposePinsRequest,
) (*meshpb.ProposePinsResponse, error) {
	for _, branch := range append(request.Replaces, request.Branch) {
		if !pinBranch.MatchString(branch) {
			return nil, status.Error(codes.InvalidArgument, "a branch must be named fleetlane-pins-ID")
		}
	}
	url, err := p.propose(ctx, request)
	if err != nil {
		return nil, asStatus(err)
	}
	return &meshpb.ProposePinsResponse{PullRequestUrl: url}, nil
}

func (p pinProposer) propose(ctx context.Context, request *meshpb.ProposePinsRequest) (url string, err error) {
	target, err := fleet.LoadPinTarget(p.cfg.Pins)
	if err != nil {
		return "", err
	}
	if target.Repository == "" {
		return "", errors.New("the operator's pins.yaml names no repository")
	}
	var credentials git.Credentials
	if target.Credentials != "" {
		credentials = git.CredentialsIn(filepath.Join(p.cfg.Git, target.Credentials))
	}
	remote, err := git.NewRemote(target.Repository, credentials)
	if err != nil {
		return "", err
	}
	f := forge.Forge{Remote: remote, Base: target.Branch, Kind: target.Forge}
	// What is outdated goes first, since merging it would pin what no longer runs.
	for _, branch := range request.Replaces {
		if err := withdrawPins(ctx, f, branch); err != nil {
			return "", err
		}
	}
	pr, err := f.Find(ctx, request.Branch)
	if err != nil || pr.State != forge.Absent {
		return pr.URL, err
	}
	title := "Pin what " + text.Count(len(request.Pins), "install") + " were rolled to"
	if len(request.Pins) == 1 {
		title = "Pin what " + slices.Collect(maps.Keys(request.Pins))[0] + " was rolled to"
	}
	pushed, err := p.push(ctx, f, target.Directory, request, title)
	if !pushed || err != nil {
		return "", err
	}
	pr, err = f.Open(
		ctx,
		request.Branch,
		title,
		"These installs run approved Rolls that their pins do not name yet. Merging this rolls nothing.",
	)
	return pr.URL, err
}

func withdrawPins(ctx context.Context, f forge.Forge, branch string) error {
	pr, err := f.Find(ctx, branch)
	if err == nil && pr.State == forge.Open {
		err = f.Close(ctx, pr)
	}
	if err == nil {
		_ = f.Remote.Delete(ctx, branch) // A branch that stays does no harm.
	}
	return err
}

// push makes the request's branch, unless the repository has the pins already.
func (p pinProposer) push(
	ctx context.Context,
	f forge.Forge,
	dir string,
	request *meshpb.ProposePinsRequest,
	title string,
) (pushed bool, err error) {
	head, err := f.Remote.Fetch(ctx, f.Base, 1, nil)
	if err != nil {
		return false, err
	}
	records := p.cfg.Fleet.Get()
	names := map[string]bool{}
	for id, tag := range request.Pins {
		if record := records.Get(id); record != nil && tags.Valid(tag) {
			names[path.Join(dir, filepath.Base(record.File()))] = true
		} else {
			delete(request.Pins, id)
		}
	}
	files := map[string][]byte{}
	for name := range names {
		content, err := head.Read(name)
		if err != nil {
			return false, fmt.Errorf("%w; correct the directory in pins.yaml", err)
		}
		moved, err := records.MovePins(name, content, request.Pins)
		if err != nil {
			return false, err
		}
		if !bytes.Equal(moved, content) {
			files[name] = moved
		}
	}
	if len(files) == 0 {
		return false, nil
	}
	by, err := f.Remote.Credentials.Committer()
	if err != nil {
		return false, err
	}
	commit, err := head.Child(files, title+"\n", by, p.cfg.Clock())
	if err != nil {
		return false, err
	}
	err = f.Remote.PushNew(ctx, request.Branch, commit)
	if errors.Is(err, git.ErrMoved) { // An earlier try got this far.
		err = nil
	}
	return true, err
}
