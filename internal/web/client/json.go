package client

import (
	"bytes"
	"encoding/json"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/fleetlane/fleetlane/internal/text"
)

// JSONLine compacts, because protojson varies its spacing on purpose.
func JSONLine(m proto.Message) ([]byte, error) {
	data, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	var line bytes.Buffer
	err = json.Compact(&line, data)
	return append(text.JSON(line.Bytes()), '\n'), err
}
