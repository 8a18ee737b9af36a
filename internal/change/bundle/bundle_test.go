package bundle_test

import (
	"bytes"
	"crypto/ed25519"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
)

var (
	key        = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	invitation = []byte("the hash of an invitation")
	receipt    = &pb.Receipt{
		Operator:   "operator-vault",
		CreateTime: &timestamppb.Timestamp{Seconds: 1_800_000_000},
		Runs:       []*pb.SiteRun{{ImageTag: "1.0.0", Message: "a <b> & é"}},
	}
)

func signed(t testing.TB) string {
	file, err := bundle.SignReceipt(receipt, key, invitation)
	if err != nil {
		t.Fatal(err)
	}
	return string(file)
}

func TestAReceiptOutlastsAnEditorAndNoEdit(t *testing.T) {
	file := signed(t)
	for text, want := range map[string]string{
		file: "",
		"\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"): "",
		strings.ReplaceAll(file, "  ", "\t"):              "",
		strings.Replace(file, "1.0.0", "2.0.0", 1):        "has been changed",
		file[:len(file)/2]:                                "not a whole receipt",
		"":                                                "not a whole receipt",
		file + strings.Repeat(" ", bundle.MaxReceipt):     "at most 512 KiB",
	} {
		got, err := bundle.ReadReceipt([]byte(text))
		switch {
		case want != "" && (err == nil || !strings.Contains(err.Error(), want)), want == "" && err != nil:
			t.Errorf("got %v, want %q, for %.300s", err, want, text)
		case want == "" && (!got.WasInvited(invitation) || got.WasInvited([]byte("another")) || got.WasInvited(nil)):
			t.Error("it mistakes who was invited")
		}
	}
}

func FuzzReceipt(f *testing.F) {
	f.Add([]byte(signed(f)))
	f.Fuzz(func(t *testing.T, file []byte) {
		got, err := bundle.ReadReceipt(file)
		if err == nil && bytes.Equal(got.Key, key.Public().(ed25519.PublicKey)) && !proto.Equal(got.Receipt, receipt) {
			t.Errorf("the key is taken to have said %v", got.Receipt)
		}
	})
}
