package state

import (
	"bytes"
	"encoding/json"
	"time"
)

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
