package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fleetlane/fleetlane/internal/helm/history"
)

// CopyName returns the name in the charts directory that stands for the chart that a release keeps.
func CopyName(kept history.Chart) string { return strings.ReplaceAll(kept.String(), "+", "_") }

// Whole reports whether a release keeps all of its chart. It keeps no subchart.
func Whole(kept history.Chart) bool { return kept.Metadata["dependencies"] == nil }

// Files returns those of the chart that a release keeps.
func Files(kept history.Chart) ([]history.File, error) {
	metadata, metadataErr := yaml.Marshal(kept.Metadata)
	defaults, defaultsErr := yaml.Marshal(kept.Values)
	files := slices.Concat(
		kept.Templates,
		kept.Files,
		[]history.File{{Name: "Chart.yaml", Data: metadata}, {Name: "values.yaml", Data: defaults}},
	)
	if len(kept.Schema) > 0 {
		files = append(files, history.File{Name: "values.schema.json", Data: kept.Schema})
	}
	for _, file := range files {
		if !filepath.IsLocal(file.Name) {
			return nil, fmt.Errorf("it has a file outside itself: %.100q", file.Name)
		}
	}
	return files, errors.Join(metadataErr, defaultsErr)
}

// Package returns an archive of a chart's files.
func Package(name string, files []history.File) ([]byte, error) {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipper)
	for _, file := range files {
		header := &tar.Header{Name: path.Join(name, file.Name), Mode: 0o644, Size: int64(len(file.Data))}
		if err := entries.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := entries.Write(file.Data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(entries.Close(), zipper.Close())
	return archive.Bytes(), err
}
