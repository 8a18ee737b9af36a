package simulation

import (
	"crypto/ed25519"
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/tunnel"
)

const (
	siteWalkLength = 200
	vault          = "vault"
	vaultOperator  = "operator-vault"
)

// siteWalk adds to a fleet a model of a site that only files reach. Its post is slow, and brings things twice and out of order.
type siteWalk struct {
	*walk
	bundles    pb.BundleServiceClient
	key        ed25519.PrivateKey
	invitation []byte
	// orders and receipts are all that were ever sent.
	orders   []*pb.Order
	receipts []*pb.Receipt
	// running and ran are the site's truth. taken is the latest receipt that the control plane has accepted.
	running *pb.Version
	ran     []*pb.SiteRun
	taken   *pb.Receipt
	// tagsRun has all that the site has run.
	tagsRun []string
}

var siteSteps = []struct {
	weight int
	take   func(*siteWalk)
}{
	{8, func(w *siteWalk) { w.wait(time.Duration(w.IntN(40)) * time.Second) }},
	{14, func(w *siteWalk) { w.vote() }},
	{2, func(w *siteWalk) { w.pushTag() }},
	{3, func(w *siteWalk) { w.roll(&install{id: vault}, w.recentTag()) }},
	{2, func(w *siteWalk) { w.askForRelease(w.recentTag(), "ring=canary", "*") }},
	{1, func(w *siteWalk) { w.withRelease(hasStarted, func(id string) { w.revert(id, false) }) }},
	{1, func(w *siteWalk) { w.lift(w.recentTag()) }},
	{1, func(w *siteWalk) { w.cancelOne() }},
	{4, func(w *siteWalk) { w.runTests() }},
	{1, (*siteWalk).overrideOne},
	{10, (*siteWalk).makeBundle},
	{8, (*siteWalk).applyBundle},
	{6, (*siteWalk).writeReceipt},
	{8, (*siteWalk).deliverReceipt},
	{1, func(w *siteWalk) { w.runVersion(firstTag) }},
	{1, func(w *siteWalk) {
		name := pick(w.Rand, service.Router, service.Approver, service.Operator)
		w.setRunning(name, false)
		w.setRunning(name, true)
		w.wait(reconnection)
	}},
}

func walkWithSite(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 2)) //nolint:gosec // It must repeat itself.
	canary := newInstall("i0", "canary")
	canary.ofProduct = true
	canary.promotes = seed%2 == 0
	var deck []func(*siteWalk)
	for _, step := range siteSteps {
		deck = append(deck, slices.Repeat([]func(*siteWalk){step.take}, step.weight)...)
	}
	inWorld(t, []*install{canary}, "", func(world *world) {
		w := &siteWalk{walk: newWalk(world, random), key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}
		w.join()
		for range siteWalkLength {
			pick(random, deck...)(w)
			w.wait(tick)
			w.checkSite()
		}
		for range 40 {
			if len(w.moveOn()) == 0 {
				break
			}
			w.makeBundle()
			w.applyBundle()
			w.writeReceipt()
			w.deliver(w.receipts[len(w.receipts)-1])
			w.wait(time.Minute)
			w.checkSite()
		}
		w.claim("all work ends once the post comes", len(w.moveOn()) == 0, "%s", w.moveOn())
		t.Logf("%d bundles, %d runs, %d receipts", len(w.orders), len(w.ran), len(w.receipts))
	})
}

func (w *siteWalk) goesByCanary() bool { return w.cluster.installs[0].promotes }

func (w *siteWalk) join() {
	router := w.dial(service.Router)
	w.bundles = pb.NewBundleServiceClient(router)
	request := &pb.InviteOperatorRequest{Name: vaultOperator, Offline: true}
	invited := Must(pb.NewRemoteServiceClient(router).InviteOperator(w.as(w.Admin), request))(w.t)
	hash := sha256.Sum256([]byte(Must(tunnel.ParseInvitation(invited.Invitation))(w.t).Secret))
	w.invitation = hash[:]
	place := object{"namespace": vault, "workloads": []string{"deployment/web"}}
	record := object{
		"id":       vault,
		"product":  productRepository,
		"labels":   object{"ring": "site"},
		"executor": object{"operator": vaultOperator, "kubernetes": place},
	}
	if w.goesByCanary() {
		record["promotion"] = promotionSettings
	}
	w.edit("fleet/site.yaml", string(encode(record)))
	for len(w.installs()) < 2 {
		w.wait(tick)
	}
	w.runVersion(firstTag)
	w.writeReceipt()
	w.deliver(w.receipts[0])
}

// runVersion is what somebody on site does beside Fleetlane.
func (w *siteWalk) runVersion(tag string) {
	ref := image.Ref{Repository: productRepository, Tag: tag}
	w.running = &pb.Version{Tag: tag, Digest: Must(registry.Access{Anonymous: true}.Digest(w.t.Context(), ref))(w.t)}
	w.tagsRun = append(w.tagsRun, tag)
	w.note("somebody on site puts it on %s", tag)
}

func (w *siteWalk) overrideOne() {
	if all := w.actions(); len(all) > 0 {
		w.override(all[0].Id)
	}
}

func (w *siteWalk) actions() []*pb.Action {
	return Must(
		w.router.ListActions(w.requester, &pb.ListActionsRequest{Deployment: vault, PageSize: 500}),
	)(
		w.t,
	).Actions
}

