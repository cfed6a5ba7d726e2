// Package etcd knows the files of a standalone etcd host, under Kubespray's
// names, and how to talk to a member.
// See kubernetes-sigs/kubespray, roles/etcd/templates/make-ssl-etcd.sh.j2.
package etcd

import (
	"cmp"
	"path"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Service is the name of the systemd unit or OpenRC service.
const Service = "etcd"

// DefaultEndpoint is where a host reaches its own member.
const DefaultEndpoint = "https://127.0.0.1:2379"

// Pair names a certificate and its key.
type Pair string

// The pairs. They differ in name alone: without its own user database, etcd
// gives every certificate of its CA full access.
const (
	// Member serves etcd's two ports.
	Member Pair = "member"
	// Admin is for etcdctl on an etcd host.
	Admin Pair = "admin"
	// Node is for API servers and network plug-ins.
	Node Pair = "node"
)

// Paths is where one party keeps what it needs for TLS.
type Paths struct{ CA, Certificate, Key string }

// Layout is one host's certificate directory.
type Layout struct {
	Dir string
	// Host, if set, is part of each pair's file names.
	Host string
}

// NewLayout returns the layout in dir, or in the default directory if that is empty.
func NewLayout(dir, host string) Layout {
	return Layout{Dir: cmp.Or(dir, Spec.DataDir), Host: host}
}

// CA returns the paths of the bundle and of the signing key.
func (l Layout) CA() (bundle, key string) {
	names := Spec.CAFiles[identity.PurposeEtcd]
	return path.Join(l.Dir, names.Certificate), path.Join(l.Dir, names.Key)
}

// Paths returns where a pair is.
func (l Layout) Paths(pair Pair) Paths {
	base := path.Join(l.Dir, string(pair))
	if l.Host != "" {
		base += "-" + l.Host
	}
	bundle, _ := l.CA()
	return Paths{CA: bundle, Certificate: base + ".pem", Key: base + "-key.pem"}
}

// The directories in which network plug-ins get the node pair. Their pods mount
// nothing else, so a symbolic link would not resolve.
const (
	CalicoDir = "/etc/calico/certs"
	CiliumDir = "/etc/cilium/certs"
)

// PluginPaths returns the files in a network plug-in's directory.
// See kubernetes-sigs/kubespray, roles/network_plugin/calico/tasks/install.yml.
func PluginPaths(dir string) Paths {
	return Paths{CA: path.Join(dir, "ca_cert.crt"), Certificate: path.Join(dir, "cert.crt"), Key: path.Join(dir, "key.pem")}
}
