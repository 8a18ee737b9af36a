package console

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/text"
)

type membersPage struct {
	*pb.Release
	Members []*pb.Member
	// Matches counts those on all pages, and States are all that any member is in.
	Matches       int
	States        []string
	NextPageToken string
}

// members lists a release's, of which its own page shows only the first.
func (c *console) members(v visit) (string, any, error) {
	found, err := c.Router.GetRelease(v.Context(), &pb.GetReleaseRequest{Id: v.PathValue("id")})
	if err != nil {
		return "", nil, err
	}
	page := membersPage{Release: found.Release}
	states := map[string]bool{}
	var matches []*pb.Member
	for i, wave := range page.Waves {
		inWave := v.field("wave") == "" || v.field("wave") == strconv.Itoa(i+1)
		for _, m := range wave.Members {
			state := word(release.StateOf(m))
			states[state] = true
			if inWave && cmp.Or(v.field("state"), state) == state && text.Finds(v.field("q"), m.Deployment, m.Message) {
				matches = append(matches, m)
			}
		}
	}
	page.States = slices.Sorted(maps.Keys(states))
	page.Matches = len(matches)
	skipped, _ := strconv.Atoi(v.page()) // Anything else means the first page.
	skipped = min(max(skipped, 0), len(matches))
	var more int
	if page.Members, more = some(matches[skipped:], pageSize); more > 0 {
		page.NextPageToken = strconv.Itoa(skipped + pageSize)
	}
	return "Members: " + release.Title(page.Release), page, nil
}
