package client

import (
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// OperatorState spells how a remote operator stands.
func OperatorState(o *pb.RemoteOperator) string {
	switch {
	case o.RevokeTime != nil:
		return "revoked"
	case o.JoinTime == nil && o.InvitationExpireTime == nil:
		return "not invited"
	case o.Connected:
		return "connected"
	case o.AwaitsReadmission:
		return "suspended"
	case o.JoinTime != nil && o.Offline:
		return "offline"
	case o.JoinTime != nil:
		return "away"
	case o.InvitationExpireTime.AsTime().Before(time.Now()):
		return "invitation expired"
	}
	return "invited"
}
