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

// Replace stores another manifest for a revision, and other events for its hooks, and gives it a label.
// What `helm uninstall` deletes follows from those alone, and Helm has no flag to spare anything.
func (r Release) Replace(ctx context.Context, with Revision, label, value string) error {
	return r.amend(ctx, fmt.Sprint(",version=", with.Number), label, value, func(whole map[string]any) error {
		whole["manifest"] = with.Manifest
		hooks, _ := whole["hooks"].([]any)
		if len(hooks) != len(with.Hooks) {
			return errors.New("the revision's hooks have changed")
		}
		for i, hook := range hooks {
			if fields, ok := hook.(map[string]any); ok {
				fields["events"] = with.Hooks[i].Events
			}
		}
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
