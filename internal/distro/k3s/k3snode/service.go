package k3snode

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// loadConfig returns the configuration of the service that runs the profile's role.
func loadConfig(disk distro.Disk, finder *service.Finder, profile state.Profile) (k3s.Config, error) {
	command, err := finder.Find(k3s.Spec(profile.Distribution)).For(profile.Role)
	if err != nil {
		return k3s.Config{}, err
	}
	return k3s.LoadConfig(disk, profile.Distribution, command, profile.DataDir)
}

// loadConfigToStart is loadConfig for what comes before a start. A second service
// in the same role must not keep a node that has run from starting.
func loadConfigToStart(disk distro.Disk, finder *service.Finder, profile state.Profile) (k3s.Config, error) {
	command, ambiguous := finder.Find(k3s.Spec(profile.Distribution)).For(profile.Role)
	config, err := k3s.LoadConfig(disk, profile.Distribution, command, profile.DataDir)
	if ambiguous != nil && (err != nil || !config.HasRun(disk)) {
		return k3s.Config{}, ambiguous
	}
	return config, err
}
