package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// readFiles merges a configuration file and its drop-ins. A value is typed by
// YAML and then printed, so an unquoted 0123 becomes 83.
func readFiles(main string) (map[string][]string, error) {
	var paths []string
	if _, err := os.Stat(main); err == nil {
		paths = append(paths, main)
	}
	entries, err := os.ReadDir(main + ".d")
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			paths = append(paths, filepath.Join(main+".d", entry.Name()))
		}
	}
	settings := map[string][]string{}
	for _, path := range paths {
		if err := mergeFile(settings, path); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
	}
	return settings, nil
}

func mergeFile(settings map[string][]string, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil || len(document.Content) == 0 {
		return err
	}
	top := document.Content[0]
	if top.Kind != yaml.MappingNode && top.Tag != "!!null" {
		return errors.New("the file is not a map")
	}
	for pair := range slices.Chunk(top.Content, 2) {
		var value any
		if err := pair[1].Decode(&value); err != nil {
			return err
		}
		items, isList := value.([]any)
		if !isList && value != nil {
			items = []any{value}
		}
		key, appends := strings.CutSuffix(pair[0].Value, "+")
		if !appends {
			settings[key] = nil
		}
		for _, item := range items {
			settings[key] = append(settings[key], fmt.Sprint(item))
		}
	}
	return nil
}
