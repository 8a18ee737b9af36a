package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/text"
)

type fleetPage struct {
	*pb.ListDeploymentsResponse
	Summary *pb.SummarizeFleetResponse
	// Common are the versions that have a colour, Rare are the others, and Bar has those as one.
	Common, Rare, Bar []segment
	// LabelProblem says why the selector cannot be read, and Suggestions what may be meant.
	LabelProblem string
	Suggestions  []string
}

func (c *console) fleet(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	page := fleetPage{Summary: get(g, c.Router.SummarizeFleet, &pb.SummarizeFleetRequest{})}
	page.Common, page.Rare, page.Bar = spread(page.Summary.GetVersions())
	if _, err := selector.Parse(v.FormValue("labels")); err != nil {
		page.LabelProblem = err.Error()
		page.Suggestions = suggest(v.FormValue("labels"), page.Summary.GetLabels())
		return "Fleet", page, g.err
	}
	only := v.FormValue("only")
	request := &pb.ListDeploymentsRequest{
		PageToken:          v.page(),
		Search:             v.FormValue("q"),
		Filter:             v.FormValue("labels"),
		OnlyDown:           only == "down",
		OnlySilent:         only == "silent",
		OnlyDrifted:        only == "drifted",
		OnlyBlocked:        only == "blocked",
		OnlyChangedOutside: only == "outside",
		Count:              true,
	}
	if v.Form.Has("version") {
		request.Version = new(v.FormValue("version"))
	}
	page.ListDeploymentsResponse = list(g, c.Router.ListDeployments, request, pageSize)
	return "Fleet", page, g.err
}

func suggest(typed string, known map[string]int32) []string {
	pairs := slices.Sorted(maps.Keys(known))
	pairs = slices.DeleteFunc(pairs, func(pair string) bool { return !text.Finds(typed, pair) })
	return pairs[:min(len(pairs), glance)]
}

// spread divides the versions, the most common first.
func spread(versions map[string]int32) (common, rare, drawn []segment) {
	const colours = 7
	byCount := func(a, b string) int { return cmp.Or(cmp.Compare(versions[b], versions[a]), strings.Compare(b, a)) }
	var rest segment
	for _, version := range slices.SortedFunc(maps.Keys(versions), byCount) {
		s := segment{Name: version, Count: versions[version]}
		if len(common) < colours {
			common = append(common, s)
		} else {
			rare = append(rare, s)
			rest.Count += s.Count
		}
	}
	return common, rare, bar(append(slices.Clone(common), rest))
}

func (c *console) operators(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	operators := list(g, c.Remotes.ListOperators, &pb.ListOperatorsRequest{PageToken: v.page()}, pageSize)
	return "Remote operators", operators, g.err
}

func (c *console) revokeOperator(v visit) (string, error) {
	_, err := c.Remotes.RevokeOperator(v.Context(), &pb.RevokeOperatorRequest{Name: v.PathValue("name")})
	return "/operators", err
}
