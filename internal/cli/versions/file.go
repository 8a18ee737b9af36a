package versions

import (
	"fmt"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// file is version.yaml. docs/versions.md explains each field.
type file struct {
	Chart        string            `yaml:"chart"`
	Images       map[string]string `yaml:"images"`
	Set          map[string]string `yaml:"set"`
	UpgradeFrom  string            `yaml:"upgradeFrom"`
	Irreversible bool              `yaml:"irreversible"`
	Notes        string            `yaml:"notes"`
}

// readDraft returns the version that a file describes, whose digests have yet to be filled in.
func readDraft(path, tag string) (product.Version, error) {
	parsed, err := yamlfile.Read(path)
	if err != nil {
		return product.Version{}, err
	}
	var f file
	if _, err := parsed.Decode(&f); err != nil {
		return product.Version{}, err
	}
	chart, inRegistry := strings.CutPrefix(f.Chart, "oci://")
	if f.Chart != "" && !inRegistry {
		return product.Version{}, fmt.Errorf(
			"%s: chart must be oci://REGISTRY/PATH:VERSION; `helm push` puts one there",
			path,
		)
	}
	chartRef := image.Parse(chart)
	chartRef.Tag = image.ChartTag(chartRef.Tag)
	draft := product.Of(&pb.ProductVersion{
		Tag:          tag,
		Chart:        chartRef.String(),
		Images:       f.Images,
		Set:          f.Set,
		UpgradeFrom:  f.UpgradeFrom,
		Irreversible: f.Irreversible,
		Notes:        strings.TrimSpace(f.Notes),
	})
	if err := draft.CheckDraft(); err != nil {
		return draft, fmt.Errorf("%s: %w", path, err)
	}
	return draft, nil
}
