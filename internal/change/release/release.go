// Package release is what a release's approval binds, and the states that it goes through.
package release

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/text"
)

// ApprovalKind stands in place of an action's kind in a release's own approval.
const ApprovalKind = "Release"

const (
	maxWaves = 20
	// maxMembers keeps a release within one message.
	maxMembers = 20_000
	maxSoak    = 30 * 24 * time.Hour
)

// Title says in a few words what r does.
func Title(r *pb.Release) string {
	switch KindOf(r) {
	case Roll:
		return "Release of " + path.Base(r.Image) + " " + r.ImageTag
	case Revert:
		return "Revert of " + path.Base(r.Image) + " " + r.ImageTag
	case Install:
		return "Install of " + path.Base(r.Image) + " " + r.ImageTag + " in waves"
	case Retire:
		if r.DeleteData {
			return "Retire in waves, with their data"
		}
	case Rollback, Restart, Job, Operation:
	}
	return strings.TrimSpace(r.Kind+" "+text.Clip(r.Target, 100)) + " in waves"
}

// Members yields each member that is an action, with the number of its wave.
func Members(r *pb.Release) iter.Seq2[int32, *pb.Member] {
	return func(yield func(int32, *pb.Member) bool) {
		for i, wave := range r.GetWaves() {
			for _, m := range wave.Members {
				if m.ActionId != "" && !yield(int32(i+1), m) {
					return
				}
			}
		}
	}
}

// Action returns what a new member asks for.
func Action(r *pb.Release, m *pb.Member) *pb.Action {
	word := cmp.Or(TraitsOf(r).Members.Word(), r.Kind)
	return &pb.Action{
		Id:           m.ActionId,
		Deployment:   m.Deployment,
		Kind:         word,
		Target:       r.Target,
		ImageTag:     m.To.GetTag(),
		ImageDigest:  m.To.GetDigest(),
		Images:       m.To.GetImages(),
		Revision:     m.To.GetRevision(),
		Origin:       action.OriginRelease,
		BreakGlass:   r.BreakGlass,
		DeleteData:   r.DeleteData,
		Confirmation: action.Confirmation(word, m.Deployment, r.Target),
		Reason:       r.Reason,
		RequestedBy:  r.RequestedBy,
	}
}

// Check returns an INVALID_ARGUMENT status unless r is well formed.
func Check(r *pb.Release) error {
	members := Size(r)
	for _, w := range r.GetWaves() {
		if err := cmp.Or(checkSelection(w), checkGate(w, KindOf(r))); err != nil {
			return status.Errorf(codes.InvalidArgument, "in a wave, %v", err)
		}
		if w.Parallelism < 0 || w.ToleratedFailures < 0 || w.Soak.AsDuration() < 0 || w.Soak.AsDuration() > maxSoak {
			return status.Error(codes.InvalidArgument,
				"a wave's parallelism, soak and tolerated failures cannot be negative, nor its soak over 30 days")
		}
	}
	traits := TraitsOf(r)
	var problem string
	switch {
	case !traits.AboutOneTag && (r.ImageTag != "" || r.Reverts != "" || kind.Of(r) == kind.Roll):
		problem = "only a Roll or an Install takes a tag"
	case r.GetKind() != "" && r.Reverts != "":
		problem = "a revert has no kind"
	case traits.Members.Traits().Removes && slices.ContainsFunc(r.Waves, soaks):
		problem = "a Retire leaves nothing to soak; put a gate between its waves instead"
	case TriggerOf(r) != Request && (!traits.FromChannel || r.Channel == "" || r.RequestedBy != ""):
		problem = "a channel's release is a Roll without a requester, and no other follows pins"
	case !traits.AboutOneTag && r.Image != "" && !image.ValidRepository(r.Image):
		problem = "image must be a repository without a tag"
	case traits.AboutOneTag && (!image.ValidRepository(r.GetImage()) || !tags.Valid(r.ImageTag)):
		problem = "a release needs a repository, written without a tag, and a tag"
	case r.BreakGlass && !traits.BreakGlass:
		problem = "break-glass is only for a revert, a rollback or a Restart"
	case r.StartTime != nil && (r.BreakGlass || !r.StartTime.IsValid()):
		problem = "the start must be a time, and break-glass takes none, since it runs at once"
	case text.Blank(r.Reason):
		problem = "a release needs a reason, for its approvers and the audit journal"
	case len(r.Waves) == 0 || len(r.Waves) > maxWaves || members > maxMembers:
		problem = fmt.Sprintf("a release needs 1 to %d waves, with at most %d installs in all", maxWaves, maxMembers)
	default:
		return cmp.Or(action.CheckID(r.Id), action.CheckReason(r.Reason), checkKind(r))
	}
	return status.Error(codes.InvalidArgument, problem)
}

// Opened returns the first message of a member that r opens.
func Opened(r *pb.Release) string { return "opened by release " + r.Id }

func soaks(w *pb.Wave) bool { return w.Soak.AsDuration() > 0 }

func checkSelection(w *pb.Wave) error {
	if w.Percent < 0 || w.Percent > 100 {
		return errors.New("percent is at most 100")
	}
	_, err := SelectorOf(w)
	return err
}

func checkGate(w *pb.Wave, k Kind) error {
	if len(w.GateChecks) > 0 && !table[k].BringsTag || len(w.GateChecks) > promotion.MaxChecks {
		return fmt.Errorf(
			"only a Roll's or an Install's gate can wait for checks, and for at most %d",
			promotion.MaxChecks,
		)
	}
	for _, written := range w.GateChecks {
		if name, err := promotion.CheckName(written); name != written || err != nil {
			return cmp.Or(err, fmt.Errorf("write the check %s in lower case", written))
		}
	}
	return nil
}

// ChecksBefore returns the checks of all gates up to a wave, counting from 1.
func ChecksBefore(r *pb.Release, wave int32) (checks []string) {
	for _, w := range r.Waves[:wave] {
		checks = append(checks, w.GateChecks...)
	}
	return checks
}

// checkKind holds the kind and the target against what an action may have.
func checkKind(r *pb.Release) error {
	sample := Action(r, &pb.Member{ActionId: r.Id, Deployment: "any"})
	if kind.TraitsOf(sample).MovesVersion {
		sample.ImageTag = "any"
	}
	return action.CheckWork(action.Work(sample))
}

// Size returns how many members a release has.
func Size(r *pb.Release) (members int) {
	for _, wave := range r.GetWaves() {
		members += len(wave.Members)
	}
	return members
}

// StateOf counts a member that failed in a soak as failed, though its action is done.
func StateOf(m *pb.Member) pb.ActionState {
	if m.SoakFailure != "" {
		return action.Failed
	}
	return m.State
}
