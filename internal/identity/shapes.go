package identity

import (
	"cmp"
	"maps"
	"slices"
)

// Shape is all that this package needs to know about a distribution. Code asks
// the Shape instead of comparing a Distribution with a constant.
type Shape struct {
	// Order is the distribution's place in Distributions, from 1.
	Order int

	// Purposes lists the CAs. Clients verify servers with the first.
	Purposes []Purpose
	// Aliases maps a purpose with no CA of its own to the CA that does its work.
	Aliases map[Purpose]Purpose
	// Roles lists the roles that a node can have.
	Roles []Role

	// Chains is set if a CA file may hold more than one certificate.
	Chains bool
	// Tokens is set if nodes join with K10 tokens, which hold a hash of the first CA.
	Tokens bool
	// Rotatable is set if a running cluster can take new CAs, keys and passwords.
	Rotatable bool
	// Kubernetes is set if the cluster has a Kubernetes API, and so service keys
	// and join passwords.
	Kubernetes bool
	// SharesOnlyFirstCA is set if the servers of one running cluster may differ
	// in every CA but the first.
	SharesOnlyFirstCA bool

	// FixedCANames holds the common names of the CAs, if the distribution demands
	// particular ones. Otherwise every CA certificate gets a unique name.
	FixedCANames map[Purpose]string
	// CANamePrefix starts each unique name.
	CANamePrefix string
}

var (
	k3sPurposes     = []Purpose{PurposeServer, PurposeClient, PurposeRequestHeader, PurposeEtcdServer, PurposeEtcdPeer}
	kubernetesRoles = []Role{RoleServer, RoleAgent}

	etcdAliases = map[Purpose]Purpose{
		PurposeEtcdServer: PurposeEtcd,
		PurposeEtcdPeer:   PurposeEtcd,
	}
	k0sAliases = map[Purpose]Purpose{
		PurposeClient:     PurposeServer,
		PurposeEtcdServer: PurposeEtcd,
		PurposeEtcdPeer:   PurposeEtcd,
	}
	// k0s renews a leaf only if it knows the issuer's name, and it always knows
	// these. See isManagedByK0s in k0sproject/k0s, pkg/certificate/manager.go.
	k0sCANames = map[Purpose]string{
		PurposeServer:        "kubernetes-ca",
		PurposeRequestHeader: "kubernetes-front-proxy-ca",
		PurposeEtcd:          "etcd-ca",
	}
)

//exhaustive:enforce
var shapes = map[Distribution]Shape{
	K3s: {
		Order:        1,
		Purposes:     k3sPurposes,
		Roles:        kubernetesRoles,
		Chains:       true,
		Tokens:       true,
		Rotatable:    true,
		Kubernetes:   true,
		CANamePrefix: "k3s-",
	},
	RKE2: {
		Order:        2,
		Purposes:     k3sPurposes,
		Roles:        kubernetesRoles,
		Chains:       true,
		Tokens:       true,
		Rotatable:    true,
		Kubernetes:   true,
		CANamePrefix: "rke2-",
	},
	// k3os ships k3s v1.22 or older, from before CA chains and rotation.
	K3os: {
		Order:        3,
		Purposes:     k3sPurposes,
		Roles:        kubernetesRoles,
		Tokens:       true,
		Kubernetes:   true,
		CANamePrefix: "k3os-",
	},
	// k0s signs with cfssl, which refuses a CA file with more than one certificate.
	// See ParseCertificatePEM in cloudflare/cfssl, helpers/helpers.go. Its
	// controllers need not share the front-proxy CA, nor the etcd CA on kine.
	// See docs/high-availability.md in k0sproject/k0s.
	K0s: {
		Order:             4,
		Purposes:          []Purpose{PurposeServer, PurposeRequestHeader, PurposeEtcd},
		Aliases:           k0sAliases,
		Roles:             kubernetesRoles,
		Rotatable:         true,
		Kubernetes:        true,
		SharesOnlyFirstCA: true,
		FixedCANames:      k0sCANames,
	},
	Etcd: {
		Order:     5,
		Purposes:  []Purpose{PurposeEtcd},
		Aliases:   etcdAliases,
		Roles:     []Role{RoleEtcd, RoleEtcdClient},
		Chains:    true,
		Rotatable: true,
	},
}

// Shape returns a copy of d's row in the table. An unknown distribution has the
// zero Shape: no CAs, no roles and no abilities.
func (d Distribution) Shape() Shape {
	shape := shapes[d]
	shape.Purposes = slices.Clone(shape.Purposes)
	shape.Aliases = maps.Clone(shape.Aliases)
	shape.Roles = slices.Clone(shape.Roles)
	shape.FixedCANames = maps.Clone(shape.FixedCANames)
	return shape
}

// Distributions lists every Distribution.
func Distributions() []Distribution {
	return slices.SortedFunc(maps.Keys(shapes), func(a, b Distribution) int {
		return cmp.Compare(shapes[a].Order, shapes[b].Order)
	})
}

// collectFromShapes joins one list from every Shape, in order and without repeats.
func collectFromShapes[T comparable](list func(Shape) []T) []T {
	var all []T
	for _, distribution := range Distributions() {
		for _, item := range list(shapes[distribution]) {
			if !slices.Contains(all, item) {
				all = append(all, item)
			}
		}
	}
	return all
}
