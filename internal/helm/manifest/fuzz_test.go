package manifest

import "testing"

func FuzzManifest(f *testing.F) {
	f.Add(
		"---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: a, image: r.test/p}]}}}}",
	)
	f.Add(
		"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {key: aHVudGVyMg==}}\n---\n{kind: List, items: []}",
	)
	f.Fuzz(func(t *testing.T, text string) {
		resources, err := Parse(text, "harbour")
		if err != nil {
			return
		}
		again, _ := Parse(text, "harbour")
		secrets := Secrets{}
		secrets.AddResources(resources)
		for _, r := range resources.Sorted() {
			r.Images()
		}
		if changes := sentences(resources, again, nil); len(changes) > 0 {
			t.Errorf("it differs from itself: %q", changes)
		}
	})
}
