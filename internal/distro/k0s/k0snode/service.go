package k0snode

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

// readSetup returns the setup of the service that runs a role.
func readSetup(disk distro.Disk, finder *service.Finder, role identity.Role, dataDir string) (k0s.Setup, error) {
	command, err := finder.Find(k0s.Spec).For(role)
	if err != nil {
		return k0s.Setup{}, err
	}
	return k0s.ReadSetup(disk, command, dataDir)
}

// readSetupToStart is readSetup for install. A second service in the same role
// must not keep a node that has run from starting.
func readSetupToStart(in node.Install) (k0s.Setup, error) {
	command, ambiguous := in.Finder.Find(k0s.Spec).For(in.Profile.Role)
	setup, err := k0s.ReadSetup(in.Host.Disk, command, in.Profile.DataDir)
	if ambiguous != nil && (err != nil || !setup.HasRun()) {
		return k0s.Setup{}, ambiguous
	}
	return setup, err
}

// addServices adds what the services of an image give away.
func addServices(signs image.Signs, disk distro.Disk, finder *service.Finder) image.Signs {
	for _, command := range finder.Everything(k0s.Spec) {
		if dir, _ := command.Flag("data-dir"); dir.Value != "" {
			signs.DataDirs = append(signs.DataDirs, command.Path(dir.Value))
		}
		for _, token := range k0s.GivenTokens(command) {
			if !token.Computed {
				signs.Findings = append(signs.Findings, image.Finding{Path: token.File, What: "token"})
			}
		}
		flag, _ := command.Flag("token-file")
		file := command.Path(flag.Value)
		if info, err := disk.Stat(file); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			signs.Findings = append(signs.Findings, image.Finding{Path: file, What: "token"})
		}
		signs.Findings = append(signs.Findings, image.Unfollowed(command)...)
	}
	return signs
}
