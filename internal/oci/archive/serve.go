package archive

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
)

// Access reads a verified archive as if it were the registries that it came from, with no network.
// So signatures are checked in it by the code that checks them anywhere.
func (a *Archive) Access() registry.Access {
	return registry.Access{Anonymous: true, Transport: server{a}}
}

type server struct{ *Archive }

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|referrers)/([^/]+)$`)

func (s server) RoundTrip(request *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: request}
	match := route.FindStringSubmatch(request.URL.Path)
	if match == nil { // It only asks whether this is a registry.
		return response, nil
	}
	content, mediaType := s.find(match[1], match[2], match[3])
	if content == nil {
		response.StatusCode = http.StatusNotFound
		return response, nil
	}
	response.Header.Set("Content-Type", string(mediaType))
	response.ContentLength = content.Size()
	response.Body = io.NopCloser(fromStart(content))
	return response, nil
}

func (s server) find(path, collection, name string) (*io.SectionReader, types.MediaType) {
	if collection == "blobs" {
		return s.blobs[strings.TrimPrefix(name, "sha256:")], "application/octet-stream"
	}
	referrers := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, entry := range s.entries {
		ref := refOf(entry.Descriptor)
		switch _, own := image.Split(ref.Repository); {
		case own != path:
		case collection == "manifests" && (ref.Tag == name || entry.Digest.String() == name):
			return s.blobs[entry.Digest.Hex], entry.MediaType
		case ref.Tag == "" && entry.Annotations[subjectKey] == name:
			referrers.Manifests = append(referrers.Manifests, entry.Descriptor)
		}
	}
	if collection == "manifests" {
		return nil, ""
	}
	index, _ := json.Marshal(referrers) // It is only text and numbers.
	return io.NewSectionReader(bytes.NewReader(index), 0, int64(len(index))), types.OCIImageIndex
}
