package profile

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

// EtcdPath is where the profile of an etcd role is kept. It has a file of its
// own because a k3s server may be the client of an etcd cluster too.
const EtcdPath = "/var/lib/k3spki/etcd.json"

// PathOf returns where the profile of a role is kept.
func PathOf(role identity.Role) string {
	if role.OfEtcd() {
		return EtcdPath
	}
	return Path
}

// LoadEtcd reads the host's profile in an etcd role, if it has one.
func LoadEtcd(h host.Host) (Profile, error) { return load(h, EtcdPath) }

// LoadFor reads the profile that a command is about: that of role if one is
// given, else that of cluster, else the only one or the Kubernetes node's.
func LoadFor(h host.Host, role identity.Role, cluster string) (Profile, error) {
	if role != "" {
		return load(h, PathOf(role))
	}
	node, err := Load(h)
	if err != nil || node.Role != "" && (cluster == "" || cluster == node.Cluster) {
		return node, err
	}
	etcd, err := LoadEtcd(h)
	if err == nil && node.Role != "" && cluster != etcd.Cluster {
		return node, nil
	}
	return etcd, err
}

// Etcd is the settings of the two etcd roles.
type Etcd struct {
	// Certificates names the stored node pair of a client, and then its member pair.
	Certificates []string `json:"certificates,omitempty"`
	// NodeName is empty unless it was given, so that an image does not keep its builder's.
	NodeName     string        `json:"node_name,omitempty"`
	SANs         []string      `json:"sans,omitempty"`
	Validity     time.Duration `json:"validity_ns,omitempty"`
	PerHostNames bool          `json:"per_host_names,omitempty"`
	Owner        string        `json:"owner,omitempty"`
	Group        string        `json:"group,omitempty"`
	Calico       bool          `json:"calico,omitempty"`
	TrustOS      bool          `json:"trust_os,omitempty"`
	// Endpoint is the client URL of this host's member, or for a client of any.
	Endpoint string `json:"endpoint,omitempty"`
	// Datastore has the URLs to configure k3s with.
	Datastore []string `json:"datastore,omitempty"`
	// Inherited has, by pair, the names in certificates that another tool issued.
	Inherited map[string]Names `json:"inherited,omitempty"`
}

// Equal reports whether the two would be recorded alike.
func (e Etcd) Equal(other Etcd) bool {
	a, _ := json.Marshal(e) // plain data always encodes
	b, _ := json.Marshal(other)
	return bytes.Equal(a, b)
}

// Names is what clients may know a certificate by.
type Names struct {
	CommonName string   `json:"common_name"`
	SANs       []string `json:"sans,omitempty"`
}
