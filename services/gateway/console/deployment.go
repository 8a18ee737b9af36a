package console

import (
	"cmp"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

type deploymentPage struct {
	*pb.Deployment
	MayRequest, MayBreakGlass bool
	History                   *pb.ListActionsResponse
	Refusals                  *pb.ListRefusalsResponse
	// LastWords is set while it is down.
	LastWords *downInstall
	// Keys is nil if the inbox does not answer.
	Keys *pb.ListKeysResponse
}

func (c *console) deployment(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	id := v.PathValue("id")
	found := get(g, c.Router.GetDeployment, &pb.GetDeploymentRequest{Id: id})
	page := deploymentPage{
		Deployment:    found.GetDeployment(),
		MayRequest:    found.GetMayRequest(),
		MayBreakGlass: found.GetMayBreakGlass(),
		History: list(
			g,
			c.Router.ListActions,
			&pb.ListActionsRequest{Deployment: id, PageToken: v.page(), Count: true},
			20,
		),
		Refusals: list(g, c.Router.ListRefusals, &pb.ListRefusalsRequest{Deployment: id, Count: true}, 5),
	}
	page.Keys, _ = try(v, c.Inbox.ListKeys, &pb.ListKeysRequest{Deployment: id})
	if page.GetDown() {
		page.LastWords = new(c.withLastWords(v, page.Deployment))
	}
	return id, page, g.err
}

type settingsPage struct {
	ID       string
	Settings []*pb.Setting
}

func (c *console) recordSettings(v visit) (string, any, error) {
	page := settingsPage{ID: v.PathValue("id")}
	found, err := c.Router.ExplainDeployment(v.Context(), &pb.ExplainDeploymentRequest{Id: page.ID})
	for _, setting := range found.GetSettings() {
		isGiven := setting.Source != "built in" || v.FormValue("all") != ""
		if isGiven && text.Finds(v.field("q"), setting.Path, setting.Value, setting.Source) {
			page.Settings = append(page.Settings, setting)
		}
	}
	return "Settings of " + page.ID, page, err
}

// noReason is that of a dry run for which none was typed.
const noReason = "dry run"

func (c *console) ask(v visit) (string, error) {
	request := &pb.CreateActionRequest{
		Deployment:   v.PathValue("id"),
		Kind:         v.field("kind"),
		Target:       v.field("target"),
		Images:       v.PostForm["images"],
		Reason:       v.field("reason"),
		Confirmation: v.field("confirmation"),
		DryRun:       v.field("dryRun") != "",
		DeleteData:   v.field("deleteData") != "",
	}
	request.ImageTag, request.ImageDigest, _ = strings.Cut(v.field("tag"), "@")
	revision, _ := strconv.ParseInt(v.field("revision"), 10, 32) // Only a way back has one.
	request.Revision = int32(revision)
	breakGlass := v.field("breakGlass") != ""
	var query string
	if request.DryRun && breakGlass { // A dry run breaks no glass, but the form on its page keeps the tick.
		query = "?breakGlass=on"
	}
	if request.DryRun {
		request.Reason = cmp.Or(request.Reason, noReason)
		request.Confirmation = action.Confirmation(request.Kind, request.Deployment, request.Target)
	} else {
		request.BreakGlass = breakGlass
	}
	if v.field("rollback") != "" {
		if err := c.checkStillPrevious(v, request); err != nil {
			return "", err
		}
	}
	created, err := c.Router.CreateAction(v.Context(), request)
	return client.Path("/actions", created.GetAction().GetId()) + query, err
}

// checkStillPrevious refuses a rollback from a page that is out of date.
func (c *console) checkStillPrevious(v visit, request *pb.CreateActionRequest) error {
	found, err := c.Router.GetDeployment(v.Context(), &pb.GetDeploymentRequest{Id: request.Deployment})
	if err != nil {
		return err
	}
	previous := found.Deployment.Previous
	same := previous.GetTag() == request.ImageTag && previous.GetDigest() == request.ImageDigest &&
		previous.GetRevision() == request.Revision
	if !same || found.Deployment.RolledBack {
		return status.Error(
			codes.FailedPrecondition,
			"another Roll has finished since the page was loaded; look at it again",
		)
	}
	return nil
}

func (c *console) generate(v visit) (string, error) {
	_, err := c.Inbox.GenerateKey(v.Context(), &pb.GenerateKeyRequest{Name: v.field("name")})
	return client.Path("/deployments", v.PathValue("id")), err
}
