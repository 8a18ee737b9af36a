// Package report is the audit report: what the router's journal says of each change, and how that is read back.
package report

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

const outsideEvent = "deployment.changed"

// maxNotes is about how many bytes a row keeps of versions' notes, and of evidence.
const maxNotes = 8 << 10

// outcomes has the events that are changes.
var outcomes = map[string]string{
	"action.done":      "Done",
	"action.done_late": "Done",
	"action.failed":    "Failed",
	outsideEvent:       "Observed",
}

func encodeLabels(labels map[string]string) string {
	encoded, _ := json.Marshal(labels) // It is only text.
	return string(encoded)
}

// Describe adds all that a row needs to the entry of an action's ending, so that the row outlives the action.
func Describe(entry *pb.AuditEntry, ended *stored.Action, labels map[string]string) {
	a := ended.Action
	traits := kind.TraitsOf(a)
	if traits.MovesVersion || traits.Removes {
		entry.Details["from"] = version.Of(ended.Replaces).String()
	}
	if traits.MovesVersion {
		entry.Details["to"] = plan.EffectsOf(a.Plan).To.String()
		entry.Details["furtherImages"] = strings.Join(a.Plan.GetImages(), " ")
	}
	if change := a.Plan.GetProduct(); change != nil {
		entry.Details["furtherImages"] = strings.Join(image.Strings(product.Of(change.To).Artifacts()), " ")
		entry.Details["notes"] = product.JoinNotes(change.Notes, maxNotes)
	}
	if a.Evidence != nil {
		entry.Details["evidence"] = promotion.Summary(a.Evidence, maxNotes)
	}
	if a.Consent != nil && a.StartTime != nil {
		entry.Details["consent"] = consent.Summary(a.Consent)
		entry.Details["customer"] = a.Consent.Customer
	}
	entry.Details["requestedBy"] = requester(ended)
	entry.Details["approvedBy"] = strings.Join(a.ApprovedBy, ",")
	entry.Details["reason"] = cmp.Or(ended.ReleaseReason, a.Reason)
	entry.Details["created"] = a.CreateTime.AsTime().Format(time.RFC3339Nano)
	entry.Details["started"] = a.StartTime.AsTime().Format(time.RFC3339Nano)
	entry.Details["release"] = a.Release
	entry.Details["marks"] = strings.Join(marks(ended), " ")
	entry.Details["labels"] = encodeLabels(labels)
}

// requester is that of the release, for an announced Roll that one has taken in.
func requester(ended *stored.Action) string {
	return cmp.Or(ended.Action.RequestedBy, ended.ReleaseRequester)
}

func marks(ended *stored.Action) (all []string) {
	a := ended.Action
	mark := func(name string, applies bool) {
		if applies {
			all = append(all, name)
		}
	}
	mark("unattended", len(a.ApprovedBy) == 0 || a.Origin == action.OriginSoak)
	mark("self-approved", !a.BreakGlass && slices.Contains(a.ApprovedBy, requester(ended)))
	mark("overridden", ended.Overridden)
	mark("without-evidence", promotion.Overridden(a.Evidence))
	mark("consented", a.Consent.GetState() == consent.Given)
	mark("without-consent", a.Consent.GetState() == consent.Overridden)
	mark("break-glass", a.BreakGlass)
	mark("signed", ended.Signed)
	mark("data-deleted", a.DeleteData)
	mark("rolled-back", a.RolledBack)
	mark("unseen", plan.EffectsOf(a.Plan).Unseen)
	return all
}

// Outside returns the entry for a change that no action made.
func Outside(record *fleet.Record, change string, from, to *pb.Version) *pb.AuditEntry {
	return &pb.AuditEntry{Event: outsideEvent, Deployment: record.ID, Details: map[string]string{
		"message": change,
		"from":    version.Of(from).String(),
		"to":      version.Of(to).String(),
		"labels":  encodeLabels(record.Labels),
	}}
}

// Involves reports whether a person asked for something or approved it. The empty name stands for anybody.
func Involves(person, requester string, approvers []string) bool {
	is := func(name string) bool { return strings.EqualFold(name, person) }
	return person == "" || is(requester) || slices.ContainsFunc(approvers, is)
}

