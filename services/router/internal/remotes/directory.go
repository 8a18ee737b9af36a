package remotes

import (
	"maps"
	"slices"
	"sync"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// Directory finds operators by the name that records use. It may change while
// the router runs, and is safe for concurrent use. The zero Directory is empty.
type Directory struct {
	mu        sync.RWMutex
	operators map[string]pb.OperatorServiceClient
}

// Set adds an operator, or replaces the way to it.
func (d *Directory) Set(name string, client pb.OperatorServiceClient) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.operators == nil {
		d.operators = map[string]pb.OperatorServiceClient{}
	}
	d.operators[name] = client
}

// Remove takes an operator out. Calls that are under way go on.
func (d *Directory) Remove(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.operators, name)
}

// Lookup returns the way to an operator. Callers ask again for each call.
func (d *Directory) Lookup(name string) (client pb.OperatorServiceClient, known bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	client, known = d.operators[name]
	return client, known
}

// Names returns the operators' names in order.
func (d *Directory) Names() []string {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.Sorted(maps.Keys(d.operators))
}
