package console

import (
	"cmp"
	"context"
	"encoding/csv"
	"html/template"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
)

// A customer's pages call only the customers' service, and share no template with the vendor's own.

const customerPath = "/customer"

// localTime is how a browser's field for a date and a time spells its value.
const localTime = "2006-01-02T15:04"

var customerPages = sync.OnceValue(func() map[string]*template.Template {
	functions := template.FuncMap{
		"title":       consent.Title,
		"inZone":      consent.InZone,
		"say":         consent.Say,
		"consentName": consent.Name,
	}
	all := map[string]*template.Template{}
	for _, name := range []string{"home", "sign-in", "problem"} {
		all[name] = template.Must(template.New("layout.html").Funcs(functions).
			ParseFS(files, "templates/customer/layout.html", "templates/customer/"+name+".html"))
	}
	return all
})

// customerView is what a customer's template gets.
type customerView struct {
	Title  string
	Vendor access.Vendor
	// Who is nil before sign-in.
	Who *pb.GetCustomerResponse
	// Zone is the customer's, or else the browser's.
	Zone *time.Location
	Now  time.Time
	// Problem is why the last answer was not taken.
	Problem string
	Data    any
}

// Field spells a time for a form.
func (v customerView) Field(t time.Time) string { return t.In(v.Zone).Format(localTime) }

func nameOf(who *pb.GetCustomerResponse) string { return who.GetPerson() + " of " + who.GetCustomer() }

func (c *console) renderForCustomer(w http.ResponseWriter, code int, name string, v customerView) {
	v.Vendor = c.Access.Get().Vendor
	v.Now = time.Now()
	write(w, code, customerPages()[name], v, nameOf(v.Who))
}

func (c *console) serveCustomers(mux *http.ServeMux) {
	mux.Handle("GET "+customerPath, c.asCustomer(c.customerHome))
	mux.Handle("GET "+customerPath+"/{$}", http.RedirectHandler(customerPath, http.StatusSeeOther))
	mux.Handle("GET "+customerPath+"/history.csv", c.asCustomer(c.customerHistory))
	mux.Handle("POST "+customerPath+"/changes/{action}/{verb}", c.asCustomer(c.customerAnswer))
	mux.HandleFunc("GET "+customerPath+"/logo", c.logo)
}

// asCustomer is like [console.signedIn], for a customer's people.
func (c *console) asCustomer(serve func(http.ResponseWriter, *http.Request, customerView) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		var v customerView
		token, err := c.token(r.WithContext(ctx))
		ctx = mesh.WithBearer(ctx, token)
		if err == nil {
			v.Who, err = c.Customers.GetCustomer(ctx, &pb.GetCustomerRequest{})
		}
		if err == nil {
			v.Zone = zoneOf(cmp.Or(v.Who.TimeZone, r.FormValue("zone")))
			err = serve(w, r.WithContext(ctx), v)
		}
		switch code := status.Code(err); code {
		case codes.OK:
		case codes.Unauthenticated:
			http.Redirect(w, r, "/auth/sign-in?next="+customerPath, http.StatusSeeOther)
		default:
			v.Title = "That did not work"
			v.Problem = problemOf(err).Message
			c.renderForCustomer(w, runtime.HTTPStatusFromCode(code), "problem", v)
		}
	})
}

