package k3snode

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// listenerTrigger has the next start renew the listener's certificate. Nothing else
// does, not even a new CA. See newListener in k3s-io/k3s, pkg/cluster/https.go.
func (m *Machine) listenerTrigger() host.File {
	return host.File{Path: m.config.ListenerTrigger(), Mode: 0o600}
}

func (m *Machine) isListenerTrigger(file host.File) bool {
	return file.Path == m.config.ListenerTrigger()
}

// listenerMayBeStale reports whether this server's cached certificate may be from an
// earlier CA than the cluster's. A starting server offers it to the others, and it wins
// whatever its issuer. See Merge in rancher/dynamiclistener, factory/gen.go.
func (m *Machine) listenerMayBeStale(stored records.Records) bool {
	hasPeers := m.profile.Join != "" || m.config.Get("server") != "" || m.config.Get("datastore-endpoint") != ""
	hasCache := m.host.Exists(m.config.TLS("dynamic-cert.json"))
	// A datastore that servers share has a copy too, which a server without a cache takes.
	sharesDatastore := hasPeers || m.host.Exists(m.config.Server("db/etcd"))
	switch {
	case m.config.Distribution == identity.K3os, !hasCache && !sharesDatastore:
		return false
	case stored.Trust == nil:
		// A cluster rotates through sync, which may so far have run only on other servers.
		return hasPeers || m.host.Exists(state.JournalPath)
	}
	return stored.Trust.Generation > 1
}
