package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/text"
)

type fleetPage struct {
	*pb.ListDeploymentsResponse
	Summary *pb.SummarizeFleetResponse
	// Common are the versions that have a colour, Rare are the others, and Bar has those as one.
	Common, Rare, Bar []segment
	// Typed is what the search box shows, and Selector what that and the menu of flags mean together.
	Typed, Selector string
	// Terms are what the box offers while somebody types.
	Terms []string
	// Problem says why the selector cannot be read. Suggestions are what may be meant, if it finds nothing.
	Problem     *problem
	Suggestions []string
	// Image is that of all installs on the page, if they have the same.
	Image string
}

func (c *console) fleet(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	page := fleetPage{Summary: get(g, c.Router.SummarizeFleet, &pb.SummarizeFleetRequest{})}
	versions := page.Summary.GetVersions()
	page.Common, page.Rare, page.Bar = spread(versions)
	page.Terms = knownTerms(page.Summary)
	page.Typed = typedSearch(v)
	search := page.Typed
	if only := v.field("only"); only != "" {
		search += " @flag=" + cmp.Or(earlierFlagNames[only], only)
	}
	page.Selector = selector.FromSearch(search, func(word string) bool { return versions[word] > 0 })
	request := &pb.ListDeploymentsRequest{PageToken: v.page(), Filter: page.Selector, Count: true}
	page.ListDeploymentsResponse = list(g, c.Router.ListDeployments, request, pageSize)
	if page.GetTotalSize() == 0 {
		page.Suggestions = suggest(page.Typed, page.Terms)
	}
	page.Image = commonImage(page.GetDeployments())
	var err error
	page.Problem, err = mistake(g.err)
	return "Fleet", page, err
}

// earlierFlagNames and the parameters labels and version are in links that people have kept.
var earlierFlagNames = map[string]string{"outside": "changed-outside"}

func typedSearch(v visit) string {
	typed := v.field("q") + " " + v.field("labels")
	if v.Form.Has("version") {
		typed += " " + selector.ForVersion(v.FormValue("version"))
	}
	return strings.TrimSpace(typed)
}

func knownTerms(summary *pb.SummarizeFleetResponse) (terms []string) {
	const maxVersions = 100
	for _, pair := range slices.Sorted(maps.Keys(summary.GetLabels())) {
		name, value, _ := strings.Cut(pair, "=")
		terms = append(terms, selector.ForLabel(name, value))
	}
	for _, version := range byCount(summary.GetVersions())[:min(len(summary.GetVersions()), maxVersions)] {
		if version != "" {
			terms = append(terms, selector.ForVersion(version))
		}
	}
	return append(terms, selector.FlagTerms()...)
}

// suggest returns the search with one of its parts replaced, for each known term that has that part's name or value in it.
func suggest(typed string, known []string) (searches []string) {
	terms, words := selector.Split(typed)
	parts := slices.Concat(terms, words)
	for i, part := range parts {
		if slices.Contains(known, part) {
			continue
		}
		name, value, isTerm := strings.Cut(part, "=")
		for _, term := range known {
			isLike := text.Finds(part, term) ||
				isTerm && (strings.HasPrefix(term, name+"=") || strings.HasSuffix(term, "="+value))
			if isLike && len(searches) < glance {
				searches = append(searches, strings.Join(slices.Replace(slices.Clone(parts), i, i+1, term), " "))
			}
		}
	}
	return searches
}

func commonImage(installs []*pb.Deployment) string {
	if len(installs) == 0 ||
		slices.ContainsFunc(installs, func(d *pb.Deployment) bool { return d.Image != installs[0].Image }) {
		return ""
	}
	return installs[0].Image
}

// downInstall has what the install's operator says of its pods, or why it says nothing.
type downInstall struct {
	*pb.Deployment
	Words   *pb.LastWords
	Problem *problem
}

type downPage struct {
	*pb.ListDeploymentsResponse
	Installs []downInstall
}

// down shows few installs to a page, since each takes a call to its cluster.
func (c *console) down(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	request := &pb.ListDeploymentsRequest{OnlyDown: true, PageToken: v.page(), Count: true}
	page := downPage{ListDeploymentsResponse: list(g, c.Router.ListDeployments, request, glance)}
	page.Installs = make([]downInstall, len(page.GetDeployments()))
	var asking sync.WaitGroup
	for i, d := range page.GetDeployments() {
		asking.Go(func() { page.Installs[i] = c.withLastWords(v, d) })
	}
	asking.Wait()
	return "Installs that are down", page, g.err
}

func (c *console) withLastWords(v visit, d *pb.Deployment) downInstall {
	answer, err := try(v, c.Router.GetLastWords, &pb.GetLastWordsRequest{Id: d.Id})
	return downInstall{Deployment: d, Words: answer.GetLastWords(), Problem: problemOf(err)}
}
