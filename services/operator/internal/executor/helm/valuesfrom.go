package helm

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/kube/objects"
)

// maxSecretValues bounds the values from Secrets, each of which takes a label on the revision.
const maxSecretValues = 500

// secretValues are what the record's valuesFrom holds.
type secretValues struct {
	tree map[string]any
	// seals bind each file's content. Their key is the Secret's UID, which never leaves the cluster,
	// so that nobody can try passwords against a plan's digest.
	seals []string
}

func (u *upgrader) readValuesFrom(ctx context.Context) (read secretValues, err error) {
	if len(u.settings.ValuesFrom) == 0 {
		return read, nil
	}
	release, err := u.release()
	if err != nil {
		return read, err
	}
	for _, from := range u.settings.ValuesFrom {
		if err := u.Limits.AllowSecret(u.settings.Namespace, from.Secret); err != nil {
			return read, err
		}
		secret, err := release.Namespace.GetSecret(ctx, from.Secret)
		if err != nil {
			return read, err
		}
		content, err := u.contentOf(secret, from.File())
		if err != nil {
			return read, fmt.Errorf("the Secret %s %w", from.Secret, err)
		}
		tree, err := parseValues(content)
		if err != nil { // The cause may quote the content.
			return read, fmt.Errorf(
				"the key %s of the Secret %s is not one YAML mapping of values",
				from.File(),
				from.Secret,
			)
		}
		seal := hmac.New(sha256.New, []byte(secret.GetUID()))
		seal.Write(content)
		read.seals = append(read.seals, hex.EncodeToString(seal.Sum(nil)))
		read.tree = values.Merge(read.tree, tree)
	}
	if values.Count(read.tree) > maxSecretValues {
		return secretValues{}, fmt.Errorf("valuesFrom may hold at most %d values", maxSecretValues)
	}
	u.secrets.AddAll(read.tree)
	return read, nil
}

// contentOf returns one key of a Secret, unless that Secret is plainly for something else.
func (u *upgrader) contentOf(secret *unstructured.Unstructured, key string) ([]byte, error) {
	kind, _, _ := unstructured.NestedString(secret.Object, "type")
	encoded, found, _ := unstructured.NestedString(secret.Object, "data", key)
	switch {
	case kind != "Opaque":
		return nil, fmt.Errorf("is of the type %s, and valuesFrom reads only Opaque ones", kind)
	case u.isAnothers(secret), secret.GetLabels()[objects.KeptFrom] != "" && !u.wasKept(secret):
		return nil, errors.New("belongs to another Helm release")
	case secret.GetAnnotations()["helm.sh/hook"] != "": // Helm does not mark whose it is.
		return nil, errors.New("is a hook of some Helm release")
	case !found:
		return nil, fmt.Errorf("has no key %s", key)
	}
	return base64.StdEncoding.DecodeString(encoded)
}

func parseValues(content []byte) (map[string]any, error) {
	file, err := yamlfile.Parse("values", content)
	if err != nil {
		return nil, err
	}
	var tree yamlfile.Tree
	_, err = file.Decode(&tree)
	return tree, err
}

// valuesPending reports whether the record and its Secrets have values that a revision lacks.
// A Secret that cannot be used counts as pending, and the plan then says why.
func (u *upgrader) valuesPending(ctx context.Context, current rendering) (bool, error) {
	read, err := u.readValuesFrom(ctx)
	if retry.IsTransient(err) {
		return false, err
	}
	overlay := u.settings.Overlay()
	overlay.Secret = read.tree
	return err != nil || overlay.Pending(current.Values) || current.given().Outlives(overlay), nil
}

// given returns the revision's values, with the marks that say where they came from.
func (r rendering) given() values.Revision {
	return values.Revision{Values: r.Values, Labels: r.Labels}
}

// involvesSecrets reports whether values from Secrets may be in either side of a difference.
func (u *upgrader) involvesSecrets() bool { return len(u.settings.ValuesFrom) > 0 || u.hadSecrets }
