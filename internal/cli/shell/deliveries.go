package shell

import (
	"fmt"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// DeliveryHeader names the columns of [DeliveryRow].
const DeliveryHeader = "ID,RECEIVED,TARGET,KEY,OUTCOME"

// DeliveryRow returns a delivery as the row of a table.
func DeliveryRow(d *pb.Delivery) []string {
	var outcomes []string
	for _, o := range d.Outcomes {
		outcomes = append(
			outcomes,
			strings.Join(
				strings.Fields(fmt.Sprintf("%s %s: %s %s", o.Deployment, word(o.Disposition), o.Message, o.ActionId)),
				" ",
			),
		)
	}
	return []string{d.Id, When(d.ReceiveTime), d.Target, d.Signer.GetKey(), strings.Join(outcomes, "; ")}
}
