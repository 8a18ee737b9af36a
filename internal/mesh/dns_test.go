package mesh

import (
	"testing"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// refusingConn takes no answer, as a balancer takes none without an address.
type refusingConn struct{ resolver.ClientConn }

func (refusingConn) UpdateState(resolver.State) error { return balancer.ErrBadResolverState }

func TestANameWithoutAnAddressIsLookedUpAgainWithoutBackingOff(t *testing.T) {
	asked := 0
	dns := manual.NewBuilderWithScheme("dns")
	dns.ResolveNowCallback = func(resolver.ResolveNowOptions) { asked++ }
	if _, err := (persistentDNS{dns}).Build(resolver.Target{}, refusingConn{}, resolver.BuildOptions{}); err != nil {
		t.Fatal(err)
	}
	if err := dns.CC().UpdateState(resolver.State{}); err != nil || asked != 1 {
		t.Errorf("without an address, the resolver was told %v and asked %d times", err, asked)
	}
	found := resolver.State{Addresses: []resolver.Address{{Addr: "127.0.0.1:1"}}}
	if err := dns.CC().UpdateState(found); err == nil || asked != 1 {
		t.Errorf("with an address, the resolver was told %v and asked %d times", err, asked)
	}
}
