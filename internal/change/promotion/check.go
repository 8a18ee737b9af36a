package promotion

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/wire"
)

var checkName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// CheckName returns the name of a check as it is kept, which is in lower case, or says why it is none.
func CheckName(name string) (string, error) {
	folded := strings.ToLower(name)
	if !checkName.MatchString(folded) {
		return "", fmt.Errorf(
			"the name of a check has up to 63 letters, digits, '.', '_' and '-', and %.70q does not",
			name,
		)
	}
	return folded, nil
}

const maxURL = 500

// Complete returns a report as it is kept, or says what is wrong with it.
func Complete(reported *pb.Check) (*pb.Check, error) {
	name, err := CheckName(reported.GetName())
	switch {
	case err != nil:
		return nil, err
	case !image.ValidRepository(reported.Image):
		return nil, errors.New("image must be a repository without a tag")
	case reported.ImageTag != "" && !tags.Valid(reported.ImageTag):
		return nil, errors.New("a tag must be up to 128 letters, digits, '.', '_' and '-'")
	case !image.ValidDigest(reported.Digest):
		return nil, errors.New("a check is of one content, so it needs a digest: sha256: and 64 lower-case hex digits")
	case reported.Result != Passed && reported.Result != Failed:
		return nil, errors.New("result must be CHECK_RESULT_PASSED or CHECK_RESULT_FAILED")
	case reported.Url != "" && (!wire.ValidURL(reported.Url) || len(reported.Url) > maxURL):
		return nil, fmt.Errorf("the link must be an http or https URL of at most %d bytes, without a user name", maxURL)
	}
	return &pb.Check{
		Image:    reported.Image,
		ImageTag: reported.ImageTag,
		Digest:   reported.Digest,
		Name:     name,
		Result:   reported.Result,
		Url:      reported.Url,
	}, nil
}
