package refusals

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	// table is keyed by a hash of the install and the message.
	table ledger.Table[*stored.Refusal] = "refusals"
	// refusalsByAge leads to it, in the order of latest repeats.
	refusalsByAge ledger.Index = "refusals-by-age"
	// unmendedRefusals leads to it from the install and the inbox's target, until an event there passes.
	unmendedRefusals ledger.Index = "unmended-refusals"
	// refusalBudgets is keyed by install. All that have no record share the key withoutRecord.
	refusalBudgets ledger.Table[*stored.RefusalBudget] = "refusal-budgets"
)

const (
	withoutRecord = "-"
	// CausePackageHeld is the install's own news, which no other event settles.
	CausePackageHeld = "package-held"

	maxRefusalsPerDay      = 20
	maxStrayRefusalsPerDay = 500
)

var routed = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "fleetlane_events_total",
	Help: "Deliveries that the router decided. A refusal has a cause.",
}, []string{"disposition", "cause"})

// Delivery is what a refusal must know of the delivery that it is about.
type Delivery interface {
	GetId() string
	GetTarget() string
	GetEvent() string
}

// Conclude records a verdict, and returns it as the inbox keeps it.
func Conclude(t txn.Txn, d Delivery, v routing.Verdict) *pb.Outcome {
	v.Message = text.Clip(v.Message, 1000)
	if v.Disposition == pb.Disposition_DISPOSITION_REFUSED {
		countRefusal(t, d, v)
	} else if v.Passed() {
		mendRefusals(t, v.Deployment, d)
	}
	if v.Decided() && v.Disposition != pb.Disposition_DISPOSITION_PENDING {
		disposition := strings.ToLower(strings.TrimPrefix(v.Disposition.String(), "DISPOSITION_"))
		t.Tx.OnCommit(routed.WithLabelValues(disposition, v.Cause).Inc)
	}
	return &pb.Outcome{
		DeliveryId:  d.GetId(),
		Disposition: v.Disposition,
		Message:     v.Message,
		Deployment:  v.Deployment,
		ActionId:    v.ActionID,
		Cause:       v.Cause,
	}
}

// countRefusal logs and audits a refusal the first time. An install repeats itself hourly, and that is only counted.
func countRefusal(t txn.Txn, d Delivery, v routing.Verdict) {
	key := refusalKey(v.Deployment, v.Message)
	r := table.Get(t.Tx, key)
	if r == nil && !spendRefusalBudget(t, v.Deployment) {
		if !t.Records.Has(v.Deployment) {
			v.Deployment = ""
		}
		v.Message = "there were too many different refusals to list each; `fleetlane deliveries` has them"
		key = refusalKey(v.Deployment, v.Cause)
		r = table.Get(t.Tx, key)
	}
	now := timestamppb.New(t.Now)
	if r == nil {
		r = &stored.Refusal{
			Refusal: &pb.Refusal{Deployment: v.Deployment, Cause: v.Cause, Message: v.Message, FirstTime: now},
		}
		audit.Decision(t.Tx, t.Records, t.Rules, &pb.AuditEntry{
			Event:      "event.refused",
			Deployment: v.Deployment,
			Details:    map[string]string{"cause": v.Cause, "message": v.Message, "delivery": d.GetId()},
		})
		t.Tx.OnCommit(
			func() { slog.Warn("event refused", "deployment", v.Deployment, "cause", v.Cause, "message", v.Message) },
		)
	}
	r.Refusal.Count++
	r.Refusal.LastTime = now
	r.Refusal.LastDeliveryId = d.GetId()
	r.Refusal.Mended = false
	if r.UnmendedKey == "" && t.Records.Has(v.Deployment) && v.Cause != CausePackageHeld {
		r.Event = d.GetEvent()
		if v.Cause == "wrong-key" { // Any event shows that the key is right now.
			r.Event = ""
		}
		r.UnmendedKey = ledger.Key(v.Deployment, d.GetTarget(), key)
		unmendedRefusals.Put(t.Tx, r.UnmendedKey, key)
	}
	putRefusal(t, key, r)
}

