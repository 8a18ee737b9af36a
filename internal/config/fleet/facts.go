package fleet

import (
	"cmp"
	"fmt"

	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/config/revision"
	"github.com/fleetlane/fleetlane/wire"
)

// Files returns what it takes to learn which commits have changed the records and the freezes.
// A record's fact has its id for a name, and those of the freezes are in [Fleet.FreezeFacts].
func (f *Fleet) Files() revision.Files {
	return revision.Files{
		Paths:   f.paths,
		InForce: f.facts,
		Read: func(paths []string) (map[string]string, error) {
			copied, err := (&Loader{Layers: paths[len(paths)-1]}).Load(paths[0], nil)
			if err != nil {
				return nil, err
			}
			return copied.facts(), nil
		},
	}
}

func (f *Fleet) facts() map[string]string {
	facts := f.FreezeFacts()
	for _, r := range f.Records {
		facts[r.ID] = r.Hash
	}
	return facts
}

// FreezeFacts has a fact for each freeze, whose name says all of it in words.
func (f *Fleet) FreezeFacts() map[string]string {
	facts := map[string]string{}
	for _, freeze := range f.Freezes {
		var from string
		if !freeze.From.IsZero() {
			from = " from " + wire.Stamp(freeze.From.Time)
		}
		whom := cmp.Or(label.Format(freeze.Labels), "all installs")
		facts[fmt.Sprintf("a freeze of %s%s until %s: %s", whom, from, wire.Stamp(freeze.Until.Time), freeze.Reason)] = "set"
	}
	return facts
}
