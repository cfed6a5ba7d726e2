package node

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

// CheckImage returns what any distribution has left on disk of a cluster's identity.
func (d Drivers) CheckImage(ctx context.Context, disk distro.Disk, options image.Options) ([]image.Finding, error) {
	finder := service.InImage(disk, options.Service)
	var signs []image.Signs
	for _, driver := range each[Driver](d) {
		signs = append(signs, driver.Leftovers(disk, finder))
	}
	return image.Check(ctx, disk, options, signs...)
}