func (w *siteWalk) makeBundle() {
	for _, a := range slices.Backward(w.actions()) {
		if !action.Open(a.State) || a.State == action.Running && !w.oneIn(6) {
			continue
		}
		made, err := w.bundles.CreateBundle(w.approving, &pb.CreateBundleRequest{
			ActionIds:      []string{a.Id},
			ContentsDigest: "sha256:" + strings.Repeat("0", 64),
			ValidFor:       durationpb.New(pick(w.Rand, 10*time.Second, 5*time.Minute)),
		})
		w.did(err, "somebody makes the bundle of %s", a.Id)
		if err != nil {
			continue
		}
		w.orders = append(w.orders, made.Bundle.Orders...)
		blocks := Must(w.approver.ListBlocks(w.requester, &pb.ListBlocksRequest{}))(w.t).Blocks
		isBlocked := slices.ContainsFunc(blocks, func(b *pb.Block) bool { return b.ImageTag == a.ImageTag })
		w.claim("only what is approved and not blocked is handed over",
			(w.voted[a.Id] || w.voted[a.Release]) && !isBlocked, "%s", describe(a))
		if w.goesByCanary() && a.State == action.Queued {
			w.checkPromoted(w.action(a.Id), a.ImageTag, slices.Contains(w.tagsRun, a.ImageTag))
		}
	}
}

func (w *siteWalk) runOf(id string) *pb.SiteRun {
	if i := slices.IndexFunc(w.ran, func(run *pb.SiteRun) bool { return run.ActionId == id }); i >= 0 {
		return w.ran[i]
	}
	return nil
}

func (w *siteWalk) applyBundle() {
	if len(w.orders) == 0 {
		return
	}
	order := pick(w.Rand, w.orders[max(0, len(w.orders)-2):]...)
	change := order.Plan.Product
	expired := !time.Now().Before(order.Grant.ExpireTime.AsTime())
	if expired || w.runOf(order.Grant.ActionId) != nil || change.FromTag != w.running.Tag {
		return
	}
	run := &pb.SiteRun{ActionId: order.Grant.ActionId, Deployment: vault, Result: action.Failed, RolledBack: true}
	if !w.oneIn(4) {
		run.Result = action.Done
		run.RolledBack = false
		w.running = &pb.Version{Tag: change.To.Tag, Digest: change.To.Digest}
		w.tagsRun = append(w.tagsRun, change.To.Tag)
	}
	w.ran = append(w.ran, run)
	w.note("the site applies %s, which ends as %s", run.ActionId, action.Name(run.Result))
}

func (w *siteWalk) writeReceipt() {
	seen := &pb.ObserveResponse{
		Running:   w.running,
		Readiness: &pb.Readiness{Ready: true, ReadyPods: 1, WantedPods: 1},
		Facts:     map[string]string{"vault/deployment/web": repository + ":" + w.running.Tag},
	}
	w.receipts = append(w.receipts, &pb.Receipt{
		Operator:        vaultOperator,
		SiteId:          bundle.SiteID(w.invitation),
		CreateTime:      timestamppb.Now(),
		JournalSequence: uint64(len(w.receipts) + 1),
		Runs:            slices.Clone(w.ran),
		Installs: []*pb.SiteInstall{
			{Deployment: vault, Seen: seen},
			{Deployment: "i0", Seen: &pb.ObserveResponse{}},
		},
	})
}

func (w *siteWalk) deliverReceipt() {
	w.deliver(pick(w.Rand, w.receipts[max(0, len(w.receipts)-3):]...))
}

func (w *siteWalk) deliver(receipt *pb.Receipt) {
	file := Must(bundle.SignReceipt(receipt, w.key, w.invitation))(w.t)
	_, err := w.bundles.ReceiveReceipt(w.requester, &pb.ReceiveReceiptRequest{Receipt: file})
	w.did(err, "the receipt %d arrives", receipt.JournalSequence)
	isNews := receipt.JournalSequence > w.taken.GetJournalSequence()
	w.claim("a receipt counts once, and only if it is the latest", (err == nil) == isNews, "%v", err)
	if err == nil {
		w.taken = receipt
	}
}

func (w *siteWalk) checkSite() {
	for _, d := range w.installs() {
		if d.Id != vault {
			w.claim("a receipt says nothing of another install", d.Running != nil || d.Mismatch != nil, "%v", d)
			continue
		}
		isAsTold := d.Running.GetTag() == w.taken.Installs[0].Seen.Running.Tag
		w.claim("a site shows its last receipt, with the date",
			isAsTold && d.ObserveTime.AsTime().Equal(w.taken.CreateTime.AsTime()), "%v, after %v", d, w.taken)
	}
	out := Must(w.bundles.ListHandovers(w.requester, &pb.ListHandoversRequest{PageSize: 500}))(w.t).Handovers
	for _, a := range w.actions() {
		run := w.runOf(a.Id)
		switch {
		case a.State == action.Done:
			w.claim("Done at a site was done there", run.GetResult() == action.Done, "%s", describe(a))
		case a.State != action.Running && a.State != action.Failed:
			w.claim("what is said not to have run at a site has not", run == nil, "%s", describe(a))
		case a.State == action.Running, strings.Contains(a.Message, "outcome unknown"):
			isListed := slices.ContainsFunc(out, func(h *pb.Handover) bool { return h.ActionId == a.Id })
			w.claim("a bundle is listed until a receipt accounts for it", isListed, "%s", describe(a))
		}
	}
}
