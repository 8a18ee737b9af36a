package gitops

import (
	"cmp"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestAKustomizationGainsAndLosesOneEntry(t *testing.T) {
	for _, c := range []struct{ without, with, after string }{
		{"resources:\r\n- a # first\r\nnamespace: n\r\n", "resources:\r\n- a # first\r\n- b\r\nnamespace: n\r\n", ""},
		{"resources: [a]\n", "resources: [b, a]\n", ""},
		{"resources: []\n", "resources: [b]\n", ""},
		{"kind: Kustomization\n", "kind: Kustomization\nresources:\n  - b\n", "kind: Kustomization\nresources:\n    []\n"},
	} {
		with := listed(t, []byte(c.without), "b", true)
		after := listed(t, with, "b", false)
		if string(with) != c.with || string(after) != cmp.Or(c.after, c.without) {
			t.Errorf("%q became %q, and then %q", c.without, with, after)
		}
		if again := listed(t, with, "b", true); again != nil {
			t.Errorf("it is listed twice in %q", again)
		}
		if next := listed(t, after, "c", true); listed(t, next, "c", true) != nil {
			t.Errorf("%q does not list the next", next)
		}
	}
}

func TestWhatASyncWouldDelete(t *testing.T) {
	for metadata, want := range map[string]bool{
		`{}`: false,
		`{"labels": {"kustomize.toolkit.fluxcd.io/name": "a"}}`:                                                                   true,
		`{"labels": {"kustomize.toolkit.fluxcd.io/name": "a", "kustomize.toolkit.fluxcd.io/prune": "disabled"}}`:                  false,
		`{"annotations": {"argocd.argoproj.io/tracking-id": "a", "argocd.argoproj.io/sync-options": "Prune=false"}}`:              true,
		`{"annotations": {"argocd.argoproj.io/tracking-id": "a", "argocd.argoproj.io/sync-options": "Delete=false,Prune=false"}}`: false,
		`{"annotations": {"meta.helm.sh/release-name": "a"}}`:                                                                     true,
		`{"annotations": {"meta.helm.sh/release-name": "a", "helm.sh/resource-policy": "keep"}}`:                                  false,
		`{"ownerReferences": [{"kind": "StatefulSet"}]}`:                                                                          true,
	} {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON([]byte(`{"kind": "Secret", "metadata": ` + metadata + `}`)); err != nil {
			t.Fatal(err)
		}
		if isPrunable(object) != want {
			t.Errorf("with %s, want %t", metadata, want)
		}
	}
}

func listed(t *testing.T, content []byte, entry string, wanted bool) []byte {
	edited, err := listing("kustomization.yaml", content, entry, wanted)
	if err != nil {
		t.Fatal(err)
	}
	return edited
}
