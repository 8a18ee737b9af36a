package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
)

func TestThePageOfTheLargestReleaseIsSmall(t *testing.T) {
	r := &pb.Release{Id: "large", State: release.Running, CreateTime: timestamppb.Now()}
	for range 20 {
		wave := &pb.Wave{}
		for range 1000 {
			id := action.NewID()
			wave.Members = append(wave.Members, &pb.Member{
				Deployment: id,
				ActionId:   id,
				PlanDigest: id,
				State:      action.Done,
				From:       &pb.Version{Tag: id},
				To:         &pb.Version{Tag: "2.0.0"},
				Notes:      []string{"Helm changes configmap/" + id},
			})
			r.OnHold = append(r.OnHold, &pb.HeldInstall{Deployment: id})
		}
		r.Waves = append(r.Waves, wave)
	}
	page := httptest.NewRecorder()
	render(
		page,
		http.StatusOK,
		"release",
		view{Status: &pb.GetStatusResponse{}, Data: releasePage{Release: r, drawing: draw(r)}},
	)
	if page.Code != http.StatusOK || page.Body.Len() > 300<<10 {
		t.Errorf("the page has the status %d, and %d KiB", page.Code, page.Body.Len()>>10)
	}
}

func TestAChartStacksTheCommonVersionsAndLeavesRoomAboveASmallerFleet(t *testing.T) {
	drawn := drawChart([]*pb.VersionCounts{
		{Versions: map[string]int32{"1.0.0": 2}},
		{Versions: map[string]int32{"1.0.0": 1, "2.0.0": 1, "": 1}, Others: 1},
	})
	const want = "[{1.0.0 2 0 50} {2.0.0 0 50 0} { 0 50 0}] [{1.0.0 1 0 25} {2.0.0 1 25 25} { 2 50 50}]"
	if got := fmt.Sprint(drawn.Columns[0].Segments, drawn.Last().Segments); got != want {
		t.Errorf("the columns are %s", got)
	}
}
