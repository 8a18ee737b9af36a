// Package calls is how the router's parts call other services, and read their answers.
package calls

import (
	"context"
	"regexp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// Timeout bounds a call that does no more than write to a peer's ledger.
const Timeout = 15 * time.Second

// CloseApproval tells the approver how an action or a release has ended.
func CloseApproval(
	ctx context.Context,
	approver pb.ApprovalServiceClient,
	id string,
	ending pb.ActionState,
	message string,
) error {
	_, err := approver.CloseApproval(ctx, &pb.CloseApprovalRequest{Id: id, Ending: ending, Message: message})
	return err
}

// Refused reports whether err is a peer's considered no, which asking again will not change.
func Refused(err error) bool {
	code := status.Code(err)
	return code == codes.FailedPrecondition || code == codes.InvalidArgument || code == codes.PermissionDenied
}

// These match what gRPC puts around a cause: a status within another error, and a connection that failed.
var (
	wrappedStatus    = regexp.MustCompile(`rpc error: code = \w+ desc = `)
	failedConnection = regexp.MustCompile(
		`(?:last )?(?:connection error: )+desc = "(?:transport: )?(?:Error while dialing: )?(.*)"`,
	)
)

// Message returns what an error says, without what gRPC puts around that.
func Message(err error) string {
	message := wrappedStatus.ReplaceAllString(status.Convert(err).Message(), "")
	return failedConnection.ReplaceAllString(message, "a service cannot be reached ($1)")
}
