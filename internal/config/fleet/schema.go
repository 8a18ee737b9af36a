package fleet

import (
	"encoding"
	"reflect"
	"time"
)

type schema = map[string]any

// Schema returns the JSON Schema of a file of records. It follows from the types, so it has every
// name and shape, in the manual's letter case. `fleetlane validate` checks the values too.
func Schema() map[string]any {
	record := schema{"$ref": "#/definitions/record"}
	return schema{
		"$schema":     "http://json-schema.org/draft-07/schema#",
		"title":       "Fleetlane install records",
		"anyOf":       []schema{record, {"type": "array", "items": record}},
		"definitions": schema{"record": schemaOf(reflect.TypeFor[Record]())},
	}
}

func schemaOf(t reflect.Type) schema {
	// Any single value is read as text, so 1.10 needs no quotes.
	anyText := schema{"type": []string{"string", "number", "boolean"}}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) ||
		t == reflect.TypeFor[time.Duration]() {
		return anyText
	}
	switch t.Kind() {
	case reflect.Float64:
		return schema{"type": "number"}
	case reflect.Pointer:
		return schema{"anyOf": []schema{schemaOf(t.Elem()), {"enum": []any{"off", false}}}}
	case reflect.Struct:
		properties := schema{}
		for field := range t.Fields() {
			if name := field.Tag.Get("yaml"); name != "" {
				properties[name] = schemaOf(field.Type)
			}
		}
		return schema{"type": "object", "properties": properties, "additionalProperties": false}
	case reflect.Map:
		return schema{"type": "object", "additionalProperties": schemaOf(t.Elem())}
	case reflect.Slice: // One item needs no brackets.
		item := schemaOf(t.Elem())
		return schema{"anyOf": []schema{{"type": "array", "items": item}, item}}
	case reflect.Bool:
		return schema{"type": "boolean"}
	case reflect.Int:
		return schema{"type": "integer"}
	case reflect.Interface:
		return schema{}
	default:
		return anyText
	}
}
