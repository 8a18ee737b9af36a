package console

import (
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

const receiptsPath = "/receipts"

type bundlesPage struct {
	// Open are the actions that a bundle carries, or will.
	Open *pb.ListActionsResponse
	// Out are the bundles that no receipt has accounted for.
	Out   *pb.ListHandoversResponse
	Sites []*pb.RemoteOperator
	// Receipts are the latest entries of the router's journal that tell of one.
	Receipts []*pb.AuditEntry
}

func (c *console) bundles(v visit) (string, any, error) {
	const receiptEvent = "receipt.received"
	operators, err := c.allOperators(v)
	g := &gather{ctx: v.Context(), err: err}
	page := bundlesPage{
		Open: list(
			g,
			c.Router.ListActions,
			&pb.ListActionsRequest{OnlyOpen: true, OnlyOffline: true, Count: true},
			pageSize,
		),
		Out: list(g, c.Bundles.ListHandovers, &pb.ListHandoversRequest{PageToken: v.page()}, pageSize),
	}
	for _, o := range operators.GetOperators() {
		if o.Offline {
			page.Sites = append(page.Sites, o)
		}
	}
	if len(page.Sites) > 0 {
		request := &pb.ListAuditEntriesRequest{
			Service:     service.Router,
			Search:      receiptEvent,
			NewestFirst: true,
			PageSize:    glance,
		}
		page.Receipts = slices.DeleteFunc(
			get(g, c.Audit.ListAuditEntries, request).GetEntries(),
			func(e *pb.AuditEntry) bool {
				return e.Event != receiptEvent // Somebody's reason may have those words too.
			},
		)
	}
	return "Bundles and receipts", page, g.err
}

func (c *console) receiveReceipt(v visit) (string, error) {
	file, _, err := v.FormFile("receipt")
	if err != nil {
		return "", status.Error(codes.InvalidArgument, "choose the file that the site has written")
	}
	defer file.Close()
	receipt, err := io.ReadAll(file)
	if err == nil {
		_, err = c.Bundles.ReceiveReceipt(v.Context(), &pb.ReceiveReceiptRequest{Receipt: receipt})
	}
	return "/bundles", err
}
