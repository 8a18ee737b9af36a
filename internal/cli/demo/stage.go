package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	agentv1 "github.com/fleetlane/fleetlane/gen/fleetlane/agent/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh/pki"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/wire"
)

const recordsFile = "demo.yaml"

// installs differ in what the next release does to them.
var instances = []struct{ id, ring, pin, fate string }{
	{"harbour", "canary", nextRelease, "its record pins " + nextRelease + ", so it rolled unattended"},
	{"meadow", "main", firstRelease, "waits for a person"},
	{firewalled, "main", firstRelease, "waits for a person; its operator only dials out"},
}

// firewalled is the install that has a remote operator of its own.
const firewalled, remoteOperator = "orchard", "operator-orchard"

// stage is a demo being set up and played.
type stage struct {
	dir        home.Dir
	repository string
	out        io.Writer
	command    string
	// background runs something until the demo ends.
	background func(func(context.Context) error)
	// urls are the installs', by id.
	urls map[string]string
}

// prepare writes what a platform team would: records, keys and a command.
func (s *stage) prepare(ctx context.Context) error {
	self, err := os.Executable()
	if err := errors.Join(err, s.dir.Init(pki.DefaultTrustDomain)); err != nil {
		return err
	}
	var records strings.Builder
	s.urls = make(map[string]string)
	for _, in := range instances {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close() // Held until all have a port, so that no two get the same.
		s.urls[in.id] = "http://" + listener.Addr().String()
		fmt.Fprintf(&records, `---
id: %s
image: %s
pinnedImageTag: %s
url: %s
labels: {ring: %s}
announcementKeySecret: %[1]s
controlLaneKeySecret: %[1]s
executor:
  command: {name: replace}
`, in.id, s.repository, in.pin, s.urls[in.id], in.ring)
		if in.id == firewalled {
			fmt.Fprintln(&records, "  operator:", remoteOperator)
		}
		if err := os.WriteFile(s.dir.Path("keys", in.id), []byte(rand.Text()), 0o600); err != nil {
			return err
		}
	}
	shopRecords, err := s.prepareShops()
	if err != nil {
		return err
	}
	records.WriteString(shopRecords)
	script := fmt.Sprintf("#!/bin/sh\nexec %s demo replace --dir %s\n", text.Word(self), text.Word(string(s.dir)))
	return errors.Join(
		os.WriteFile(s.dir.Path("fleet", recordsFile), []byte(records.String()), 0o600),
		os.WriteFile(s.dir.Path("commands", "replace"), []byte(script), 0o700), //nolint:gosec // It is a program.
	)
}

func (s *stage) configure(ctx context.Context, id, gateway string) error {
	key, err := s.dir.Keys().Get(id)
	grantKeys, grantErr := os.ReadFile(string(s.dir.GrantPublicKeys()))
	err = errors.Join(err, grantErr, os.MkdirAll(instanceDir(s.dir, id), 0o700), furnish(ctx, instanceDir(s.dir, id)))
	if err != nil {
		return err
	}
	registry, repository := image.Split(s.repository)
	return os.WriteFile(s.dir.Path("instances", id, "agent.yaml"), fmt.Appendf(nil, `Hosting:
  Deployment: %s
  InstanceUrl: %s
  ReportTo: %s
  ControlInbox: {Secret: %s}
  ModuleReportSecret: %[4]s
SelfUpdate:
  Registry: %s
  PortalRepository: %s
  CanPatch: false
  EventCoalesceWindow: 100ms
ControlLane:
  Key: %[4]s
  GrantKeys: %[7]q
`, id, s.urls[id], gateway, string(key), registry, repository, grantKeys), 0o600)
}

