package routing

import (
	"cmp"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

func TestWhoseSignatureSpeaksForADeployment(t *testing.T) {
	shared := &pb.Signer{Key: "fleet"}
	own := &pb.Signer{Key: "a-key", Deployment: "a"}
	keyless := &fleet.Record{ID: "a"}
	keyed := &fleet.Record{ID: "a", AnnouncementKeySecret: "a-key"}
	for name, c := range map[string]struct {
		record  *fleet.Record
		signer  *pb.Signer
		revoked bool
		cause   string
	}{
		"the fleet secret":             {keyless, shared, false, ""},
		"its own key":                  {keyed, own, false, ""},
		"no record":                    {nil, shared, false, "no-record"},
		"a revoked value":              {keyed, own, true, "wrong-key"},
		"the fleet secret, once keyed": {keyed, shared, false, "wrong-key"},
		"another's key":                {keyed, &pb.Signer{Key: "a-key", Deployment: "b"}, false, "wrong-key"},
		"its lane key":                 {keyless, own, false, "wrong-key"},
	} {
		if v := Authorize("a", c.record, c.signer, c.revoked); v.Cause != c.cause {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestWhatBecomesOfAnAnnouncement(t *testing.T) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	runs := func(tag string) *stored.Deployment {
		return &stored.Deployment{Running: &pb.Version{Tag: tag}, LastRunTime: timestamppb.New(noon)}
	}
	last := func(state pb.ActionState) *pb.Action { return &pb.Action{Id: "last", State: state} }
	open := func(tag string, state pb.ActionState) []*stored.ActionBrief_Brief {
		return []*stored.ActionBrief_Brief{{Id: "open", Kind: "Roll", ImageTag: tag, State: state}}
	}
	roll := func(tag string) *stored.Announcement { return &stored.Announcement{Tag: tag} }
	restart := func(detected time.Duration) *stored.Announcement {
		return &stored.Announcement{DetectTime: timestamppb.New(noon.Add(detected))}
	}
	for name, c := range map[string]struct {
		announcement *stored.Announcement
		Situation
		want string
	}{
		"a newer tag":                  {roll("1.2.0"), Situation{State: runs("1.1.0")}, "opens"},
		"nothing is known":             {roll("1.2.0"), Situation{}, "opens"},
		"a pre-release":                {roll("1.2.0-rc.1"), Situation{}, "not-admitted"},
		"what runs":                    {roll("1.1.0"), Situation{State: runs("1.1.0")}, "duplicate"},
		"an older tag":                 {roll("1.0.0"), Situation{State: runs("1.1.0")}, "older-than-running"},
		"after withdrawal":             {roll("1.0.0"), Situation{State: runs("1.1.0"), Withdrawn: true}, "needs a person"},
		"an open one":                  {roll("1.2.0"), Situation{Open: open("1.2.0", action.Awaiting)}, "duplicate"},
		"a rejected tag":               {roll("1.2.0"), Situation{Last: last(action.Rejected)}, "duplicate"},
		"a rejected tag, pushed again": {roll("1.2.0"), Situation{Last: last(action.Rejected), Digest: "new"}, "needs a person"},
		"another spelling":             {roll("v1.1.0"), Situation{State: runs("1.1.0")}, "duplicate"},
		"its own variant":              {roll("1.2.0-alpine"), Situation{State: runs("1.1.0-alpine")}, "opens"},
		"another variant":              {roll("1.2.0-perl"), Situation{State: runs("1.1.0-alpine")}, "not-admitted"},
		"an earlier build":             {roll("1.1.0-r9"), Situation{State: runs("1.1.0-r10")}, "older-than-running"},
		"a failed tag":                 {roll("1.2.0"), Situation{Last: last(action.Failed)}, "needs a person"},
		"an undone tag":                {roll("1.2.0"), Situation{State: runs("1.1.0"), Last: last(action.Done)}, "needs a person"},
		"a restart":                    {restart(time.Second), Situation{State: runs("1.1.0")}, "opens"},
		"a stale restart":              {restart(-time.Second), Situation{State: runs("1.1.0")}, "duplicate"},
		"an undated restart":           {&stored.Announcement{}, Situation{}, "malformed"},
		"a restart during a Roll":      {restart(time.Second), Situation{Open: open("1.2.0", action.Running)}, "duplicate"},
		"a restart beside a vote":      {restart(time.Second), Situation{Open: open("1.2.0", action.Awaiting)}, "opens"},
	} {
		v, needsPerson := Decide(c.announcement, &fleet.Record{ID: "a", UpdatePolicy: tags.Stable}, c.Situation)
		got := cmp.Or(v.Cause, "opens")
		switch {
		case v.Disposition == pb.Disposition_DISPOSITION_DUPLICATE:
			got = "duplicate"
		case needsPerson != "":
			got = "needs a person"
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s (%s%s)", name, got, c.want, v.Message, needsPerson)
		}
	}
}

func TestWhatAFinishedActionSupersedes(t *testing.T) {
	at := func(hour int) *timestamppb.Timestamp {
		return timestamppb.New(time.Date(2030, 1, 1, hour, 0, 0, 0, time.UTC))
	}
	for name, c := range map[string]struct {
		finished, open, reverts string
		openedAt                int
		want                    bool
	}{
		"an older tag":                    {"1.2.0", "1.1.0", "", 1, true},
		"a newer tag":                     {"1.2.0", "1.3.0", "", 1, false},
		"a way back from it":              {"1.2.0", "1.1.0", "", 4, false},
		"an earlier hash":                 {"def", "abc", "", 1, true},
		"a later hash":                    {"def", "abc", "", 4, false},
		"a revert, after a hotfix":        {"1.2.1", "1.1.0", "1.2.0", 4, true},
		"a revert, after what it reverts": {"1.2.0", "1.1.0", "1.2.0", 1, false},
		"anything, after a Restart":       {"", "1.1.0", "", 1, false},
	} {
		finished := &pb.Action{Kind: "Roll", ImageTag: c.finished, CreateTime: at(2), StartTime: at(3)}
		if c.finished == "" {
			finished.Kind = "Restart"
		}
		open := []*pb.Action{{Kind: "Roll", ImageTag: c.open, CreateTime: at(c.openedAt)}}
		older := Overtaken(finished, open, &fleet.Record{}, func(*pb.Action) string { return c.reverts })
		if got := len(older) > 0; got != c.want {
			t.Errorf("%s is superseded: %t", name, got)
		}
	}
}
