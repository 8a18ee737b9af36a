package bundle_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	operator = "operator-vault"
	actionID = "abcdefghijkl"
)

func digestOf(digit string) string { return "sha256:" + strings.Repeat(digit, 64) }

// signedBundle returns one with a Roll, and what checks a bundle as its site would.
func signedBundle(t testing.TB) (*pb.Bundle, func(*pb.Bundle) error) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	site := bundle.SiteID(invitation)
	p := &pb.Plan{
		Kind:           "Roll",
		Deployment:     "vault",
		Executor:       "helm",
		Image:          "registry.test/portal:2.0.0@" + digestOf("2"),
		Operator:       bundle.Addressee(operator, site),
		SettingsDigest: digestOf("5"),
		Steps:          []*pb.Step{{Kind: &pb.Step_HandOver{HandOver: &pb.HandOver{}}}},
		Product: &pb.ProductChange{FromTag: "1.0.0", FromDigest: digestOf("1"), To: &pb.ProductVersion{
			Tag:    "2.0.0",
			Digest: digestOf("2"),
			Images: map[string]string{"web": "registry.test/web:5.0.0@" + digestOf("3")},
		}},
	}
	must(plan.Render(p))

	// The key and the id are fixed, since each of the fuzzer's processes makes this bundle for itself.
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	must(err)
	keyFile := filepath.Join(t.TempDir(), "grant.key")
	must(os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), 0o600))
	unsigned := wire.Grant{ActionID: actionID, Deployment: "vault", PlanDigest: plan.Digest(p), Expires: 1}
	granted := grant.Proto(unsigned.Signed(key))
	contents := digestOf("4")
	grant.BindRecord(granted, "the record's hash", key)
	grant.BindContents(granted, contents, key)
	b := &pb.Bundle{Assignment: &pb.Assignment{Operator: operator}, Orders: []*pb.Order{{Plan: p, Grant: granted}}}
	must(grant.PrivateKeyFile(keyFile).SignAssignment(b.Assignment))

	check := func(b *pb.Bundle) error {
		return bundle.Check(b, contents, operator, site, key.Public().(ed25519.PublicKey))
	}
	must(check(b))
	return b, check
}

func TestABundleHoldsOnlyAsItWasSigned(t *testing.T) {
	original, check := signedBundle(t)
	for name, alter := range map[string]func(*pb.Bundle, *pb.Order){
		"no records":     func(b *pb.Bundle, _ *pb.Order) { b.Assignment = nil },
		"another record": func(b *pb.Bundle, _ *pb.Order) { b.Assignment.Records = [][]byte{{}} },
		"no order":       func(b *pb.Bundle, _ *pb.Order) { b.Orders = nil },
		"an order twice": func(b *pb.Bundle, o *pb.Order) { b.Orders = append(b.Orders, o) },
		"no plan":        func(_ *pb.Bundle, o *pb.Order) { o.Plan = nil },
		"no grant":       func(_ *pb.Bundle, o *pb.Order) { o.Grant = nil },
		"another action": func(_ *pb.Bundle, o *pb.Order) { o.Grant.ActionId = action.NewID() },
		"another start":  func(_ *pb.Bundle, o *pb.Order) { o.Plan.Product.FromTag = "0.9.0" },
		"no version":     func(_ *pb.Bundle, o *pb.Order) { o.Plan.Product = nil },
		"data deleted":   func(_ *pb.Bundle, o *pb.Order) { o.Plan.Steps[0].GetHandOver().DeleteData = true },
		"another image": func(_ *pb.Bundle, o *pb.Order) {
			o.Plan.Product.To.Images["web"] = "registry.test/web:5.0.0@" + digestOf("6")
		},
	} {
		altered := proto.CloneOf(original)
		alter(altered, altered.Orders[0])
		if check(altered) == nil {
			t.Errorf("it holds with %s", name)
		}
	}
}

func FuzzOrders(f *testing.F) {
	original, check := signedBundle(f)
	approved := original.Orders[0]
	f.Add(protojson.Format(original))
	f.Fuzz(func(t *testing.T, file string) {
		b := &pb.Bundle{}
		if protojson.Unmarshal([]byte(file), b) != nil || check(b) != nil {
			return
		}
		for _, order := range b.Orders {
			if !proto.Equal(bundle.Work(order), bundle.Work(approved)) ||
				!bundle.Start(order.Plan).Equal(bundle.Start(approved.Plan)) ||
				!slices.Equal(bundle.Artifacts(order.Plan), bundle.Artifacts(approved.Plan)) {
				t.Errorf("the key is taken to have granted %v", order)
			}
		}
	})
}
