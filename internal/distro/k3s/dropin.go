package k3s

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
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

// DatastoreDropIn returns the path and text of a second drop-in, which gives the
// server on disk an external datastore. That server is k3s, unless only RKE2 is there.
func DatastoreDropIn(disk distro.Disk, find func(distro.Spec) distro.Services, settings DropInSettings) (name, text string, err error) {
	d := identity.K3s
	if disk.Exists("/etc/rancher/rke2") && !disk.Exists("/etc/rancher/k3s") {
		d = identity.RKE2
	}
	command, err := find(Spec(d)).For(identity.RoleServer)
	if err != nil {
		return "", "", err
	}
	// A drop-in's place does not depend on the data directory.
	config, err := LoadConfig(disk, d, command, defaultDataDir(d))
	if err != nil {
		return "", "", err
	}
	text, err = config.RenderDropIn(settings)
	return path.Join(path.Dir(config.DropIn()), "90-k3spki-datastore.yaml"), text, err
}

// NodeNameDropIn is the drop-in that names a node of an autoscaling group.
func (l Layout) NodeNameDropIn() string { return l.ConfigFile + ".d/40-k3spki-node-name.yaml" }
