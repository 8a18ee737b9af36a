package mesh

import (
	"time"

	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/dns"
)

// A replaced pod has a new address, which gRPC would take 30 seconds to look up.
func init() { dns.SetMinResolutionInterval(time.Second) }

// persistentDNS keeps looking up a name that has no address, as a Service has none while no pod
// is ready. gRPC would back off, and find a service up to two minutes after it came back.
type persistentDNS struct{ resolver.Builder }

func (b persistentDNS) Build(
	target resolver.Target,
	conn resolver.ClientConn,
	options resolver.BuildOptions,
) (resolver.Resolver, error) {
	lookups := &lookups{ClientConn: conn, built: make(chan struct{})}
	defer close(lookups.built)
	var err error
	lookups.resolver, err = b.Builder.Build(target, lookups, options)
	return lookups.resolver, err
}

// lookups passes a resolver's answers on to its connection.
type lookups struct {
	resolver.ClientConn
	built    chan struct{}
	resolver resolver.Resolver
}

func (l *lookups) UpdateState(state resolver.State) error {
	err := l.ClientConn.UpdateState(state)
	if len(state.Addresses)+len(state.Endpoints) > 0 {
		return err
	}
	<-l.built
	l.resolver.ResolveNow(resolver.ResolveNowOptions{})
	return nil // An error is what makes the resolver back off.
}
