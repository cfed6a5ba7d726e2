package k3s

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// DropInSettings are the flags that k3spki sets, by name. Values are strings or booleans.
type DropInSettings map[string]any

// RenderDropIn returns the text of our drop-in. It fails if any of its
// settings would be overridden.
func (c Config) RenderDropIn(settings DropInSettings) (string, error) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := c.CheckOverride(name, fmt.Sprint(settings[name])); err != nil {
			return "", err
		}
	}
	text, err := yaml.Marshal(settings)
	if err != nil {
		return "", fmt.Errorf("rendering %s: %w", c.DropIn(), err)
	}
	return "# Written by k3spki, which overwrites it. Put your own settings in another file.\n" + string(text), nil
}
