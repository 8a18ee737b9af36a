package mesh_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// A customer calls every method, on every service and by REST, and asks for every page. All that is another
// customer's, or the vendor's own, has one word in it, which must never come back.

const otherWord = "cedar"

// consoleRoutes reads the console's own table, so that a new page is tried unasked.
func consoleRoutes(t *testing.T) (routes [][2]string) {
	var source string
	for _, name := range Must(filepath.Glob("../../services/gateway/console/*.go"))(t) {
		source += strings.ReplaceAll(ReadFile(t, name), `"+customerPath+"`, "/customer")
	}
	for _, found := range regexp.MustCompile(`(page\("|form\("|"GET |"POST )(/[^"]*)"`).FindAllStringSubmatch(source, -1) {
		method := http.MethodGet
		if found[1] == `form("` || found[1] == `"POST ` {
			method = http.MethodPost
		}
		if !strings.HasPrefix(found[2], "/auth/") {
			routes = append(routes, [2]string{method, found[2]})
		}
	}
	return append(routes, [2]string{http.MethodGet, "/customer"}, [2]string{http.MethodGet, "/v1/changes.csv"})
}

func TestACustomerFindsNoTraceOfAnother(t *testing.T) {
	t.Parallel()
	w := world{conns: map[[2]string]*grpc.ClientConn{}, Plane: Start(t, `
- {id: birch, labels: {customer: birch}, consent: {required: true}}
- {id: cedar, labels: {customer: cedar}, consent: {required: true}}
- {id: cedar-test, labels: {customer: cedar, ring: canary}}`)}
	birch, cedar := w.AddCustomer("birch"), w.AddCustomer("cedar")
	created := &pb.CreateReleaseResponse{}
	request := &pb.CreateReleaseRequest{
		Image:    portal,
		ImageTag: "1.1.0",
		Reason:   "cedar has asked for it",
		Waves:    []*pb.Wave{{}},
	}
	Check(t, w.Person("for-cedar", access.Requester).Post(t.Context(), "/v1/releases", request, created))
	r := w.AwaitRelease(created.Release.Id, release.Awaiting)
	w.Succeed("override", r.Id, "--reason", "cedar cannot wait")
	w.VoteRelease(w.Person("cedar-approver", access.Approver), r)
	w.AwaitRelease(r.Id, release.Done)
	own, theirs := w.Coming(birch).Action, w.Coming(cedar).Action
	ids := []string{theirs, r.Id, "doesnotexist", own}

	check := func(what string, answer any) {
		t.Helper()
		for _, trace := range []string{otherWord, theirs, r.Id} {
			if strings.Contains(fmt.Sprint(answer), trace) {
				t.Errorf("%s gives away %s: %.500v", what, trace, answer)
			}
		}
	}
	for _, m := range methods {
		var refusals []string
		for _, id := range ids {
			request := m.Request(func(field string) string {
				return cmp.Or(map[string]string{"deployment": otherWord, "service": service.Router}[field], id)
			}, 0)
			call := func(way string, answer proto.Message, err error) {
				check(way+" "+m.Path(), fmt.Sprint(answer, err))
				if m.Parent().Name() != "CustomerService" && err == nil {
					t.Errorf("%s %s admits a customer", way, m.Path())
				}
				if id != own {
					refusals = append(refusals, way+fmt.Sprint(err))
				}
			}
			for _, host := range w.hosts(m) {
				if services, _ := mesh.Rule(m.Path()); !slices.Contains(services, service.Gateway) {
					answer, err := m.GRPC(
						mesh.WithBearer(t.Context(), birch.Token),
						w.conn(service.Gateway, host),
						request,
						time.Minute,
					)
					call(host, answer, err)
				}
			}
			if m.Route != "" {
				answer, err := m.REST(t.Context(), w.Admin.Server, birch.Token, request)
				call("REST", answer, err)
			}
		}
		if third := len(refusals) / 3; !slices.Equal(refusals[:third], refusals[2*third:]) {
			t.Errorf("%s tells what exists from what does not: %q", m.Path(), refusals)
		}
	}
	w.Await(own, action.Done)
	w.Await(theirs, action.Queued)

	browser := &http.Client{Jar: Must(cookiejar.New(nil))(t), Timeout: time.Minute}
	visit := func(method, path string, form url.Values) (code int, page string) {
		request := Must(
			http.NewRequestWithContext(t.Context(), method, w.Admin.Server+path, strings.NewReader(form.Encode())),
		)(
			t,
		)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := browser.Do(request)
		Check(t, err)
		defer response.Body.Close()
		return response.StatusCode, string(Must(io.ReadAll(response.Body))(t))
	}
	_, home := visit(http.MethodPost, "/auth/token", url.Values{"token": {birch.Token}})
	Contains(t, home, "Your installs", "Update of birch to 1.1.0")
	routes := consoleRoutes(t)
	for _, route := range routes {
		for _, id := range append(ids, otherWord) {
			path := strings.NewReplacer("{$}", "", "{verb}", "consent").Replace(route[1])
			code, page := visit(route[0], regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, id), nil)
			check(route[1], page)
			isTheirs := strings.HasPrefix(path, "/customer") || path == "/" || path == "/static/"
			if code == http.StatusOK && page != "" && !isTheirs {
				t.Errorf("%s is shown to a customer", route[1])
			}
		}
	}
	if len(routes) < 25 {
		t.Errorf("only %d routes were found", len(routes))
	}
}
