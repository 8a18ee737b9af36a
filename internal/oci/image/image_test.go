package image

import "testing"

func TestAReferenceKeepsItsSpellingAndItsFaults(t *testing.T) {
	const digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	for reference, valid := range map[string]bool{
		"web": true, "host:5000/web": true, "web:1.0": true, "web@" + digest: true, "web:1.0@" + digest: true,
		"web:": false, "web:1.0@": false, "web@": false, "web:@" + digest: false, ":1.0": false, "web:<nil>": false,
	} {
		if ref := Parse(reference); ref.String() != reference || ref.Valid() != valid {
			t.Errorf("%s is read as %#v, and valid: %v", reference, ref, ref.Valid())
		}
	}
}
