package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/fleetlane/fleetlane/internal/kube/workload"
)

const pageSize = 200

// Name returns the namespace's name.
func (n Namespace) Name() string { return n.name }

// In returns another namespace of the same cluster. The empty name stands for all, in a listing.
func (n Namespace) In(name string) Namespace { return Namespace{client: n.client, name: name} }

func (n Namespace) core(resource string) dynamic.ResourceInterface {
	return n.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: resource}).Namespace(n.name)
}

// each reads a listing page by page.
func each(
	ctx context.Context,
	resource dynamic.ResourceInterface,
	selector string,
	see func(*unstructured.Unstructured) error,
) error {
	options := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		call, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := resource.List(call, options)
		cancel()
		if err != nil {
			return classify(err)
		}
		for i := range page.Items {
			if err := see(&page.Items[i]); err != nil {
				return err
			}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return nil
		}
	}
}

// Workloads lists those of every kind.
func (n Namespace) Workloads(ctx context.Context) (all []*Workload, err error) {
	for _, kind := range workload.Kinds {
		err := each(ctx, n.resource(workload.Name{Kind: kind}), "", func(object *unstructured.Unstructured) error {
			w, err := decode(workload.Name{Kind: kind, Name: object.GetName()}, object)
			all = append(all, w)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("listing %ss: %w", kind, err)
		}
	}
	return all, nil
}

// Labels returns the namespace's own labels.
func (n Namespace) Labels(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object, err := n.In("").core("namespaces").Get(ctx, n.name, metav1.GetOptions{})
	if err != nil {
		return nil, classify(err)
	}
	return object.GetLabels(), nil
}

// EachSecret calls see with the Secrets that a label selector finds.
func (n Namespace) EachSecret(ctx context.Context, selector string, see func(*unstructured.Unstructured) error) error {
	return each(ctx, n.core("secrets"), selector, see)
}

// UpdateSecret fails with a conflict if the Secret has changed since it was read.
func (n Namespace) UpdateSecret(ctx context.Context, secret *unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := n.core("secrets").Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager})
	return classify(err)
}

// Custom returns the objects with a name of a custom resource, as in applications.argoproj.io, in the first of
// its versions that the cluster serves.
func (n Namespace) Custom(
	ctx context.Context,
	resource, name string,
	versions ...string,
) (found []unstructured.Unstructured, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	for _, version := range versions {
		var list *unstructured.UnstructuredList
		kind := schema.ParseGroupResource(resource).WithVersion(version)
		list, err = n.client.Resource(kind).Namespace(n.name).List(ctx, options)
		if err == nil {
			return list.Items, nil
		}
		if !Missing(err) {
			break
		}
	}
	return nil, classify(err)
}

// List returns the objects of a kind that a label selector finds.
func (n Namespace) List(
	ctx context.Context,
	kind schema.GroupVersionKind,
	selector string,
) (found []*unstructured.Unstructured, err error) {
	address, err := n.Object(ctx, kind, "")
	if err != nil {
		return nil, err
	}
	resource := n.client.Resource(kind.GroupVersion().WithResource(address.resource)).Namespace(address.Namespace)
	err = each(ctx, resource, selector, func(object *unstructured.Unstructured) error {
		found = append(found, object)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s in namespace %s: %w", address.resource, n.name, err)
	}
	return found, nil
}

// GetSecret reads a Secret.
func (n Namespace) GetSecret(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secret, err := n.core("secrets").Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the Secret %s in namespace %s: %w", name, n.name, classify(err))
	}
	return secret, nil
}
