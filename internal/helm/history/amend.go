package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// MarkFailed ends a pending revision whose Helm is known to be dead. Helm has no command
// for that, and refuses every upgrade until it is done.
func (r Release) MarkFailed(ctx context.Context, number int32, why string) error {
	const pending = "status in (pending-install,pending-upgrade,pending-rollback)"
	return r.amend(
		ctx,
		fmt.Sprintf(",version=%d,%s", number, pending),
		"status",
		Failed,
		func(whole map[string]any) error {
			return errors.Join(
				unstructured.SetNestedField(whole, Failed, "info", "status"),
				unstructured.SetNestedField(whole, why, "info", "description"),
			)
		},
	)
}

// SetManifest replaces a revision's manifest, and gives the revision a label. What `helm uninstall` deletes
// follows from that manifest alone, and Helm has no flag to spare anything.
func (r Release) SetManifest(ctx context.Context, number int32, manifest, label, value string) error {
	return r.amend(ctx, fmt.Sprint(",version=", number), label, value, func(whole map[string]any) error {
		whole["manifest"] = manifest
		return nil
	})
}

// amend changes and labels the revisions that a selector's further terms find.
func (r Release) amend(ctx context.Context, terms, label, value string, change func(whole map[string]any) error) error {
	return r.Namespace.EachSecret(ctx, r.selector(terms), func(secret *unstructured.Unstructured) error {
		var whole map[string]any
		data, err := unpack(secret)
		if err := cmp.Or(err, unmarshal(data, &whole)); err != nil {
			return err
		}
		err = errors.Join(
			change(whole),
			unstructured.SetNestedField(secret.Object, value, "metadata", "labels", label),
			pack(whole, secret),
		)
		if err != nil {
			return err
		}
		return r.Namespace.UpdateSecret(ctx, secret)
	})
}
