package console

import (
	"cmp"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// previewPage has the form for a release and, once that is filled in, what the release would be.
type previewPage struct {
	Release    *pb.Release
	Drawn      []wave
	Notes      []release.Remark
	Members    int
	Unselected []string
	Confirm    bool
	Problem    *problem
}

func (c *console) preview(v visit) (string, any, error) {
	const title = "New release"
	if !v.Form.Has("kind") {
		return title, previewPage{}, nil
	}
	request, err := releaseRequest(v)
	request.DryRun = true
	request.Reason = "preview"
	g := &gather{ctx: v.Context(), err: err}
	answer := get(g, c.Router.CreateRelease, request)
	r := answer.GetRelease()
	members := membersOf(r)
	page := previewPage{
		Release:    r,
		Drawn:      drawWaves(r),
		Notes:      release.Notes(members),
		Members:    len(members),
		Unselected: answer.GetUnselected(),
		Confirm:    release.NeedsCount(r),
	}
	page.Problem, err = mistake(g.err)
	return title, page, err
}

func (c *console) createRelease(v visit) (string, error) {
	request, err := releaseRequest(v)
	if err != nil {
		return "", err
	}
	request.Reason = v.field("reason")
	request.Confirmation = v.field("confirmation")
	request.BreakGlass = v.field("breakGlass") != ""
	created, err := c.Router.CreateRelease(v.Context(), request)
	return client.Path("/releases", created.GetRelease().GetId()), err
}

// releaseRequest reads the fields that a preview and the request itself share.
func releaseRequest(v visit) (*pb.CreateReleaseRequest, error) {
	request := &pb.CreateReleaseRequest{
		Kind:     cmp.Or(v.field("kind"), kind.Roll.Word()),
		Image:    v.field("image"),
		ImageTag: v.field("tag"),
		Target:   v.field("target"),
	}
	for line := range strings.Lines(cmp.Or(v.field("waves"), "*")) {
		if text.Blank(line) {
			continue
		}
		wave, err := release.ParseWave(line)
		if err != nil {
			return request, err
		}
		request.Waves = append(request.Waves, wave)
	}
	return request, release.Narrow(request.Waves, v.field("labels"))
}