var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+){1,2}$`)

func zoneOf(name string) *time.Location {
	if !zoneName.MatchString(name) {
		return time.UTC
	}
	zone, _ := time.LoadLocation(name)
	return cmp.Or(zone, time.UTC)
}

func (c *console) customerHome(w http.ResponseWriter, r *http.Request, v customerView) error {
	installs, err := c.Customers.ListCustomerInstalls(r.Context(), &pb.ListCustomerInstallsRequest{})
	if err != nil {
		return err
	}
	changes, err := c.Customers.ListCustomerChanges(r.Context(), &pb.ListCustomerChangesRequest{HistorySize: 10})
	if err != nil {
		return err
	}
	var data struct {
		Installs     []*pb.CustomerInstall
		Coming, Past []*pb.CustomerChange
	}
	data.Installs = installs.Installs
	for _, change := range changes.Changes {
		if change.EndTime == nil {
			data.Coming = append(data.Coming, change)
		} else {
			data.Past = append(data.Past, change)
		}
	}
	v.Title = "Your installs"
	v.Data = data
	code := http.StatusOK
	if v.Problem != "" {
		code = http.StatusBadRequest
	}
	c.renderForCustomer(w, code, "home", v)
	return nil
}

func (c *console) customerAnswer(w http.ResponseWriter, r *http.Request, v customerView) error {
	err := c.sendAnswer(r, v)
	if mistaken, _ := mistake(err); mistaken != nil {
		v.Problem = mistaken.Message
		return c.customerHome(w, r, v)
	}
	if err == nil {
		http.Redirect(w, r, customerPath+"?zone="+url.QueryEscape(v.Zone.String()), http.StatusSeeOther)
	}
	return err
}

func (c *console) sendAnswer(r *http.Request, v customerView) (err error) {
	if shownTo := r.PostFormValue(shownToField); shownTo != "" && shownTo != nameOf(v.Who) {
		return status.Error(
			codes.FailedPrecondition,
			"somebody else has signed in since that page was shown; nothing was sent",
		)
	}
	id := r.PathValue("action")
	reason := strings.TrimSpace(r.PostFormValue("reason"))
	var named *timestamppb.Timestamp
	if r.PathValue("verb") == "schedule" || r.PathValue("verb") == "defer" {
		at, err := time.ParseInLocation(localTime, r.PostFormValue("time"), v.Zone)
		if err != nil || !at.After(time.Now()) {
			return status.Error(codes.InvalidArgument, "choose a day and a time in the future")
		}
		named = timestamppb.New(at)
	}
	switch r.PathValue("verb") {
	case "consent", "schedule":
		_, err = c.Customers.ConsentToChange(
			r.Context(),
			&pb.ConsentToChangeRequest{Action: id, NotBefore: named, Reason: reason},
		)
	case "defer":
		_, err = c.Customers.DeferChange(r.Context(), &pb.DeferChangeRequest{Action: id, Until: named, Reason: reason})
	case "withdraw":
		_, err = c.Customers.WithdrawAnswer(r.Context(), &pb.WithdrawAnswerRequest{Action: id, Reason: reason})
	default:
		err = errNoPage
	}
	return err
}

func (c *console) customerHistory(w http.ResponseWriter, r *http.Request, v customerView) error {
	listed, err := c.Customers.ListCustomerChanges(r.Context(), &pb.ListCustomerChangesRequest{HistorySize: 10_000})
	if err != nil {
		return err
	}
	rows := [][]string{{"time", "install", "kind", "from", "to", "outcome", "consent", "change"}}
	for _, change := range listed.Changes {
		if change.EndTime == nil {
			continue
		}
		ended := change.EndTime.AsTime().In(v.Zone).Format(time.RFC3339)
		row := []string{
			ended,
			change.Install,
			change.Kind,
			change.FromVersion,
			change.ToVersion,
			change.State,
			change.ConsentSummary,
			change.Action,
		}
		for i, cell := range row {
			row[i] = report.AsText(cell)
		}
		rows = append(rows, row)
	}
	if listed.Truncated {
		rows = append(rows, []string{"older changes are left out", "", "", "", "", "", "", ""})
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="history.csv"`)
	_ = csv.NewWriter(w).WriteAll(rows) // The browser has gone.
	return nil
}

// logo is public, since the page for signing in shows it.
func (c *console) logo(w http.ResponseWriter, r *http.Request) {
	vendor := c.Access.Get().Vendor
	if vendor.Image == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", vendor.ImageType)
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; sandbox")
	_, _ = w.Write(vendor.Image)
}