// List returns a page of changes. present shows an install as it is now, for what an entry does not say.
func List(
	tx *ledger.Tx,
	request *pb.ListChangesRequest,
	present func(deployment string) selector.Install,
) (*pb.ListChangesResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	selection, err := release.ParseSelector(request.Selector)
	if err != nil {
		return nil, err
	}
	query := audit.Query{Period: audit.PeriodOf(request), Words: []string{request.Deployment}, After: page.After}
	response := &pb.ListChangesResponse{}
	response.Changes, response.NextPageToken = paging.Fill(
		page,
		audit.Scan(tx, query),
		func(e *pb.AuditEntry) *pb.Change {
			otherDeployment := request.Deployment != "" && !strings.EqualFold(e.Deployment, request.Deployment)
			if outcomes[e.Event] == "" || !query.Holds(e.Time.AsTime()) || otherDeployment {
				return nil
			}
			c := changeOf(e)
			// A row whose people are not known is shown, since it may be theirs.
			mayInvolve := Involves(request.Person, c.RequestedBy, c.ApprovedBy) ||
				slices.Contains(c.Unknown, "requested_by")
			if !mayInvolve || !selection.Matches(atTheTime(present(e.Deployment), e, c)) {
				return nil
			}
			return c
		},
	)
	return response, nil
}

// Of yields one install's changes, the oldest first. keep is given the labels that it had at each, and the customer who was asked.
func Of(
	tx *ledger.Tx,
	deployment string,
	keep func(labels map[string]string, customer string) bool,
) iter.Seq[*pb.Change] {
	return func(yield func(*pb.Change) bool) {
		for _, e := range audit.Scan(tx, audit.Query{Words: []string{deployment}}) {
			if outcomes[e.GetEvent()] == "" || e.Deployment != deployment {
				continue
			}
			var labels map[string]string
			known := json.Unmarshal([]byte(e.Details["labels"]), &labels) == nil
			if known && keep(labels, e.Details["customer"]) && !yield(changeOf(e)) {
				return
			}
		}
	}
}

// atTheTime returns an install with the labels that it had at a change, if those are known, and the version that it went to.
func atTheTime(in selector.Install, e *pb.AuditEntry, c *pb.Change) selector.Install {
	var labels map[string]string
	if json.Unmarshal([]byte(e.Details["labels"]), &labels) == nil {
		in.Labels = labels
	}
	present := in.Sight
	in.Sight = func() selector.Sight {
		sight := present()
		sight.Version, _, _ = strings.Cut(c.To, "@")
		return sight
	}
	return in
}

func changeOf(e *pb.AuditEntry) *pb.Change {
	d := e.Details
	c := &pb.Change{
		Time:        e.Time,
		Sequence:    e.Sequence,
		Deployment:  e.Deployment,
		ActionId:    e.ActionId,
		Outcome:     outcomes[e.Event],
		Kind:        d["kind"],
		Target:      d["target"],
		From:        d["from"],
		To:          cmp.Or(d["to"], d["imageTag"]),
		RequestedBy: d["requestedBy"],
		ApprovedBy:  strings.FieldsFunc(d["approvedBy"], func(r rune) bool { return r == ',' }),
		Reason:      d["reason"],
		CreateTime:  timeOf(d["created"]),
		StartTime:   timeOf(d["started"]),
		Release:     d["release"],
		Message:     d["message"],
		Notes:       d["notes"],
		Evidence:    d["evidence"],
		Consent:     d["consent"],
		Marks:       strings.Fields(d["marks"]),
	}
	if kind.TraitsOf(c).MovesVersion && !kind.TraitsOf(c).Creates && c.From == "" {
		c.Unknown = []string{"from"}
	}
	if e.Event == outsideEvent {
		c.Kind = "Outside"
		c.Marks = []string{"outside"}
	} else if c.CreateTime == nil {
		c.Unknown = append(
			c.Unknown,
			"digest",
			"requested_by",
			"approved_by",
			"reason",
			"create_time",
			"start_time",
			"release",
			"marks",
		)
	}
	return c
}

func timeOf(text string) *timestamppb.Timestamp {
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return nil
	}
	return timestamppb.New(t)
}
