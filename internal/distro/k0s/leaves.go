package k0s

import (
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// Backdate is how long before its issue a leaf's life is said to start.
const Backdate = 5 * time.Minute

// ControllerLeaves lists a controller's certificates. api is where its API server
// listens. See Init in k0sproject/k0s, cmd/controller/certificates.go.
//
// The list is fixed, because `k0s kubeconfig create` leaves other certificates in
// the same directory, and no restart renews those. See cmd/kubeconfig/create.go.
func (l Layout) ControllerLeaves(api string) []distro.Leaf {
	server := l.leaf("server", "ca")
	server.Address = api
	server.Cached = true

	konnectivity := l.leaf("konnectivity", "ca")
	konnectivity.Optional = true

	return []distro.Leaf{
		server,
		l.leaf("k0s-api", "ca"),
		l.leaf("admin", "ca"),
		l.leaf("ccm", "ca"),
		l.leaf("scheduler", "ca"),
		konnectivity,
		l.leaf("apiserver-kubelet-client", "ca"),
		l.leaf("front-proxy-client", "front-proxy-ca"),
		l.leaf("apiserver-etcd-client", "etcd/ca"),
		l.leaf("etcd/server", "etcd/ca"),
		l.leaf("etcd/peer", "etcd/ca"),
	}
}

// leaf describes a pair below the pki directory. k0s issues it again only if it
// knows the name of its CA, or if it is missing, so renewal removes both files.
// See regenerateCert in k0sproject/k0s, pkg/certificate/manager.go.
func (l Layout) leaf(name, ca string) distro.Leaf {
	return distro.Leaf{
		Path:     l.PKI(name + ".crt"),
		CA:       l.PKI(ca + ".crt"),
		Remove:   []string{l.PKI(name + ".crt"), l.PKI(name + ".key")},
		MayBeOwn: true,
	}
}
