package node

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
)

// CheckImage returns what any distribution has left on disk of a cluster's identity.
func (d Drivers) CheckImage(ctx context.Context, disk distro.Disk, options image.Options) ([]image.Finding, error) {
	var signs []image.Signs
	for _, driver := range each[Driver](d) {
		signs = append(signs, driver.Leftovers(disk))
	}
	return image.Check(ctx, disk, options, signs...)
}
