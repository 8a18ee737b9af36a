package console

import (
	"cmp"
	"crypto/rand"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// previewPage has the form for a release and, once that is filled in, what the release would be.
type previewPage struct {
	drawing
	Release *pb.Release
	// Labels is the selector that was typed, or that stands for the installs which were ticked.
	Labels string
	// Previewed stands for the values that the page shows the members of, and Key for this one request.
	Previewed, Key string
	Members        int
	Unselected     []string
	Confirm        bool
	Problem        *problem
}

// describing are the fields of the form that decide what a release does, and to whom.
var describing = []string{"kind", "image", "tag", "target", "labels", "waves", "start", "deleteData"}

func described(v visit) url.Values {
	values := url.Values{}
	for _, name := range describing {
		values.Set(name, strings.ReplaceAll(v.field(name), "\r", ""))
	}
	return values
}

func (c *console) preview(v visit) (string, any, error) {
	const title = "New release"
	page := previewPage{Labels: v.field("labels")}
	if ticked := v.Form["id"]; len(ticked) > 0 {
		page.Labels = selector.ForIDs(ticked)
	} else if v.Form.Has("ticked") {
		return "", nil, status.Error(codes.InvalidArgument, "no install is ticked; go back, and tick those to change")
	}
	if !v.Form.Has("kind") {
		return title, page, nil
	}
	request, err := releaseRequest(v)
	request.DryRun = true
	request.Reason = "preview"
	g := &gather{ctx: v.Context(), err: err}
	answer := get(g, c.Router.CreateRelease, request)
	page.Release = answer.GetRelease()
	page.drawing = draw(page.Release)
	page.Previewed = described(v).Encode()
	page.Key = rand.Text()
	page.Members = release.Size(page.Release)
	page.Unselected = answer.GetUnselected()
	page.Confirm = release.NeedsCount(page.Release)
	page.Problem, err = mistake(g.err)
	return title, page, err
}

// createRelease opens only what the person has seen the members of. After an edit, it shows those first.
func (c *console) createRelease(v visit) (string, error) {
	values := described(v)
	isEdited := v.Form.Has("previewed") && v.FormValue("previewed") != values.Encode()
	if isEdited || v.Form.Has("preview") {
		values.Set("reason", v.field("reason"))
		values.Set("breakGlass", v.field("breakGlass"))
		if !v.Form.Has("preview") {
			values.Set("edited", "on")
		}
		return "/releases/new?" + values.Encode(), nil
	}
	request, err := releaseRequest(v)
	if err != nil {
		return "", err
	}
	request.Reason = v.field("reason")
	request.Confirmation = v.field("confirmation")
	request.BreakGlass = v.field("breakGlass") != ""
	request.IdempotencyKey = v.field("key")
	created, err := c.Router.CreateRelease(v.Context(), request)
	return client.Path("/releases", created.GetRelease().GetId()), err
}

// releaseRequest reads the fields that a preview and the request itself share.
func releaseRequest(v visit) (*pb.CreateReleaseRequest, error) {
	request := &pb.CreateReleaseRequest{
		Kind:       cmp.Or(v.field("kind"), kind.Roll.Word()),
		Image:      v.field("image"),
		ImageTag:   v.field("tag"),
		Target:     v.field("target"),
		DeleteData: v.field("deleteData") != "",
	}
	if typed := v.field("start"); typed != "" {
		start, err := time.Parse("2006-01-02T15:04", typed)
		if err != nil {
			return request, status.Error(codes.InvalidArgument, "write the start as in 2027-03-01T06:00, in UTC")
		}
		request.StartTime = timestamppb.New(start)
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
