// Package drivers is the table of every distribution's Driver.
package drivers

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd/etcdnode"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s/k0snode"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/k3snode"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
)

// All returns the table.
func All() node.Drivers {
	//exhaustive:enforce
	return map[identity.Distribution]node.Driver{
		identity.K3s:  k3snode.Driver{Distribution: identity.K3s},
		identity.RKE2: k3snode.Driver{Distribution: identity.RKE2},
		identity.K3os: k3snode.Driver{Distribution: identity.K3os},
		identity.K0s:  k0snode.Driver{},
		identity.Etcd: etcdnode.Driver{},
	}
}
