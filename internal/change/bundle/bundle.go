// Package bundle is what goes to a site with no network and what comes back: orders, and receipts. It is pure.
package bundle

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// The limits of one bundle.
const (
	MaxOrders   = 100
	DefaultLife = 14 * 24 * time.Hour
	LongestLife = 90 * 24 * time.Hour
)

// SiteID tells a site from any other of its operator's name, given the SHA-256 of its invitation's secret.
func SiteID(invitationHash []byte) string {
	return fmt.Sprintf("site:%.8x", sha256.Sum256(append([]byte("fleetlane-site/v1;"), invitationHash...)))
}

// Addressee is how a plan names the site that is to run it.
func Addressee(operator, siteID string) string { return operator + " " + siteID }

// Artifacts returns all that a plan takes from a registry: its product version, and what that has.
func Artifacts(p *pb.Plan) []image.Ref {
	if p.GetProduct() == nil {
		return nil
	}
	return append([]image.Ref{image.Parse(p.Image)}, product.Of(p.Product.To).Artifacts()...)
}

// Start returns the product version from which a plan starts, also if it stays there.
func Start(p *pb.Plan) version.Version {
	return version.Version{Tag: p.GetProduct().GetFromTag(), Digest: p.GetProduct().GetFromDigest()}
}

// Work returns what an order asks for. All of it comes from what the grant binds.
func Work(order *pb.Order) *pb.Work {
	p := order.Plan
	return &pb.Work{
		ActionId:   order.Grant.GetActionId(),
		Deployment: p.Deployment,
		Kind:       p.Kind,
		ImageTag:   image.Parse(p.Image).Tag,
		DeleteData: p.Steps[0].GetHandOver().GetDeleteData(),
	}
}

// ErrAltered is that of a bundle whose parts do not belong together.
var ErrAltered = errors.New("the bundle is damaged or altered")

// Check fails unless the trusted grant key, or a successor, has signed a bundle with these contents for this site.
// Whether an order may still start is left to the operator.
func Check(b *pb.Bundle, contentsDigest, operator, siteID string, trusted ed25519.PublicKey) error {
	if named := b.GetAssignment().GetOperator(); named != operator {
		return fmt.Errorf("the bundle is for %.100q, and this is %s", named, operator)
	}
	key, err := grant.VerifyAssignment(b.Assignment, trusted)
	if err != nil {
		return fmt.Errorf("%w, or is from another control plane: %w", ErrAltered, err)
	}
	if len(b.Orders) == 0 || len(b.Orders) > MaxOrders {
		return fmt.Errorf("%w: it must have 1 to %d changes", ErrAltered, MaxOrders)
	}
	for i, order := range b.Orders {
		if err := checkOrder(order, contentsDigest, key); err != nil {
			return fmt.Errorf("%w: %w", ErrAltered, err)
		}
		sameInstall := func(other *pb.Order) bool { return other.Plan.Deployment == order.Plan.Deployment }
		if slices.ContainsFunc(b.Orders[:i], sameInstall) {
			return fmt.Errorf("%w: it has two changes of %s", ErrAltered, order.Plan.Deployment)
		}
		if order.Plan.Operator != Addressee(operator, siteID) {
			return fmt.Errorf("the bundle is for another operator named %s, which had another invitation", operator)
		}
	}
	return nil
}

func checkOrder(order *pb.Order, contentsDigest string, key ed25519.PublicKey) error {
	p := order.GetPlan()
	if len(p.GetSteps()) != 1 || !plan.EffectsOf(p).Offline || plan.Check(p) != nil ||
		plan.Digest(p) != order.Grant.GetPlanDigest() {
		return errors.New("a plan is not the one that was approved")
	}
	work := Work(order)
	if err := grant.Verify(order.Grant, []ed25519.PublicKey{key}, work, time.Time{}); err != nil {
		return err
	}
	return errors.Join(
		action.CheckWork(work),
		grant.CheckRecord(order.Grant, key),
		grant.CheckContents(order.Grant, contentsDigest, key),
	)
}
