package action

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/wire"
)

var validID = regexp.MustCompile(`^[a-z0-9]{1,64}$`)

// NewID returns an id that is short enough to type and too long to guess or repeat.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// Path spells an action's id as the lane carries it.
func Path(id string) string { return "Ops/Actions/" + id }

// CheckID returns an INVALID_ARGUMENT status unless id could be an action's.
func CheckID(id string) error {
	if !validID.MatchString(id) {
		return status.Error(codes.InvalidArgument, "an action's id is up to 64 lower-case letters and digits")
	}
	return nil
}

// CheckWork returns an INVALID_ARGUMENT status unless work is well formed. Each
// service checks for itself, since none takes the router's word.
func CheckWork(work *pb.Work) error {
	if err := CheckID(work.GetActionId()); err != nil {
		return err
	}
	traits := kind.TraitsOf(work)
	miswritten := func(k kind.Kind) bool { return kind.Of(work) != k && strings.EqualFold(work.Kind, k.Word()) }
	var problem string
	switch {
	case !wire.ValidDeployment(work.Deployment):
		problem = "deployment must be the id of a record"
	case kind.Of(work) == kind.None:
		problem = "kind must be Roll, Restart, RunJob, Install, Retire or the name of an operation"
	case miswritten(kind.Roll), miswritten(kind.Restart):
		problem = fmt.Sprintf("kind %q is in the wrong letter case; write Roll or Restart", work.Kind)
	case work.Target == "" && (miswritten(kind.Install) || miswritten(kind.Retire)):
		problem = fmt.Sprintf("kind %q is in the wrong letter case; write Install or Retire", work.Kind)
	case traits.Creates && (!tags.Valid(work.ImageTag) || work.Revision != 0):
		problem = "an Install needs a tag of up to 128 letters, digits, '.', '_' and '-', and takes no revision"
	case work.DeleteData && !traits.Removes:
		problem = "only a Retire can delete data"
	case traits.MovesVersion && !tags.Valid(work.ImageTag) && (work.ImageTag != "" || work.ImageDigest == ""):
		problem = "a Roll needs a tag of up to 128 letters, digits, '.', '_' and '-'"
	case work.ImageDigest != "" && !image.ValidDigest(work.ImageDigest):
		problem = "a digest must be sha256: and 64 lower-case hex digits"
	case len(work.Images) > image.MaxFurther || slices.ContainsFunc(work.Images, malformed) || work.Revision < 0:
		problem = fmt.Sprintf(
			"images takes up to %d references with a tag or a digest, and revision is not negative",
			image.MaxFurther,
		)
	case !traits.MovesVersion && (work.ImageTag != "" || version.Asked(work).Exact()):
		problem = "only a Roll takes an image; leave the tag and the digest out"
	case traits.NeedsTarget != (work.Target != ""):
		problem = "an operation or a job needs a target, and a Roll or Restart takes none"
	case max(len(work.Target), len(work.Confirmation), len(work.Reason), len(work.RequestedBy)) > MaxText:
		problem = fmt.Sprintf("target, confirmation and reason may each have at most %d bytes", MaxText)
	default:
		return nil
	}
	return status.Error(codes.InvalidArgument, problem)
}

// CheckReason returns an INVALID_ARGUMENT status if reason is too long.
func CheckReason(reason string) error {
	if len(reason) > MaxText {
		return status.Errorf(codes.InvalidArgument, "a reason may have at most %d bytes", MaxText)
	}
	return nil
}

// NeedReason is like [CheckReason] for what cannot do without one. It names that, as in "an override".
func NeedReason(what, reason string) error {
	if strings.TrimSpace(reason) == "" {
		return status.Errorf(codes.InvalidArgument, "%s needs a reason", what)
	}
	return CheckReason(reason)
}

// Because spells who did something and, if they said, why.
func Because(what, who, reason string) string {
	if strings.TrimSpace(reason) == "" {
		return what + " by " + who
	}
	return what + " by " + who + ": " + reason
}

// Confirmation returns what a person must repeat to ask for an action: the thing that it could destroy.
func Confirmation(word, deployment, target string) string {
	if word == wire.DeleteSpace {
		return target
	}
	return deployment
}

func malformed(reference string) bool {
	ref := image.Parse(reference)
	badTag := ref.Tag != "" && !tags.Valid(ref.Tag)
	badDigest := ref.Digest != "" && !image.ValidDigest(ref.Digest)
	return !image.ValidRepository(ref.Repository) || badTag || badDigest || ref.Tag+ref.Digest == ""
}
