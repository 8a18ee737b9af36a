package releases

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/schedule"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// choice is what the members of a requested release are chosen from.
type choice struct {
	records []*fleet.Record
	blocks  installs.Blocks
	stops   Stops
}

func (s *Manager) prepareChoice(ctx context.Context, r *pb.Release) (c choice, err error) {
	c.records = slices.DeleteFunc(slices.Clone(s.cfg.Fleet.Fresh().Records), func(record *fleet.Record) bool {
		return r.Image != "" && !image.Ref{Repository: r.Image}.In(record.Image)
	})
	if len(c.records) == 0 && r.Image != "" {
		return c, status.Errorf(codes.FailedPrecondition,
			"no record has the image %s; name the whole repository, with its registry, as the records do", r.Image)
	}
	c.blocks = s.cfg.Inventory.ReadBlocks(ctx)
	if release.TraitsOf(r).BringsTag {
		s.awaitFirstLooks(ctx, c.records)
	}
	if release.KindOf(r) == release.Roll {
		c.stops, err = s.listStops(ctx, r.Image, c.records)
	}
	return c, err
}

// fill gives the waves their members, and returns the installs that none of them selects.
func (c choice) fill(
	t txn.Txn,
	r *pb.Release,
	lookup func(*fleet.Record) selector.Install,
) (unselected []string, err error) {
	takesRetired := r.DeleteData // Their data may still be there.
	candidates := slices.DeleteFunc(slices.Clone(c.records), func(record *fleet.Record) bool {
		state := installs.State(t.Tx, record.ID)
		isThere := release.KindOf(r) == release.Install && !installs.MayInstall(record, state)
		return isThere || state.GetLife() == installs.Retired && !takesRetired
	})
	division := waves.Divide(r.Waves, candidates, lookup)
	r.Unseen = division.Unseen
	for i, wave := range r.Waves {
		for _, record := range division.Waves[i] {
			if err := Enrol(t, r, wave, record, c.stops.Path(t, record, r.ImageTag)); err != nil {
				return nil, err
			}
		}
		if len(wave.Members) == 0 {
			return nil, status.Errorf(codes.FailedPrecondition, "wave %d (%.200s) selects %s",
				i+1, release.Selection(wave), whyEmpty(r, division.Waves[i]))
		}
	}
	for _, record := range division.Rest {
		unselected = append(unselected, record.ID)
	}
	return unselected, nil
}

// whyEmpty says what a wave selects that has no member. Going on without it could drop a canary unnoticed.
func whyEmpty(r *pb.Release, selected []*fleet.Record) string {
	of := cmp.Or(r.Image, "the fleet")
	switch {
	case len(selected) > 0 && selected[0].Hold == "":
		return fmt.Sprintf("only installs that are left out, such as %s, which is not installed", selected[0].ID)
	case len(selected) > 0:
		return fmt.Sprintf("only installs that are on hold, such as %s: %s", selected[0].ID, selected[0].Hold)
	case release.KindOf(r) == release.Install:
		return fmt.Sprintf("no record of %s that is yet to be installed", of)
	case r.Unseen > 0:
		return fmt.Sprintf("no install of %s, and %d cannot be seen", of, r.Unseen)
	}
	return fmt.Sprintf("no install of %s; check its labels", of)
}

// preview notes on each member what is known against it without planning. The release gets no id.
func (s *Manager) preview(t txn.Txn, r *pb.Release, c choice) {
	r.Id = ""
	r.Message = "a dry run; nothing was opened"
	for _, m := range release.Members(r) {
		m.ActionId = ""
		record := t.Records.Get(m.Deployment)
		if record == nil {
			continue
		}
		state := installs.State(t.Tx, record.ID)
		m.From = state.GetRunning()
		m.Away = s.cfg.Remotes.Away(record.Executor.Operator)
		if from := installs.Shown(state); record.Order().Newer(from, version.Of(m.To)) {
			m.Notes = append(m.Notes, plan.Downgrade(from))
		}
		if m.From == nil && len(c.stops.For(record).Stops(record.Versioning, "", r.ImageTag)) > 0 {
			m.Notes = append(m.Notes, "Its version is not known, so it cannot pass a required stop.")
		}
		if c.blocks.Cover(record, version.Named(m.To.GetTag())) || c.blocks.Cover(record, version.Tagged(r)) {
			m.Notes = append(m.Notes, "The image is blocked.")
		}
		for _, note := range policyNotes(t, r, m) {
			m.Notes = append(m.Notes, note.Text)
		}
		if record.Promotion != nil && release.TraitsOf(r).BringsTag {
			m.Notes = append(m.Notes, "Its record asks for evidence.")
		}
		if _, why := schedule.Next(record.Maintenance, t.Records.Freezes, record.Labels, t.Now); why != "" {
			m.Notes = append(m.Notes, "If it started now, it would be held: it "+why+".")
		}
	}
}
