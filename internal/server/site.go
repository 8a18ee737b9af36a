package server

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/oci/archive"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/services/operator"
)

// Site is an operator that only files reach. It lives for one command.
type Site struct {
	*operator.Service
	term *term
}

// Change is one that a person at a site may start.
type Change = operator.Change

// OpenSite takes an invitation, and the site's registry, the first time. Either may be empty after that.
func OpenSite(ctx context.Context, cfg Config, invitation, siteRegistry string) (_ *Site, err error) {
	path := cfg.Dir.Path("data", "site.json")
	name, err := siteName(path, invitation)
	if err != nil {
		return nil, err
	}
	p := newProcess(ctx, cfg)
	defer func() {
		if err != nil {
			err = errors.Join(err, p.close())
		}
	}()
	t, err := p.beginAlone(name)
	if err != nil {
		return nil, err
	}
	t.tracing = noop.NewTracerProvider()
	if t.mirror, err = openMirror(cfg.Dir.Path("data", "registry.json"), siteRegistry); err != nil {
		return nil, err
	}
	if t.member, err = openMembership(path, name, invitation); err != nil {
		return nil, err
	}
	t.records, err = live.Watch(t.life, path, func(path string) (*fleet.Fleet, error) {
		records, err := loadAssigned(path)
		records.Relocate(t.mirror.repository)
		return records, err
	})
	if err != nil {
		return nil, err
	}
	service, err := t.newOperator()
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(t.life)
	var serving sync.WaitGroup
	serving.Go(func() { _ = service.Run(running) }) // It ends only for being stopped.
	p.onClose(func() error {
		stop()
		serving.Wait()
		return nil
	})
	return &Site{Service: service, term: t}, nil
}

func siteName(path, invitation string) (string, error) {
	kept, err := readMembership(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	switch {
	case isNew && invitation == "":
		return "", errors.New(
			"this directory is no site's yet; check --dir, or set FLEETLANE_INVITE to your invitation",
		)
	case !isNew && err != nil, invitation == "":
		return kept.Invitation.Name, err
	}
	offered, err := tunnel.ParseInvitation(invitation)
	switch {
	case err != nil:
		return "", fmt.Errorf("FLEETLANE_INVITE: %w", err)
	case !offered.Offline:
		return "", errors.New("FLEETLANE_INVITE is for an operator that dials out; ask for one with --offline")
	case !isNew && offered.Name != kept.Invitation.Name:
		return "", fmt.Errorf(
			"FLEETLANE_INVITE is for %s, and this directory is that of %s",
			offered.Name,
			kept.Invitation.Name,
		)
	}
	return offered.Name, nil
}

// maxValues bounds those in a bundle's JSON, which is parsed before its signatures can be checked.
const maxValues = 200_000

// Close gives a run a moment to end, and leaves the rest of it for the next command.
func (s *Site) Close() error { return s.term.process.close() }

func (s *Site) invitationHash() []byte {
	hash, _ := hex.DecodeString(s.term.member.current().InvitationHash) // It was written as that.
	return hash
}

func (s *Site) destination() archive.Destination {
	return archive.Destination{
		Access:     registry.Access{PlainHTTP: s.term.cfg.Dir.Connections().PlainHTTP},
		Repository: s.term.mirror.repository,
		Narrowed:   s.term.mirror.Narrowed,
	}
}

// Verify returns the changes of a bundle that have yet to end. It keeps the bundle's records, if they are newer
// than its own, and writes nothing to the registry or the cluster.
func (s *Site) Verify(ctx context.Context, file *archive.Archive, progress io.Writer) (changes []Change, err error) {
	if s.term.mirror.Registry == "" {
		return nil, errors.New("the first bundle needs --registry HOST/PATH, where its artifacts are to go")
	}
	b := &pb.Bundle{}
	if bytes.Count(file.Note, []byte(",")) > maxValues || protojson.Unmarshal(file.Note, b) != nil {
		return nil, fmt.Errorf("%w, or is from a later release of Fleetlane", bundle.ErrAltered)
	}
	member := s.term.member
	if err := bundle.Check(
		b,
		file.Digest,
		s.term.name,
		bundle.SiteID(s.invitationHash()),
		member.GrantKey(),
	); err != nil {
		return nil, err
	}
	var artifacts []image.Ref
	for _, order := range b.Orders {
		artifacts = append(artifacts, bundle.Artifacts(order.Plan)...)
	}
	if err := file.Verify(ctx, artifacts, progress); err != nil {
		return nil, fmt.Errorf("%w: %w", bundle.ErrAltered, err)
	}
	if _, err := s.Assign(ctx, &pb.AssignRequest{Assignment: b.Assignment}); err != nil &&
		!b.Assignment.IssueTime.AsTime().Before(member.current().Assigned) {
		return nil, err
	}
	var applied []error
	for _, order := range b.Orders {
		change, err := s.Admit(ctx, order, file.Access())
		if err == nil && !change.Interrupted {
			err = s.checkSettings(order.Plan)
		}
		switch {
		case errors.Is(err, operator.ErrApplied):
			applied = append(applied, fmt.Errorf("%s: %w", order.Plan.Deployment, err))
		case err != nil:
			return nil, fmt.Errorf("%s: %w", order.Plan.Deployment, err)
		default:
			changes = append(changes, change)
		}
	}
	if len(changes) == 0 {
		return nil, errors.Join(applied...)
	}
	return changes, file.CheckComplete(ctx, s.destination())
}

// checkSettings holds a record, as the vendor has it, against the plan that people may have signed.
func (s *Site) checkSettings(approved *pb.Plan) error {
	records, _ := fleet.Assigned(s.term.member.current().Records) // The one that counts has been admitted.
	if approved.SettingsDigest != "sha256:"+records.Get(approved.Deployment).RunHash() {
		return errors.New("its record has other settings than those that were approved")
	}
	return nil
}

// Push puts a verified bundle's artifacts in the site's registry.
func (s *Site) Push(ctx context.Context, file *archive.Archive, progress io.Writer) error {
	narrowed, err := file.Push(ctx, s.destination(), progress)
	if err != nil {
		return err
	}
	return s.term.mirror.store(narrowed)
}

// SignedReceipt returns the file of a new receipt.
func (s *Site) SignedReceipt(ctx context.Context, details bool) ([]byte, error) {
	receipt, err := s.Receipt(ctx, details)
	if err != nil {
		return nil, err
	}
	receipt.SiteId = bundle.SiteID(s.invitationHash())
	return bundle.SignReceipt(receipt, s.term.member.current().Key, s.invitationHash())
}
