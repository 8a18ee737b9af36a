package intake

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/consumer"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/refusals"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/wire"
)

// receivePush wakes the channels whose repository a webhook names or, if it names none, all. Nothing else of it is believed.
func receivePush(t txn.Txn, delivery *pb.Delivery) routing.Verdict {
	woken := slices.DeleteFunc(slices.Clone(t.Channels.Channels), func(c channels.Channel) bool {
		_, path := image.Split(c.Image)
		return !bytes.Contains(delivery.Body, []byte(path))
	})
	if len(woken) == 0 {
		woken = t.Channels.Channels
	}
	for _, c := range woken {
		t.Schedule(txn.CheckChannel, c.Name)
	}
	return routing.Verdict{
		Disposition: pb.Disposition_DISPOSITION_ACCEPTED,
		Message:     "it woke " + text.Count(len(woken), "channel"),
	}
}

// announcements holds, by install and delivery id, those that wait to be routed.
const announcements ledger.Table[*stored.Announcement] = "announcements"

var announcementEvents = []string{wire.EventUpdateAvailable, wire.EventRestartPending, wire.EventPackageHeld}

func (s *Intake) consume(ctx context.Context) error {
	return consumer.Run(
		ctx,
		s.cfg.Inbox,
		s.cfg.Ledger,
		&pb.SubscribeRequest{
			Targets:        []string{wire.TargetBuilds, wire.TargetModules, channels.Target},
			WithoutHeaders: true,
		},
		func() { s.cfg.Fleet.Get() },
		func(tx *ledger.Tx, delivery *pb.Delivery) *pb.Outcome {
			t := s.cfg.In(tx)
			return refusals.Conclude(t, delivery, receive(t, delivery, false))
		},
	)
}

// receive decides what can be decided of a delivery without calling anyone.
// The rest is left to the install's observer.
func receive(t txn.Txn, delivery *pb.Delivery, wasParked bool) routing.Verdict {
	if delivery.Signer == nil {
		return routing.Refuse("", "unsigned",
			"%s is an unsigned target, and the router acts only on verified deliveries; give it a secret in inbox.yaml",
			delivery.Target)
	}
	switch event := delivery.Event; {
	case delivery.Target == channels.Target:
		return receivePush(t, delivery)
	case event == "":
		return routing.Refuse("", "malformed", "a delivery to %s is not a JSON object with a string \"event\"",
			delivery.Target)
	case delivery.Target == wire.TargetBuilds && slices.Contains(announcementEvents, event):
		return receiveAnnouncement(t, delivery, wasParked)
	case delivery.Target == wire.TargetModules && event == wire.EventInventory:
		return receiveInventory(t, delivery, wasParked)
	case event == wire.EventReport:
		noteLateReport(t, delivery)
		return routing.Verdict{} // The lane says what became of it.
	default:
		return routing.Verdict{
			Disposition: pb.Disposition_DISPOSITION_IGNORED,
			Message:     fmt.Sprintf("the router does not act on %q at %s", text.Clip(event, 100), delivery.Target),
		}
	}
}

