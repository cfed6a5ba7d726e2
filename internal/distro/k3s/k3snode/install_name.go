package k3snode

import (
	"context"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/ec2"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// nameFiles names a node of an autoscaling group after its instance. A host name
// comes back with its address, and k3s refuses a second machine under a name. See
// GetNodeAuthValidator in k3s-io/k3s, pkg/nodepassword/validate.go.
//
// A node that has run keeps the name that it has.
func (i installer) nameFiles(ctx context.Context, config k3s.Config) ([]host.File, error) {
	if !i.Profile.Autoscaling || i.hasRun(config.Layout) {
		return nil, nil
	}
	for _, setting := range config.SetElsewhere("node-name") {
		if setting.File != config.NodeNameDropIn() {
			i.Log.Warn("node-name is set, so the servers delete this Node after its instance only if that begins with the instance's id", "file", setting.File)
			return nil, nil
		}
	}
	id, err := new(ec2.Instance).ID(ctx)
	if err != nil {
		return nil, fmt.Errorf("--autoscaling names the node after its EC2 instance: %w; nothing was written", err)
	}
	text := "# Written by k3spki before the first start. Another name would make this another node.\nnode-name: " + id + "\n"
	return []host.File{{Path: config.NodeNameDropIn(), Content: pki.NewSecret(text), Mode: 0o644, DirMode: 0o755}}, nil
}
