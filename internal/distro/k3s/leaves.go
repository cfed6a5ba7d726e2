package k3s

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// ListenerTrigger is the file whose presence at a start renews the listener's
// certificate. See newListener in k3s-io/k3s, pkg/cluster/https.go.
func (l Layout) ListenerTrigger() string { return l.TLS("dynamic-cert-regenerate") }

// StartMark is a file that every start rewrites, and nothing else does. See
// createServerSigningCertKey in k3s-io/k3s, pkg/daemons/control/deps/deps.go, and for
// an agent, get in pkg/agent/config/config.go.
func (l Layout) StartMark(disk distro.Disk, server bool) string {
	if !server {
		return l.Agent("client-kubelet.crt")
	}
	if mark := l.TLS("server-ca.nochain.crt"); disk.Exists(mark) {
		return mark
	}
	// Releases before February 2023 lack that file. They also lack the token
	// rotation that rewrites this one between starts.
	return l.Server("token")
}

// Leaves lists the certificates that a start can renew. It is a fixed list, as
// no restart renews any other file that lies in these directories. See genCerts in
// k3s-io/k3s, pkg/daemons/control/deps/deps.go.
func (c Config) Leaves(server bool) []distro.Leaf {
	switch {
	case !server:
		return c.agentLeaves()
	case c.Is("disable-agent"):
		return c.serverLeaves()
	}
	return append(c.serverLeaves(), c.agentLeaves()...)
}

func (c Config) serverLeaves() []distro.Leaf {
	listener := distro.Leaf{
		Path:    c.TLS("dynamic-cert.json"),
		CA:      c.CA(identity.PurposeServer),
		Address: c.SupervisorAddress(),
		Cached:  true,
		// k3os's release has no ListenerTrigger, and renews this by itself near its end.
		Watched: c.Distribution == identity.K3os,
	}
	apiServer := c.signedAtStart("serving-kube-apiserver", identity.PurposeServer)
	if c.Distribution == identity.RKE2 && !c.Is("disable-apiserver") {
		// The old static pod outlives the service, and with it the old certificate. See
		// reconcileStaticPods in rancher/rke2, pkg/executor/staticpod/spw.go.
		apiServer.Address = c.APIAddress()
		apiServer.Cached = true
	}
	etcdServer := c.signedAtStart("etcd/server-client", identity.PurposeEtcdServer)
	etcdServer.Optional = c.Is("disable-etcd")

	return []distro.Leaf{
		listener,
		apiServer,
		// Before May 2025 Rancher has these two components sign their own, so no CA
		// is named. Where k3s signs them, it does so again by itself under a new CA. See
		// fieldsChanged in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
		c.madeAtStart("kube-scheduler/kube-scheduler"),
		c.madeAtStart("kube-controller-manager/kube-controller-manager"),
		c.signedAtStart("client-admin", identity.PurposeClient),
		c.signedAtStart("client-supervisor", identity.PurposeClient),
		c.signedAtStart("client-controller", identity.PurposeClient),
		c.signedAtStart("client-scheduler", identity.PurposeClient),
		c.signedAtStart("client-kube-apiserver", identity.PurposeClient),
		c.signedAtStart("client-"+c.Program()+"-cloud-controller", identity.PurposeClient),
		// Since 2025 these two are signed on request, and the files are leftovers. See
		// ClientKubeProxyCert in k3s-io/k3s, pkg/server/handlers/handlers.go.
		optional(c.signedAtStart("client-kube-proxy", identity.PurposeClient)),
		optional(c.signedAtStart("client-"+c.Program()+"-controller", identity.PurposeClient)),
		c.signedAtStart("client-auth-proxy", identity.PurposeRequestHeader),
		c.signedAtStart("etcd/client", identity.PurposeEtcdServer),
		etcdServer,
		c.signedAtStart("etcd/peer-server-client", identity.PurposeEtcdPeer),
	}
}

// madeAtStart is a pair of files in the tls directory that a start makes anew if they
// are missing. See createClientCertKey in k3s-io/k3s,
// pkg/daemons/control/deps/deps.go.
func (c Config) madeAtStart(name string) distro.Leaf {
	certificate := c.TLS(name + ".crt")
	return distro.Leaf{Path: certificate, Remove: []string{certificate, c.TLS(name + ".key")}}
}

// signedAtStart is madeAtStart for a certificate from one of the cluster's CAs.
func (c Config) signedAtStart(name string, ca identity.Purpose) distro.Leaf {
	leaf := c.madeAtStart(name)
	leaf.CA = c.CA(ca)
	return leaf
}

func optional(leaf distro.Leaf) distro.Leaf {
	leaf.Optional = true
	return leaf
}

// agentLeaves are those that every start gets anew from a server. See get in
// k3s-io/k3s, pkg/agent/config/config.go.
func (c Config) agentLeaves() []distro.Leaf {
	clientCA := c.Agent("client-ca.crt")
	return []distro.Leaf{
		{Path: c.Agent("serving-kubelet.crt"), CA: c.Agent("server-ca.crt"), Address: c.KubeletAddress()},
		{Path: c.Agent("client-kubelet.crt"), CA: clientCA},
		{Path: c.Agent("client-kube-proxy.crt"), CA: clientCA},
		{Path: c.Agent("client-" + c.Program() + "-controller.crt"), CA: clientCA},
	}
}
