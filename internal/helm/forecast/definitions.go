package forecast

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
)

// OfDefinitions says what applying custom resource definitions would change.
func OfDefinitions(ctx context.Context, cluster kube.Namespace, definitions manifest.Resources) (Forecast, error) {
	f := Forecast{Before: manifest.Resources{}, After: manifest.Resources{}}
	for _, definition := range definitions {
		id := definition.ID
		id.Namespace = ""
		object, err := cluster.Object(ctx, definition.Type(), definition.Name)
		if err != nil {
			return Forecast{}, err
		}
		live, err := object.Read(ctx)
		if err == nil {
			f.Before[id] = manifest.Read(live, "")
		} else if !kube.Missing(err) {
			return Forecast{}, refusal(id, err)
		}
		write := applying(definition)
		write.DryRun = true
		result, err := object.Write(ctx, write)
		if err != nil {
			return Forecast{}, refusal(id, err)
		}
		f.After[id] = manifest.Read(result, "")
	}
	return f, nil
}

// ApplyDefinition makes the change that [OfDefinitions] has tried.
func ApplyDefinition(ctx context.Context, cluster kube.Namespace, definition manifest.Resource) error {
	object, err := cluster.Object(ctx, definition.Type(), definition.Name)
	if err == nil {
		_, err = object.Write(ctx, applying(definition))
	}
	if err != nil {
		return fmt.Errorf("applying %s: %w", definition, err)
	}
	return nil
}

// applying writes in Helm's name, since Helm made the definition.
func applying(definition manifest.Resource) kube.Write {
	return kube.Write{Manager: helmManager, Patch: types.ApplyYAMLPatchType, Body: definition.JSON()}
}
