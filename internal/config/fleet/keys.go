package fleet

import (
	"fmt"
	"maps"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
)

// Keys returns the names of the keys that the record claims.
func (r *Record) Keys() []string {
	return slices.DeleteFunc(
		slices.Compact([]string{r.AnnouncementKeySecret, r.ControlLaneKeySecret}),
		func(name string) bool { return name == "" },
	)
}

// LaneKey returns the name of the key that the record binds to its lane.
func (r *Record) LaneKey() (string, error) {
	switch name := r.ControlLaneKeySecret; {
	case name == "":
		return "", fmt.Errorf("the record of %s has no controlLaneKeySecret; name the install's own key", r.ID)
	case r.AnnouncementKeySecret != "" && r.AnnouncementKeySecret != name:
		return "", fmt.Errorf(
			"the record of %s names two keys, and an install has one; "+
				"make controlLaneKeySecret and announcementKeySecret equal",
			r.ID,
		)
	default:
		return name, nil
	}
}

// SignedLane reports whether the inbox verified a delivery with this record's lane key.
func (r *Record) SignedLane(signer *pb.Signer) bool {
	name, err := r.LaneKey()
	return err == nil && signer.GetDeployment() == r.ID && signer.GetKey() == name
}

// DescribeKeys lists by name the keys that have a value or that a record claims.
func (f *Fleet) DescribeKeys(values keyring.Keys) (keys []*pb.Key) {
	claims := map[string][]string{}
	for _, name := range values.Names() {
		claims[name] = nil
	}
	for _, r := range f.Records {
		for _, name := range r.Keys() {
			claims[name] = append(claims[name], r.ID)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		keys = append(keys, &pb.Key{
			Name:                name,
			Fingerprint:         values[name].Fingerprint(),
			PreviousFingerprint: values.Previous(name).Fingerprint(),
			ClaimedBy:           claims[name],
		})
	}
	return keys
}
