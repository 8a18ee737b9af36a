// Package reviews owns the reviews that follow each use of break-glass, and each override of evidence.
package reviews

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Config is what a board needs.
type Config struct {
	*txn.Env
	// Outcome says how the action or the release with an id stands.
	Outcome func(tx *ledger.Tx, id string) string
}

// Board answers the calls that are about reviews.
type Board struct{ cfg Config }

// New returns a board.
func New(cfg Config) *Board { return &Board{cfg: cfg} }

// Run reminds of overdue reviews until ctx ends.
func (s *Board) Run(ctx context.Context) error {
	defer openReviews.Reset() // Another replica may count them next.
	retry.Until(ctx, "reminding of reviews", s.cfg.OnTimer(reminders, remind))
	return nil
}

const (
	// table holds the open ones by id, and reviewsByAge leads to it. The journal has those that are closed.
	table        ledger.Table[*pb.Review] = "reviews"
	reviewsByAge ledger.Index             = "reviews-by-age"
	reminders    ledger.Timers            = "review-reminders"
	// expectedReviews holds, by id, those of break-glass that the approver is being asked to take.
	expectedReviews ledger.Table[*pb.Review] = "expected-reviews"
)

var openReviews = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "fleetlane_reviews",
	Help: "Uses of break-glass that wait for their review: all that are open, and those of them that are overdue.",
}, []string{"which"})

func reviewKey(r *pb.Review) string { return ledger.Key(ledger.Time(r.CreateTime.AsTime()), r.Id) }

// OfAction returns the review of an action, as if its requester had broken the glass.
func OfAction(a *pb.Action) *pb.Review {
	return &pb.Review{
		Id:          a.Id,
		Title:       action.Title(a),
		RequestedBy: a.RequestedBy,
		Reason:      a.Reason,
		Deployments: []string{a.Deployment},
	}
}

// OfRelease is like [OfAction], for a release.
func OfRelease(r *pb.Release) *pb.Review {
	review := &pb.Review{
		Id:          r.Id,
		IsRelease:   true,
		Title:       release.Title(r),
		RequestedBy: r.RequestedBy,
		Reason:      r.Reason,
	}
	for _, m := range release.Members(r) {
		review.Deployments = append(review.Deployments, m.Deployment)
	}
	return review
}

// Open is stored with the approval that break-glass gave, so nothing runs without one.
func Open(t txn.Txn, r *pb.Review) {
	if table.Get(t.Tx, r.Id) != nil {
		return
	}
	r.CreateTime = timestamppb.New(t.Now)
	r.DueTime = timestamppb.New(t.Now.Add(t.ReviewWithin))
	table.Put(t.Tx, r.Id, r)
	reviewsByAge.Put(t.Tx, reviewKey(r), r.Id)
	t.Tx.Audit(
		&pb.AuditEntry{
			Event:    "review.opened",
			Actor:    r.RequestedBy,
			ActionId: r.Id,
			Details:  map[string]string{"message": r.Title, "reason": r.Reason, "missingEvidence": r.MissingEvidence},
		},
	)
	notifyReview(t, r, deed(r)+": "+r.Title)
}

// deed says who has done what is to be reviewed.
func deed(r *pb.Review) string {
	if r.MissingEvidence != "" {
		return r.RequestedBy + " overrode the evidence"
	}
	return r.RequestedBy + " broke the glass"
}

// Expect is stored before a call in which break-glass has its first effect. If the answer
// to that is lost, or this router stops, the review opens by itself once the call must be over.
func Expect(t txn.Txn, r *pb.Review) {
	expectedReviews.Put(t.Tx, r.Id, r)
	reminders.Set(t.Tx, t.Now.Add(2*calls.Timeout), ledger.Key(r.Id, expectedMark))
}

// expectedMark tells the timer of an expected review from a reminder.
const expectedMark = "expected"

// OpenExpected does nothing unless the review is still expected.
func OpenExpected(t txn.Txn, id string) {
	if r := expectedReviews.Get(t.Tx, id); r != nil {
		expectedReviews.Delete(t.Tx, id)
		Open(t, r)
	}
}

