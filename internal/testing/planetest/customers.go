package planetest

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// AddCustomer lists a customer, whose installs have the label customer with its name, and returns a client of one of its people.
// The settings are for its entry, each as in "timeZone: UTC".
func (p *Plane) AddCustomer(name string, settings ...string) client.Client {
	rules := ReadFile(p.T, p.Dir.Access())
	if !strings.Contains(rules, "\ncustomers:\n") {
		rules += "\ncustomers:\n"
	}
	entry := fmt.Sprintf("  - name: %s\n    labels: {customer: %[1]s}\n", name)
	for _, setting := range settings {
		entry += "    " + setting + "\n"
	}
	p.Write("access.yaml", strings.Replace(rules, "\ncustomers:\n", "\ncustomers:\n"+entry, 1))
	return client.Client{
		Server: p.Admin.Server,
		Token:  Must(access.CreateCustomerToken(p.Dir.Access(), "it", name, 0))(p.T),
	}
}

// Coming waits until a customer is shown a change that has yet to start, and returns the first.
func (p *Plane) Coming(as client.Client) *pb.CustomerChange {
	p.T.Helper()
	listed := &pb.ListCustomerChangesResponse{}
	Eventually(p.T, "a change is coming", func() bool {
		time.Sleep(100 * time.Millisecond) // A customer's calls are bounded.
		err := as.Get(p.T.Context(), "/v1/customer/changes", nil, listed)
		return err == nil && len(listed.Changes) > 0 && listed.Changes[0].State == "Coming"
	})
	return listed.Changes[0]
}

// Consent has a customer consent to an action, for now.
func (p *Plane) Consent(as client.Client, id string) error {
	return as.Post(
		p.T.Context(),
		"/v1/customer/changes/"+id+":consent",
		&pb.ConsentToChangeRequest{},
		&pb.ConsentToChangeResponse{},
	)
}

// Defer has a customer put an action off for a while.
func (p *Plane) Defer(as client.Client, id string, by time.Duration) error {
	request := &pb.DeferChangeRequest{Until: timestamppb.New(time.Now().Add(by)), Reason: "the audit is on"}
	return as.Post(p.T.Context(), "/v1/customer/changes/"+id+":defer", request, &pb.DeferChangeResponse{})
}
