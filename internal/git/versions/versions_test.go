package versions

import (
	"cmp"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

var oldDigest, newDigest = "sha256:" + strings.Repeat("1", 64), "sha256:" + strings.Repeat("2", 64)

// In a file, OLD and NEW stand for the digests, and «a|b» for what is a before the edit and b after it.
func spell(file string, after bool) string {
	file = strings.NewReplacer("OLD", oldDigest, "NEW", newDigest).Replace(file)
	for {
		before, rest, found := strings.Cut(file, "«")
		if !found {
			return file
		}
		both, rest, _ := strings.Cut(rest, "»")
		text, edited, _ := strings.Cut(both, "|")
		if after {
			text = edited
		}
		file = before + text + rest
	}
}

func roll(q Query, content string) (edited, present string, err error) {
	q.File = cmp.Or(q.File, "f.yaml")
	q.Images = image.ParseAll([]string{"r.test/web:1.10@" + newDigest, "r.test/worker:1.10@" + newDigest})
	_, places, err := q.Read([]byte(content))
	if err != nil {
		return "", "", err
	}
	wanted := map[string]string{}
	for _, p := range places {
		wanted[p.Path] = p.Wanted
	}
	result, err := q.Edit([]byte(content), wanted)
	return string(result), strings.Join(image.Strings(q.Present(places)), " "), err
}

var byTag = Query{Set: map[string]string{"image.tag": "{tag}"}}

func TestWhereAVersionIsFound(t *testing.T) {
	const application = "kind: Application\nmetadata: {name: a}\nspec:\n  source:\n    helm:\n"
	for name, c := range map[string]struct {
		query         Query
		file, present string
	}{
		"values":         {byTag, `image: {tag: «1.9|"1.10"»}`, "r.test/web:1.9"},
		"an empty value": {byTag, `image: {tag: "«|1.10»"}`, ""},
		"a whole reference": {
			Query{Set: map[string]string{"a[0]": "r.test/worker:{tag}@{digest:worker}", "d": "{digest}"}},
			"a: [«r.test/worker:1.9|r.test/worker:1.10@NEW»]\nd: «OLD|NEW»", "r.test/web@OLD r.test/worker:1.9",
		},
		"a HelmRelease": {byTag, "kind: Secret\n---\nkind: HelmRelease\nspec: {values: {image: {tag: '«1.9|1.10»'}}}", "r.test/web:1.9"},
		"one of two": {
			Query{Set: byTag.Set, Document: "HelmRelease/b"},
			"{kind: HelmRelease, metadata: {name: a}, spec: {values: {image: {tag: x}}}}\n---\n" +
				"{kind: HelmRelease, metadata: {name: b}, spec: {values: {image: {tag: '«y|1.10»'}}}}", "r.test/web:y",
		},
		"an Application's object":    {byTag, application + "      valuesObject: {image: {tag: '«1.9|1.10»'}}", "r.test/web:1.9"},
		"an Application's parameter": {byTag, application + "      parameters: [{name: image.tag, value: '«1.9|1.10»'}]", "r.test/web:1.9"},
		"an Application's text": {
			byTag, application + "      values: |\n\n        # why\n        image:\n          tag: «1.9|\"1.10\"»\n\n  project: p\n", "r.test/web:1.9",
		},
		"beside what SOPS checks alone": {byTag, "image: {tag: '«1.9|1.10»'}\nsops: {mac: x, mac_only_encrypted: true}", "r.test/web:1.9"},
		"an anchor and its alias": {
			Query{Set: map[string]string{"a": "{tag}", "b": "{tag}"}}, "a: &t '«1.9|1.10»'\nb: *t", "r.test/web:1.9",
		},
		"a kustomization": {
			Query{File: "a/kustomization.yaml"},
			"images:\n- {name: app, newName: r.test/web, newTag: «1.9|\"1.10\"»}\n- name: r.test/worker\n  newTag: '«1.8|1.10»'\n  digest: «OLD|NEW»\n" +
				"- {name: r.test/web, newName: r.test/other, newTag: '1.9'}",
			"r.test/web:1.9 r.test/worker:1.8@OLD",
		},
		"manifests": {
			Query{},
			"kind: Deployment\nmetadata: {name: a}\nspec:\n  containers:\n  - {name: a, image: r.test/web:«1.9@OLD|1.10@NEW»}\n" +
				"  - {name: b, image: r.test/web2:1.9}\n---\n---\nkind: CronJob\nmetadata: {name: a}\nspec: {c: [{image: 'r.test/worker:«1.9|1.10@NEW»'}]}",
			"r.test/web:1.9@OLD r.test/worker:1.9",
		},
	} {
		for _, saved := range []func(string) string{
			strings.Clone,
			func(file string) string { return "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n") },
		} {
			got, present, err := roll(c.query, saved(spell(c.file, false)))
			if err != nil || got != saved(spell(c.file, true)) || present != spell(c.present, false) {
				t.Errorf("%s: it named %q, and became %q, %v", name, present, got, err)
			}
		}
	}
}

func TestWhatIsRefusedNamesFileAndLine(t *testing.T) {
	for _, c := range []struct {
		query      Query
		file, want string
	}{
		{byTag, "a: b\nimage:\n  name: c", "f.yaml:3: image.tag is missing"},
		{byTag, "image:\n  a: b\n  Tag: c", "f.yaml:3: image.tag is missing; Tag differs in letter case"},
		{byTag, "# nothing", "f.yaml:1: image.tag is missing, since the file is empty"},
		{byTag, "image: {tag: a}\n---\nimage: {tag: b}", "f.yaml:3: image.tag is ambiguous: it is also on line 1"},
		{byTag, "image: {tag: a}\nimage: {tag: b}", "f.yaml:2: image.tag is ambiguous"},
		{byTag, "image: {tag: [a]}", "f.yaml:1: image.tag is a list or a map"},
		{byTag, "all: &a {tag: a}\nimage: {<<: *a}", "f.yaml:1: image.tag is an alias"},
		{byTag, "image: &a {<<: *a}", "image.tag is missing"},
		{byTag, "a: b\n\timage: c", "f.yaml:2: not valid YAML"},
		{byTag, "image: {tag: a}\nsops: {mac: 'ENC[x]'}", "f.yaml:2: SOPS has encrypted the file"},
		{byTag, "image: {tag: 'ENC[y]'}\nsops: {mac: 'ENC[x]', mac_only_encrypted: true}", "SOPS has encrypted"},
		{byTag, "data: 'ENC[y]'\nsops: {mac: 'ENC[x]'}", "SOPS has encrypted"},
		{byTag, "image:\n  tag: a\n  digest: " + oldDigest, "f.yaml:3: image.digest would keep the old image running"},
		{Query{Document: "job/a"}, "a: b", "no document is job/a"},
		{Query{}, "image: {tag: a}", "nothing names the image r.test/web"},
		{Query{}, "kind: Kustomization\nimages:\n- name: r.test/web", "f.yaml:3: the entry for r.test/web has no newTag"},
	} {
		if _, _, err := roll(c.query, c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: %v, want %q", c.file, err, c.want)
		}
	}
}

func FuzzRoll(f *testing.F) {
	f.Add("kind: Application\nspec:\n source:\n  helm:\n   values: |\n    image: {tag: a}\n")
	f.Add("a: [{image: r.test/web:1}]")
	f.Fuzz(func(t *testing.T, content string) {
		for _, q := range []Query{{}, byTag} {
			once, _, err := roll(q, content)
			if twice, _, _ := roll(q, once); err == nil && twice != once {
				t.Errorf("a second edit changes %q to %q", once, twice)
			}
		}
	})
}