// DropExpected follows a refusal, which has had no effect.
func DropExpected(t txn.Txn, id string) { expectedReviews.Delete(t.Tx, id) }

func remind(t txn.Txn, id string) {
	if id == ledger.Key(ledger.First(id), expectedMark) {
		OpenExpected(t, ledger.First(id))
		return
	}
	if r := table.Get(t.Tx, id); r != nil {
		notifyReview(t, r, "A review is overdue: "+r.Title)
	}
}

// notifyReview also sets the next reminder.
func notifyReview(t txn.Txn, r *pb.Review, title string) {
	var labelSets []map[string]string
	for _, id := range r.Deployments {
		labelSets = append(labelSets, t.Labels(id))
	}
	path := "/actions/"
	if r.IsRelease {
		path = "/releases/"
	}
	message := "somebody other than " + r.RequestedBy + " must review it: fleetlane reviews close " + r.Id + " --reason TEXT"
	t.Notify(
		&stored.Notice{
			Subject: "review",
			Event:   notify.BreakGlass,
			Path:    path + r.Id,
			Title:   title,
			Message: message,
			Reason:  r.Reason,
		},
		labelSets...)
	reminders.Set(t.Tx, t.Now.Add(t.ReviewWithin), r.Id)
	t.Tx.Wake(txn.TopicChange)
	Count(t)
}

// Count returns how many are open and how many of those are overdue, and brings the metrics up to date.
func Count(t txn.Txn) (open, overdue int32) {
	for _, r := range table.Scan(t.Tx, ledger.Range{}) {
		open++
		if !t.Now.Before(r.DueTime.AsTime()) {
			overdue++
		}
	}
	openReviews.WithLabelValues("open").Set(float64(open))
	openReviews.WithLabelValues("overdue").Set(float64(overdue))
	return open, overdue
}

// ListReviews implements [pb.RouterServiceServer].
func (s *Board) ListReviews(ctx context.Context, request *pb.ListReviewsRequest) (*pb.ListReviewsResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	response := &pb.ListReviewsResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		ids := reviewsByAge.Scan(tx, ledger.Range{After: page.After})
		response.Reviews, response.NextPageToken = paging.Fill(page, ids, func(id string) *pb.Review {
			r := table.Get(tx, id)
			r.Outcome = s.cfg.Outcome(tx, id)
			r.MayClose = mayClose(s.cfg.In(tx), mesh.Caller(ctx), r) == nil
			return r
		})
		return nil
	})
}

func mayClose(t txn.Txn, caller access.Principal, r *pb.Review) error {
	if caller.Is(r.RequestedBy) {
		return status.Errorf(codes.PermissionDenied, "%s, so someone else must review it", deed(r))
	}
	for _, id := range r.Deployments {
		if err := caller.Need(access.Approver, id, t.Labels(id)); err != nil {
			return err
		}
	}
	return nil
}

// CloseReview implements [pb.RouterServiceServer].
func (s *Board) CloseReview(ctx context.Context, request *pb.CloseReviewRequest) (*pb.CloseReviewResponse, error) {
	if err := action.NeedReason("closing a review", request.Reason); err != nil {
		return nil, err
	}
	caller := mesh.Caller(ctx)
	return &pb.CloseReviewResponse{}, s.cfg.Decide(ctx, func(t txn.Txn) error {
		r := table.Get(t.Tx, request.Id)
		if r == nil {
			return status.Errorf(
				codes.NotFound,
				"%.100q has no open review; `fleetlane reviews` lists them",
				request.Id,
			)
		}
		if err := mayClose(t, caller, r); err != nil {
			return err
		}
		table.Delete(t.Tx, r.Id)
		reviewsByAge.Delete(t.Tx, reviewKey(r))
		t.Tx.Audit(
			&pb.AuditEntry{
				Event:    "review.closed",
				Actor:    caller.Name,
				ActionId: r.Id,
				Details:  map[string]string{"message": request.Reason},
			},
		)
		t.Tx.Wake(txn.TopicChange)
		Count(t)
		return nil
	})
}
