package fleet

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/go-viper/mapstructure/v2"

	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
)

// Of returns the records that name an operator, in order of id.
func (f *Fleet) Of(operator string) []*Record { return f.grouped()[operator] }

// Operators returns the names of those that any record names, in order.
func (f *Fleet) Operators() []string { return slices.Sorted(maps.Keys(f.grouped())) }

func (f *Fleet) grouped() map[string][]*Record {
	f.grouping.Do(func() {
		f.byOperator = map[string][]*Record{}
		for _, r := range f.Records {
			f.byOperator[r.Executor.Operator] = append(f.byOperator[r.Executor.Operator], r)
		}
	})
	return f.byOperator
}

// Encode returns the record as a remote operator gets it: without what only the control plane decides by.
// So its owner does not read why it is on hold, and an operator of an earlier release can use the rest.
func (r *Record) Encode() []byte {
	own := *r
	own.Hold = ""
	own.Promotion = nil
	own.Consent = nil
	own.Approval.Automatic = false
	data, _ := json.Marshal(&own) // It was encoded when it was read.
	return data
}

// AssignedHash returns the hash that the record has at a remote operator.
func (r *Record) AssignedHash() string { return hash(r.Encode()) }

// Assigned returns the fleet of a remote operator. It checks the records as if it had read them from files.
// A record that it cannot use is left out, and named in the error.
func Assigned(encoded [][]byte) (*Fleet, error) {
	f := &Fleet{hash: hash(bytes.Join(encoded, nil))}
	var problems []error
	for _, data := range encoded {
		r, err := decodeRecord(data)
		if err != nil {
			problems = append(problems, fmt.Errorf("the record of %.70q: %w", r.ID, err))
			continue
		}
		f.Records = append(f.Records, r)
	}
	return f, errors.Join(append(problems, f.index())...)
}

// decodeRecord goes by way of a map, since types that read YAML's text are not written as that text.
func decodeRecord(data []byte) (*Record, error) {
	r := &Record{}
	var fields map[string]any
	reader := json.NewDecoder(bytes.NewReader(data))
	reader.UseNumber()
	if err := reader.Decode(&fields); err != nil {
		return r, err
	}
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{Result: r, DecodeHook: fromText, Squash: true})
	if err == nil {
		err = decoder.Decode(fields)
	}
	if err != nil || !bytes.Equal(r.Encode(), data) {
		return r, errors.New("it has settings that this release does not know; upgrade the operator")
	}
	r.Hash = hash(data)
	return r, errors.Join(r.check(nil, yamlfile.Blank("as assigned"))...)
}

// fromText reads the values that are written as text, and are not text.
func fromText(from, to reflect.Value) (any, error) {
	text, isText := from.Interface().(string)
	into := reflect.New(to.Type())
	reader, readsText := into.Interface().(encoding.TextUnmarshaler)
	if !isText || !readsText || to.Kind() == reflect.String {
		return from.Interface(), nil
	}
	err := reader.UnmarshalText([]byte(text))
	return into.Elem().Interface(), err
}
