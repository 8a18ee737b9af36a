package approver

import (
	"context"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// checks is keyed by digest, name, reporter, repository and tag. It is never swept, since a customer may be years behind.
const checks ledger.Table[*stored.Check] = "checks"

// ReportCheck implements [pb.ApprovalServiceServer].
func (s *Service) ReportCheck(ctx context.Context, request *pb.ReportCheckRequest) (*pb.ReportCheckResponse, error) {
	check, err := promotion.Complete(request.Check)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	reporter := mesh.Caller(ctx)
	if !reporter.HasCheck(check.Name) {
		return nil, status.Errorf(codes.PermissionDenied, "%s does not have %s under checks in access.yaml",
			reporter.Name, check.Name)
	}
	return &pb.ReportCheckResponse{Check: check}, s.decide(ctx, func(t txn) error {
		check.ReportedBy = reporter.Name
		check.ReportTime = timestamppb.New(t.now)
		key := ledger.Key(check.Digest, check.Name, check.ReportedBy, check.Image, check.ImageTag)
		checks.Put(t.tx, key, &stored.Check{Check: check, Groups: reporter.Groups, Sequence: t.tx.Next(string(checks))})
		t.auditCheck(check)
		t.announceCheck(check)
		return nil
	})
}

func (t txn) auditCheck(check *pb.Check) {
	event := "check.failed"
	if check.Result == promotion.Passed {
		event = "check.passed"
	}
	t.tx.Wake(topicChange)
	audit.Decision(t.tx, t.records, t.rules, &pb.AuditEntry{
		Event: event,
		Actor: check.ReportedBy,
		Details: map[string]string{
			"check":    check.Name,
			"image":    check.Image,
			"imageTag": check.ImageTag,
			"digest":   check.Digest,
			"url":      check.Url,
		},
	})
}

// announceCheck gives each approval that the check concerns a new revision, so that the router asks for its grant again.
func (t txn) announceCheck(check *pb.Check) {
	for a := range t.unclosed() {
		record := t.recordOf(a)
		if a.Approval.State != approved || record == nil || !plan.EffectsOf(a.Approval.Plan).To.TestedBy(check) {
			continue
		}
		if slices.Contains(checksOf(a, record.Promotion), check.Name) {
			t.save(a)
		}
	}
}

// latestCheck returns the last report of a check that counts for an install. Like a vote, a
// report counts only while access.yaml names its reporter. Without one, the result is unspecified.
func (t txn) latestCheck(name string, content version.Version, record *fleet.Record) *pb.Check {
	latest := &stored.Check{Check: &pb.Check{Name: name}}
	for _, report := range checks.Scan(t.tx, ledger.Under(content.Digest, name)) {
		counts := t.rules.Named(report.Check.ReportedBy, report.Groups).MayReport(name, record.Labels)
		if counts && content.TestedBy(report.Check) && report.Sequence > latest.Sequence {
			latest = report
		}
	}
	return latest.Check
}

// ListChecks implements [pb.ApprovalServiceServer].
func (s *Service) ListChecks(ctx context.Context, request *pb.ListChecksRequest) (*pb.ListChecksResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	span := ledger.Range{After: page.After}
	if request.Digest != "" {
		span.Prefix = ledger.Under(request.Digest).Prefix
	}
	response := &pb.ListChecksResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		response.Checks, response.NextPageToken = paging.Fill(page, checks.Scan(tx, span), (*stored.Check).GetCheck)
		return nil
	})
}

// forgetPassedChecks follows a restore, since any of them may have failed after the backup.
func (t txn) forgetPassedChecks() {
	for key, report := range checks.Scan(t.tx, ledger.Range{}) {
		if report.Check.Result == promotion.Passed {
			checks.Delete(t.tx, key)
		}
	}
}
