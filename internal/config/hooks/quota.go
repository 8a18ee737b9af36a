package hooks

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/fleetlane/fleetlane/wire"
)

// Quota is how much one sender may store in an hour.
type Quota struct {
	// Deployment is for an install's own key.
	Deployment Size `yaml:"deployment"`
	// Shared is for any other secret, and for each unsigned target.
	Shared Size `yaml:"shared"`
}

var defaultQuota = Quota{Deployment: 32 << 20, Shared: 8 << 30}

// Size is a number of bytes.
type Size uint64

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// UnmarshalText reads a size such as 32MiB. It must hold at least one delivery of the largest size.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size < 2*wire.MaxBody {
		return fmt.Errorf("quota %q must be a size of at least 2MiB, such as 64MiB or 1GiB", text)
	}
	*s = Size(size)
	return nil
}
