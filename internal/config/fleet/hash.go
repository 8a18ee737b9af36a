package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"strings"
)

// Hashes of a record outlive the program that made them: an interrupted run
// holds one, and `fleetlane doctor` compares one with the control plane's. So
// a record that does not use a new field must keep its hash. Each field added
// after the first release is tagged `json:",omitzero"`, and a test insists.

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// RunHash covers the settings that a run reads while it is under way. A run
// that was interrupted goes on only if they are the same.
func (r *Record) RunHash() string {
	e := r.Executor
	settings := []any{r.Image, e.Kubernetes, e.Command, e.GitHub, r.Health, r.Migration}
	if len(r.Images) > 0 || e.Helm != nil {
		settings = append(settings, r.Images, e.Helm)
	}
	if e.Git != nil {
		settings = append(settings, e.Git)
	}
	if r.FollowsProduct() {
		settings = append(settings, r.Product)
	}
	if r.Retire != nil {
		settings = append(settings, r.Jobs[r.Retire.Job])
	}
	data, _ := json.Marshal(settings) // The whole record was encoded when it was read.
	return strings.TrimPrefix(hash(data), "sha256:")
}

// FieldHashes returns a short hash of each of the record's fields, by its name in a file. A section's fields count singly.
func (r *Record) FieldHashes() map[string]string {
	hashes := map[string]string{}
	var add func(prefix string, section reflect.Value)
	add = func(prefix string, section reflect.Value) {
		for field, value := range section.Fields() {
			switch name := field.Tag.Get("yaml"); {
			case name == "", value.IsZero():
			case name == "approval", name == "executor":
				add(name+".", value)
			default:
				data, _ := json.Marshal(value.Interface()) // The whole record was encoded when it was read.
				hashes[prefix+name] = hash(data)[len("sha256:"):][:12]
			}
		}
	}
	add("", reflect.ValueOf(*r))
	return hashes
}
