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

// Distributions lists every Distribution.
func Distributions() []Distribution { return []Distribution{K3s, RKE2, K3os, K0s, Etcd} }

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
func Purposes() []Purpose { return append(K3s.Purposes(), PurposeEtcd) }

// Purposes lists d's CAs. The first is the one that clients verify servers with.
func (d Distribution) Purposes() []Purpose {
	switch d {
	case K0s:
		return []Purpose{PurposeServer, PurposeRequestHeader, PurposeEtcd}
	case Etcd:
		return []Purpose{PurposeEtcd}
	default:
		return []Purpose{PurposeServer, PurposeClient, PurposeRequestHeader, PurposeEtcdServer, PurposeEtcdPeer}
	}
}

// Resolve returns the CA of d that does p's work. On k0s, for one, the server
// CA signs clients too.
func (d Distribution) Resolve(p Purpose) (Purpose, error) {
	has := d.Purposes()
	switch {
	case slices.Contains(has, p):
		return p, nil
	case d == K0s && p == PurposeClient:
		return PurposeServer, nil
	case slices.Contains(has, PurposeEtcd) && (p == PurposeEtcdServer || p == PurposeEtcdPeer):
		return PurposeEtcd, nil
	}
	return "", fmt.Errorf("%s has no %.40q CA; use one of %v", d, p, has)
}

// TakesChains reports whether d accepts more than one certificate in a CA file.
func (d Distribution) TakesChains() bool { return d != K0s && d != K3os }

// caName is the common name of a new CA certificate. k3s ignores a
// cross-certificate whose subject equals its issuer's, so names never repeat.
// k0s renews only the leaves of CAs that bear its own three names.
func (d Distribution) caName(p Purpose, tier string, generation int) string {
	if d == K0s {
		return map[Purpose]string{
			PurposeServer: "kubernetes-ca", PurposeRequestHeader: "kubernetes-front-proxy-ca", PurposeEtcd: "etcd-ca",
		}[p]
	}
	name := string(d) + "-" + string(p)
	if d == Etcd {
		name = string(p)
	}
	return fmt.Sprintf("%s-%s@%d-%s", name, tier, generation, randomText()[:6])
}
