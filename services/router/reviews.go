package router

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
)

const (
	// reviews holds the open ones by id, and reviewsByAge leads to it. The journal has those that are closed.
	reviews      ledger.Table[*pb.Review] = "reviews"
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

func reviewOfAction(a *pb.Action) *pb.Review {
	return &pb.Review{
		Id:          a.Id,
		Title:       action.Title(a),
		RequestedBy: a.RequestedBy,
		Reason:      a.Reason,
		Deployments: []string{a.Deployment},
	}
}

func reviewOfRelease(r *pb.Release) *pb.Review {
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

// openReview is stored with the approval that break-glass gave, so nothing runs without one.
func (t txn) openReview(r *pb.Review) {
	if reviews.Get(t.tx, r.Id) != nil {
		return
	}
	r.CreateTime = timestamppb.New(t.now)
	r.DueTime = timestamppb.New(t.now.Add(t.reviewWithin))
	reviews.Put(t.tx, r.Id, r)
	reviewsByAge.Put(t.tx, reviewKey(r), r.Id)
	t.tx.Audit(
		&pb.AuditEntry{
			Event:    "review.opened",
			Actor:    r.RequestedBy,
			ActionId: r.Id,
			Details:  map[string]string{"message": r.Title, "reason": r.Reason},
		},
	)
	t.notifyReview(r, r.RequestedBy+" broke the glass: "+r.Title)
}

// expectReview is stored before a call in which break-glass has its first effect. If the answer
// to that is lost, or this router stops, the review opens by itself once the call must be over.
func (t txn) expectReview(r *pb.Review) {
	expectedReviews.Put(t.tx, r.Id, r)
	reminders.Set(t.tx, t.now.Add(2*callTimeout), ledger.Key(r.Id, expectedMark))
}

// expectedMark tells the timer of an expected review from a reminder.
const expectedMark = "expected"

// openExpectedReview does nothing unless the review is still expected.
func (t txn) openExpectedReview(id string) {
	if r := expectedReviews.Get(t.tx, id); r != nil {
		expectedReviews.Delete(t.tx, id)
		t.openReview(r)
	}
}

// dropExpectedReview follows a refusal, which has had no effect.
func (t txn) dropExpectedReview(id string) { expectedReviews.Delete(t.tx, id) }

func (t txn) remind(id string) {
	if id == ledger.Key(ledger.First(id), expectedMark) {
		t.openExpectedReview(ledger.First(id))
		return
	}
	if r := reviews.Get(t.tx, id); r != nil {
		t.notifyReview(r, "A review is overdue: "+r.Title)
	}
}

// notifyReview also sets the next reminder.
func (t txn) notifyReview(r *pb.Review, title string) {
	var labelSets []map[string]string
	for _, id := range r.Deployments {
		labelSets = append(labelSets, t.labels(id))
	}
	path := "/actions/"
	if r.IsRelease {
		path = "/releases/"
	}
	message := "somebody other than " + r.RequestedBy + " must review it: fleetlane reviews close " + r.Id + " --reason TEXT"
	t.notify(
		&stored.Notice{
			Subject: "review",
			Event:   notify.BreakGlass,
			Path:    path + r.Id,
			Title:   title,
			Message: message,
			Reason:  r.Reason,
		},
		labelSets...)
	reminders.Set(t.tx, t.now.Add(t.reviewWithin), r.Id)
	t.countReviews()
}

// countReviews returns how many are open, and brings the metrics up to date.
func (t txn) countReviews() (open int32) {
	overdue := 0
	for _, r := range reviews.Scan(t.tx, ledger.Range{}) {
		open++
		if !t.now.Before(r.DueTime.AsTime()) {
			overdue++
		}
	}
	openReviews.WithLabelValues("open").Set(float64(open))
	openReviews.WithLabelValues("overdue").Set(float64(overdue))
	return open
}

// ListReviews implements [pb.RouterServiceServer].
func (s *Service) ListReviews(ctx context.Context, request *pb.ListReviewsRequest) (*pb.ListReviewsResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	response := &pb.ListReviewsResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		ids := reviewsByAge.Scan(tx, ledger.Range{After: page.After})
		response.Reviews, response.NextPageToken = paging.Fill(page, ids, func(id string) *pb.Review {
			r := reviews.Get(tx, id)
			r.MayClose = s.newTxn(tx).mayClose(mesh.Caller(ctx), r) == nil
			return r
		})
		return nil
	})
}

func (t txn) mayClose(caller access.Principal, r *pb.Review) error {
	if caller.Is(r.RequestedBy) {
		return status.Errorf(codes.PermissionDenied, "%s broke the glass, so someone else must review it", caller.Name)
	}
	for _, id := range r.Deployments {
		if err := caller.Need(access.Approver, id, t.labels(id)); err != nil {
			return err
		}
	}
	return nil
}

// CloseReview implements [pb.RouterServiceServer].
func (s *Service) CloseReview(ctx context.Context, request *pb.CloseReviewRequest) (*pb.CloseReviewResponse, error) {
	if text.Blank(request.Reason) || action.CheckReason(request.Reason) != nil {
		return nil, status.Errorf(
			codes.InvalidArgument,
			"a review needs a reason of at most %d bytes, which says what it found",
			action.MaxText,
		)
	}
	caller := mesh.Caller(ctx)
	return &pb.CloseReviewResponse{}, s.decide(ctx, func(t txn) error {
		r := reviews.Get(t.tx, request.Id)
		if r == nil {
			return status.Errorf(
				codes.NotFound,
				"%.100q has no open review; `fleetlane reviews` lists them",
				request.Id,
			)
		}
		if err := t.mayClose(caller, r); err != nil {
			return err
		}
		reviews.Delete(t.tx, r.Id)
		reviewsByAge.Delete(t.tx, reviewKey(r))
		t.tx.Audit(
			&pb.AuditEntry{
				Event:    "review.closed",
				Actor:    caller.Name,
				ActionId: r.Id,
				Details:  map[string]string{"message": request.Reason},
			},
		)
		t.tx.Wake(topicChange)
		t.countReviews()
		return nil
	})
}
