package peer

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Outage stands in front of an HTTP server, and can answer with an error in its place.
type Outage struct {
	Host    string
	failure atomic.Pointer[failure]
	refused atomic.Int32
	alter   atomic.Pointer[func(*http.Response)]
}

type failure struct {
	status     int
	retryAfter string
}

func startOutage(t testing.TB, target string, transport http.RoundTripper) *Outage {
	o := &Outage{}
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(target))(t))
	proxy.Transport = transport
	proxy.ModifyResponse = func(response *http.Response) error {
		if alter := o.alter.Load(); alter != nil {
			(*alter)(response)
		}
		return nil
	}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // Callers get killed.
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f := o.failure.Load()
		if f == nil {
			proxy.ServeHTTP(w, r)
			return
		}
		o.refused.Add(1)
		if f.retryAfter != "" {
			w.Header().Set("Retry-After", f.retryAfter)
		}
		w.WriteHeader(f.status)
	}))
	// A registry's host is in its images' names, and workloads outlive their tests in the shared cluster.
	// On a port that an earlier test's registry had, `import` would find that test's installs too.
	Check(t, server.Listener.Close())
	server.Listener = listen()
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	o.Host = server.Listener.Addr().String()
	return o
}

// Fail answers each request with the status, and with retryAfter unless that is empty, until [Outage.Mend].
func (o *Outage) Fail(status int, retryAfter string) { o.failure.Store(&failure{status, retryAfter}) }

// Mend lets requests through again.
func (o *Outage) Mend() { o.failure.Store(nil) }

// Alter gives the server a quirk: it passes each answer through a function.
func (o *Outage) Alter(alter func(*http.Response)) { o.alter.Store(&alter) }

// Refused returns how many requests were answered with an error.
func (o *Outage) Refused() int { return int(o.refused.Load()) }

// Unreliable returns an admin's kubeconfig that leads to the API server through an [Outage].
func (n Namespace) Unreliable() (kubeconfig string, outage *Outage) {
	config := Must(clientcmd.BuildConfigFromFlags("", n.Kubeconfig))(n.t)
	outage = startOutage(n.t, config.Host, Must(rest.TransportFor(config))(n.t))
	return n.write(n.t, rand.Text()+".kubeconfig", fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "http://%s"}}]
contexts: [{name: test, context: {cluster: test, namespace: %s}}]`, outage.Host, n.Name)), outage
}