// mendRefusals follows an event that passed the rules which refused earlier ones of its kind.
func mendRefusals(t txn.Txn, deployment string, d Delivery) {
	unmended := unmendedRefusals.Scan(t.Tx, ledger.Under(ledger.Key(deployment, d.GetTarget())))
	for place, key := range maps.Collect(unmended) {
		r := table.Get(t.Tx, key)
		if r.GetEvent() != "" && r.Event != d.GetEvent() {
			continue
		}
		unmendedRefusals.Delete(t.Tx, place)
		if r != nil {
			r.Refusal.Mended = true
			r.UnmendedKey = ""
			table.Put(t.Tx, key, r)
			t.Tx.Wake(txn.TopicChange)
		}
	}
}

// mended also covers the refusals that no record's event can be matched with.
func mended(t txn.Txn, r *pb.Refusal) bool {
	if r.Cause == causeUnknownName {
		return t.Records.Has(r.Deployment)
	}
	if r.Unauthenticated {
		return installs.State(t.Tx, r.Deployment).GetLastHeardTime().AsTime().After(r.LastTime.AsTime())
	}
	return r.Mended || r.Cause == "no-record" && t.Records.Has(r.Deployment)
}

func refusalKey(deployment, what string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(ledger.Key(deployment, what))))
}

// putRefusal stores a refusal as the latest.
func putRefusal(t txn.Txn, key string, r *stored.Refusal) {
	refusalsByAge.Delete(t.Tx, ledger.Number(r.Sequence))
	r.Sequence = t.Tx.Next(string(table))
	refusalsByAge.Put(t.Tx, ledger.Number(r.Sequence), key)
	table.Put(t.Tx, key, r)
	t.Tx.Wake(txn.TopicChange)
}

// spendRefusalBudget reports whether an install may add another kind of refusal today. Each stays in
// the journal for ever.
func spendRefusalBudget(t txn.Txn, deployment string) bool {
	limit := int32(maxRefusalsPerDay)
	if !t.Records.Has(deployment) {
		deployment = withoutRecord
		limit = maxStrayRefusalsPerDay
	}
	budget := refusalBudgets.Get(t.Tx, deployment)
	if budget == nil || t.Now.Sub(budget.StartTime.AsTime()) >= 24*time.Hour {
		budget = &stored.RefusalBudget{StartTime: timestamppb.New(t.Now)}
	}
	if budget.Used >= limit {
		return false
	}
	budget.Used++
	refusalBudgets.Put(t.Tx, deployment, budget)
	return true
}

// ListRefusals implements [pb.RouterServiceServer].
func (s *Log) ListRefusals(ctx context.Context, request *pb.ListRefusalsRequest) (*pb.ListRefusalsResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	response := &pb.ListRefusalsResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.cfg.In(tx)
		item := func(key string) *pb.Refusal {
			r := table.Get(tx, key).GetRefusal()
			if r == nil || request.Deployment != "" && r.Deployment != request.Deployment {
				return nil
			}
			r.Mended = mended(t, r)
			if from := request.CurrentFromTime; from != nil && (r.Mended || r.LastTime.AsTime().Before(from.AsTime())) {
				return nil
			}
			return r
		}
		keys := refusalsByAge.Scan(tx, ledger.Range{After: page.After, Reverse: true})
		response.Refusals, response.NextPageToken = paging.Fill(page, keys, item)
		if request.Count {
			response.TotalSize = paging.Count(refusalsByAge.Scan(tx, ledger.Range{}), item)
		}
		return nil
	})
}

func sweep(tx *ledger.Tx, before time.Time) (removed int) {
	for place, key := range refusalsByAge.Scan(tx, ledger.Range{}) {
		if removed == retention.Batch || table.Get(tx, key).GetRefusal().GetLastTime().AsTime().After(before) {
			break
		}
		if unmended := table.Get(tx, key).GetUnmendedKey(); unmended != "" {
			unmendedRefusals.Delete(tx, unmended)
		}
		refusalsByAge.Delete(tx, place)
		table.Delete(tx, key)
		removed++
	}
	return removed
}

// Forget lets an id that has long had no record start afresh.
func Forget(tx *ledger.Tx, id string) { refusalBudgets.Delete(tx, id) }