func (s *stage) say(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

// play starts the installs, publishes a release, and says what the reader can do about it.
func (s *stage) play(ctx context.Context, endpoints home.Endpoints) error {
	token, err := text.ReadValue(s.dir.AdminToken())
	if err != nil {
		return err
	}
	api := client.Client{Server: endpoints[service.Gateway], Token: token}
	s.say("The control plane is up at %s. Its files are in %s until you press Ctrl-C.", api.Server, s.dir)
	if err := s.playShops(ctx, api); err != nil {
		return err
	}
	if err := s.connectRemote(ctx, api); err != nil {
		return err
	}
	if err := publish(ctx, s.repository, firstRelease); err != nil {
		return err
	}
	for _, in := range instances {
		if err := s.configure(ctx, in.id, api.Server); err != nil {
			return err
		}
		if _, err := start(ctx, s.dir, in.id, s.urls[in.id], firstRelease); err != nil {
			return err
		}
	}
	s.say("%d installs run %s:%s. Publishing %s, which they detect and hand over:\n", len(instances), s.repository,
		firstRelease, nextRelease)
	if err := publish(ctx, s.repository, nextRelease); err != nil {
		return err
	}
	var waiting []*pb.Action
	for _, in := range instances {
		// An install whose start-up check found the release may be being replaced already.
		_ = client.Client{
			Server: s.urls[in.id],
		}.Post(ctx, "/v1/selfUpdate:notifyBuild", &agentv1.NotifyBuildRequest{}, &agentv1.NotifyBuildResponse{})
		a, err := settled(ctx, api, in.id, kind.Roll.Word())
		if err != nil {
			return err
		}
		if a.State == action.Awaiting {
			waiting = append(waiting, a)
		}
		s.say("  %-8s %s  %s", in.id, s.urls[in.id], in.fate)
	}
	s.say("\nApprove the Roll of %s and watch its process being replaced:\n",
		waiting[0].Deployment)
	s.sayApprove(waiting[0])
	deletion, err := s.askDeletion(ctx, api, instances[0].id)
	if err != nil {
		return err
	}
	s.say("\nSomeone has also asked to delete the space %s inside %s. That plan came from the instance:\n", oldSpace,
		deletion.Deployment)
	s.sayApprove(deletion)
	s.say("\nOr do all that in the console. This link signs you in:\n\n  %s/auth/sign-in#token=%s", api.Server, token)
	s.say("\nThen look around:\n\n  %s installs\n  %[1]s actions\n  %[1]s operator list\n  curl %s\n", s.command,
		s.urls[waiting[0].Deployment])
	return nil
}

// askDeletion asks as a second person, so that the reader may approve.
func (s *stage) askDeletion(ctx context.Context, api client.Client, deployment string) (a *pb.Action, err error) {
	api.Token, err = access.CreateToken(s.dir.Access(), "support", access.Requester, 0)
	if err != nil {
		return nil, err
	}
	request := &pb.CreateActionRequest{
		Deployment:   deployment,
		Kind:         wire.DeleteSpace,
		Target:       oldSpace,
		Confirmation: oldSpace,
		Reason:       "the trial has ended",
	}
	if err := api.Post(ctx, "/v1/actions", request, &pb.CreateActionResponse{}); err != nil {
		return nil, err
	}
	return settled(ctx, api, deployment, wire.DeleteSpace)
}

func (s *stage) sayApprove(a *pb.Action) {
	s.say("  %s approve %s --wait --digest %s", s.command, a.Id, a.PlanDigest)
}

// settled waits for an install's latest action to be of this kind, and to be done or to need a person.
func settled(ctx context.Context, api client.Client, deployment, kind string) (a *pb.Action, err error) {
	err = poll(ctx, func() bool {
		list := &pb.ListActionsResponse{}
		if api.Get(ctx, "/v1/actions", url.Values{"deployment": {deployment}}, list) != nil || len(list.Actions) == 0 {
			return false
		}
		a = list.Actions[0]
		return a.Kind == kind && (a.State == action.Awaiting || !action.Open(a.State))
	})
	if err != nil || a.State != action.Awaiting && a.State != action.Done {
		return nil, errors.Join(
			err,
			fmt.Errorf("the %s of %s did not go as planned: %s", kind, deployment, a.GetMessage()),
		)
	}
	return a, nil
}

func poll(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-time.After(25 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
