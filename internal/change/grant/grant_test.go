package grant

import (
	"crypto/ed25519"
	"errors"
	"path/filepath"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/wire"
)

func TestAGrantIsSignedWithTheKeyThatItsFileHasNow(t *testing.T) {
	file := PrivateKeyFile(filepath.Join(t.TempDir(), "key.pem"))
	trusted := PublicKeysFile(filepath.Join(t.TempDir(), "trusted.pem"))
	work := &pb.Work{ActionId: "a", Deployment: "harbour"}
	for range 2 {
		_, written, _ := ed25519.GenerateKey(nil)
		if err := errors.Join(file.write(written), trusted.write(public(written))); err != nil {
			t.Fatal(err)
		}
		key, err := file.Read()
		if err != nil {
			t.Fatal(err)
		}
		g := Proto(wire.Grant{ActionID: "a", Deployment: "harbour", Expires: time.Now().Add(Life).Unix()})
		Sign(g, key)
		if err := trusted.Verify(g, work, time.Now()); err != nil || g.KeyId != KeyID(written) {
			t.Errorf("the grant has the key id %s, want %s: %v", g.KeyId, KeyID(written), err)
		}
	}
}
