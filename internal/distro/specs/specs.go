// Package specs is the table of every distribution's Spec.
package specs

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

//exhaustive:enforce
var specs = map[identity.Distribution]distro.Spec{
	identity.K3s:  k3s.Spec(identity.K3s),
	identity.RKE2: k3s.Spec(identity.RKE2),
	identity.K3os: k3s.Spec(identity.K3os),
	identity.K0s:  k0s.Spec,
	identity.Etcd: etcd.Spec,
}

// Of returns the Spec of a distribution, which must be a known one.
func Of(d identity.Distribution) distro.Spec { return specs[d] }

// CAFiles returns a cluster's CAs as its servers hold them.
func CAFiles(ca *identity.CA) []distro.File { return Of(ca.Distribution).RenderCAs(ca) }

// ServiceKeyFiles returns service keys as d's servers hold them. The provider
// also takes no distribution, or one without service keys, and then shows the
// files of the default one.
func ServiceKeyFiles(d identity.Distribution, keys *identity.ServiceKeys) ([]distro.File, error) {
	if Of(d).KeyFiles == nil {
		d = identity.DefaultDistribution
	}
	return Of(d).KeyFiles(keys)
}