func receiveAnnouncement(t txn.Txn, delivery *pb.Delivery, wasParked bool) routing.Verdict {
	event, err := wire.ParseAnnouncement(delivery.Body)
	if err != nil {
		return routing.Refuse("", "malformed", "an announcement cannot be read: %v", err)
	}
	record := t.Records.Recent(event.Deployment)
	if record == nil && installs.InGrace(t, event.Deployment) {
		return park(t, event.Deployment, delivery)
	}
	if v := authorize(t, event.Deployment, record, delivery.Signer); v.Decided() {
		return v
	}
	tag, malformed := routing.AnnouncedTag(event, record)
	announcement := &stored.Announcement{
		DeliveryId:  delivery.Id,
		Traceparent: delivery.Traceparent,
		Signer:      delivery.Signer,
		Tag:         tag,
		Reason:      text.Clip(event.Reason, 1000),
	}
	if detected, err := time.Parse(time.RFC3339, event.DetectedAt); err == nil {
		announcement.DetectTime = timestamppb.New(detected)
	}
	state := cmp.Or(installs.State(t.Tx, record.ID), &stored.Deployment{})
	state.ReportedVersion = cmp.Or(text.Clip(event.CurrentVersion, 200), state.ReportedVersion)
	refusal := cmp.Or(malformed, routing.Admit(announcement, record, state))
	if refusal.Decided() {
		tag = ""
	}
	installs.Heard(
		t,
		record.ID,
		installs.Word{Delivery: delivery, WasParked: wasParked, Reported: event.CurrentVersion, Announced: tag},
	)
	if event.Event == wire.EventPackageHeld {
		return routing.Refuse(record.ID, refusals.CausePackageHeld,
			"the install holds package %q back at %q; this opens no action, and it needs %q", event.Package,
			event.InstalledVersion, event.Unblocks)
	}
	if refusal.Decided() {
		return refusal
	}
	// A restart names no version, so only its time tells it from a replay.
	restored := t.Tx.Restored()
	if delivery.ReceiveTime.AsTime().Before(restored) ||
		announcement.Tag == "" && announcement.DetectTime.AsTime().Before(restored) {
		return predatesRestore(record.ID)
	}
	if v := routing.Repeats(announcement, record, actions.BriefsOf(t.Tx, record.ID)); v.Decided() {
		return v
	}
	announcements.Put(t.Tx, ledger.Key(record.ID, delivery.Id), announcement)
	t.Schedule(txn.ObserveInstall, record.ID)
	return routing.Verdict{
		Disposition: pb.Disposition_DISPOSITION_PENDING,
		Deployment:  record.ID,
		Message:     "looking at what the install runs",
	}
}

// noteLateReport shows on a failed action what its install said afterwards.
func noteLateReport(t txn.Txn, delivery *pb.Delivery) {
	report, err := wire.ParseReport(delivery.Body)
	if err != nil || report.DryRun {
		return
	}
	record := t.Records.Recent(report.Deployment)
	if record == nil || !record.SignedLane(delivery.Signer) {
		return
	}
	a := actions.Get(t.Tx, path.Base(report.Action))
	if a == nil || a.Action.Deployment != record.ID || !kind.TraitsOf(a.Action).OnLane {
		return
	}
	line := fmt.Sprintf("late report %d from the install: %s: %s", report.Sequence, report.Status, report.Message)
	line = text.Clip(line, action.MaxText)
	known := slices.ContainsFunc(a.Action.Log, func(entry *pb.LogEntry) bool { return entry.Message == line })
	late := a.Action.State == action.Failed && delivery.ReceiveTime.AsTime().After(a.Action.EndTime.AsTime())
	if !late || known {
		return
	}
	action.Note(a.Action, 0, line, t.Now)
	actions.Put(t, a)
	switch report.Status {
	case wire.StatusDone:
		actions.Settle(t, a, action.Done, report.Message)
	case wire.StatusFailed, wire.StatusRefused:
		actions.Settle(t, a, action.Failed, report.Message)
	}
}

func receiveInventory(t txn.Txn, delivery *pb.Delivery, wasParked bool) routing.Verdict {
	report, err := wire.ParseInventory(delivery.Body)
	if err != nil {
		return routing.Refuse("", "malformed", "an inventory report cannot be read: %v", err)
	}
	record := t.Records.Recent(report.Deployment)
	if record == nil && installs.InGrace(t, report.Deployment) {
		return park(t, report.Deployment, delivery)
	}
	signer := delivery.Signer
	// A secret that exists only for reports speaks for all, since a report opens no action.
	reportSecret := record != nil && signer.Deployment == "" && signer.Key != keyring.Fleet
	if v := authorize(t, report.Deployment, record, signer); v.Decided() && !reportSecret {
		return v
	}
	installs.Heard(
		t,
		record.ID,
		installs.Word{Delivery: delivery, WasParked: wasParked, Reported: report.PlatformVersion},
	)
	return routing.Verdict{
		Disposition: pb.Disposition_DISPOSITION_ACCEPTED,
		Deployment:  record.ID,
		Message:     "noted in the inventory",
	}
}
