package identity

import (
	"fmt"
	"slices"
)

// Distribution decides which CAs a cluster has and what shape they take.
type Distribution string

// The supported distributions.
const (
	K3s  Distribution = "k3s"
	RKE2 Distribution = "rke2"
	K3os Distribution = "k3os"
	K0s  Distribution = "k0s"
	Etcd Distribution = "etcd"
)

// DefaultDistribution is that of a new cluster whose configuration names none.
const DefaultDistribution = K3s

// ParseDistribution checks a distribution's name.
func ParseDistribution(name string) (Distribution, error) {
	if !slices.Contains(Distributions(), Distribution(name)) {
		return "", fmt.Errorf("unknown distribution %.40q; use one of %v", name, Distributions())
	}
	return Distribution(name), nil
}

// Purpose names one of a cluster's CAs.
type Purpose string

// The purposes. PurposeEtcd serves both of etcd's ports.
const (
	PurposeServer        Purpose = "server"
	PurposeClient        Purpose = "client"
	PurposeRequestHeader Purpose = "request-header"
	PurposeEtcdServer    Purpose = "etcd-server"
	PurposeEtcdPeer      Purpose = "etcd-peer"
	PurposeEtcd          Purpose = "etcd"
)

// Purposes lists every Purpose.
func Purposes() []Purpose {
	return collectFromShapes(func(shape Shape) []Purpose { return shape.Purposes })
}

// Purposes lists d's CAs. The first is the one that clients verify servers with.
func (d Distribution) Purposes() []Purpose { return d.Shape().Purposes }

// firstPurpose names the CA that clients verify servers with. It is empty for
// an unknown distribution.
func (d Distribution) firstPurpose() Purpose {
	purposes := d.Purposes()
	if len(purposes) == 0 {
		return ""
	}
	return purposes[0]
}

// Resolve returns the CA of d that does p's work. On k0s, for example, the
// server CA signs clients too.
func (d Distribution) Resolve(p Purpose) (Purpose, error) {
	shape := d.Shape()
	if slices.Contains(shape.Purposes, p) {
		return p, nil
	}
	if alias, ok := shape.Aliases[p]; ok {
		return alias, nil
	}
	return "", fmt.Errorf("%s has no %.40q CA; use one of %v", d, p, shape.Purposes)
}

// TakesChains reports whether d accepts more than one certificate in a CA file.
func (d Distribution) TakesChains() bool { return d.Shape().Chains }

// caName is the common name of a new CA certificate. Names never repeat, unless
// the distribution needs fixed ones. A cross-certificate's subject then always
// differs from its issuer, so that it cannot be mistaken for a root.
func (d Distribution) caName(p Purpose, tier string, generation int) string {
	shape := d.Shape()
	if name, ok := shape.FixedCANames[p]; ok {
		return name
	}
	return fmt.Sprintf("%s%s-%s@%d-%s", shape.CANamePrefix, p, tier, generation, randomText()[:6])
}
