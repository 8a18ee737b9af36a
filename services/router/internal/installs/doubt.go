package installs

import (
	"fmt"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// DoubtFrom says what one install's history has against a tag, or returns "".
func DoubtFrom(t txn.Txn, record *fleet.Record, tag version.Version) string {
	look := LastLook(State(t.Tx, record.ID))
	runs := look.Running.SameName(tag)
	switch last := LastRoll(t.Tx, record.ID, tag.Tag).GetState(); {
	case last == action.Failed:
		return fmt.Sprintf("the Roll of %s to it has failed", record.ID)
	case last == action.Done && !runs && !record.Order().Newer(look.Running, tag):
		return record.ID + " has gone back from it"
	case runs && look.Down():
		return record.ID + " runs it, and is down"
	}
	return ""
}
