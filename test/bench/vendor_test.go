package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

const vendorLayers = `layers:
  - {select: "@id!=staging", promotion: {after: "@id=staging"}}
  - {select: ring=r1, approval: {expiresAfter: 72h}}
  - {select: ring=r2, executor: {timeout: 30m}}
  - {select: ring!=r3, silentAfter: 6h}
`

// asVendor has a plane's records follow a product, under layers that promote it from one more install, staging.
// It returns the product's repository, which has the versions 1.0.0 and 1.1.0.
func asVendor(b *testing.B, p *Plane) (product string) {
	registry := peer.StartRegistry(b)
	b.Setenv("DOCKER_CONFIG", registry.Keychain)
	product = registry.Host + "/portal"
	for _, tag := range []string{"1.0.0", "1.1.0"} {
		registry.Push("web:" + tag)
		p.Write("version.yaml", fmt.Sprintf("images: {web: %s/web:%s}", registry.Host, tag))
		p.Succeed("version", "push", product+":"+tag, "-f", p.Dir.Path("version.yaml"))
	}
	healthy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	b.Cleanup(healthy.Close)
	p.Write("fleet/defaults.yaml", fmt.Sprintf("{product: %q, executor: {command: {name: roll}}}", product))
	p.Write("fleet/staging.yaml", fmt.Sprintf("{id: staging, health: {url: %q}}", healthy.URL))
	p.Write("layers.yaml", vendorLayers)
	return product
}
