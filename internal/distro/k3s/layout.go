// Package k3s knows the files and configuration of k3s, and of RKE2 and k3os,
// which run the same code.
package k3s

import (
	"cmp"
	"path"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Layout is where one node keeps things. All paths are absolute on that node.
type Layout struct {
	Distribution identity.Distribution
	DataDir      string
	// ConfigFile is the main configuration file, beside which drop-ins go.
	ConfigFile string
}

// NewLayout returns d's default layout, with dataDir if that is not empty.
func NewLayout(d identity.Distribution, dataDir string) Layout {
	layout := Layout{Distribution: d, DataDir: cmp.Or(dataDir, defaultDataDir(d))}
	layout.ConfigFile = layout.etc("config.yaml")
	return layout
}

func defaultDataDir(d identity.Distribution) string { return "/var/lib/rancher/" + program(d) }

// Program is "k3s" or "rke2", as it appears in paths, URLs and variables.
func (l Layout) Program() string { return program(l.Distribution) }

func program(d identity.Distribution) string {
	if d == identity.RKE2 {
		return "rke2"
	}
	return "k3s"
}

// usualService is the name of the systemd unit or OpenRC service. k3os names its own in
// ApplyK3S: see rancher/k3os, pkg/cc/funcs.go.
func (l Layout) usualService(server bool) string {
	switch {
	case l.Distribution == identity.K3os:
		return "k3s-service"
	case !server:
		return l.Program() + "-agent"
	case l.Distribution == identity.RKE2:
		return "rke2-server"
	}
	return "k3s"
}

func (l Layout) etc(name string) string { return path.Join("/etc/rancher", l.Program(), name) }

// Server returns a path below the server directory.
func (l Layout) Server(name string) string { return path.Join(l.DataDir, "server", name) }

// Agent returns a path below the agent directory, which servers have too.
func (l Layout) Agent(name string) string { return path.Join(l.DataDir, "agent", name) }

// TLS returns a path below the server's tls directory.
func (l Layout) TLS(name string) string { return path.Join(l.DataDir, tlsDir, name) }

// CA returns the path of a CA's certificate file.
func (l Layout) CA(purpose identity.Purpose) string { return l.TLS(CAFiles[purpose].Certificate) }

// DropIn is the one configuration file that k3spki owns.
func (l Layout) DropIn() string { return l.ConfigFile + ".d/90-k3spki.yaml" }

// persistent returns the place for a file that must outlast a reboot, which on k3os
// nothing in /etc does. See "File System Structure" in rancher/k3os, README.md.
func (l Layout) persistent(name string) string {
	if l.Distribution == identity.K3os {
		return path.Join("/var/lib/k3spki", name)
	}
	return l.etc("k3spki/" + name)
}

// DropInCopy stands for the drop-in after a reboot of k3os. It is empty elsewhere.
func (l Layout) DropInCopy() string {
	if l.Distribution != identity.K3os {
		return ""
	}
	return l.persistent(path.Base(l.DropIn()))
}

// TokenFile holds the token that this node joins with. It is not the server
// directory's own token file, which k3s overwrites at each start. See printTokens in
// k3s-io/k3s, pkg/server/server.go.
func (l Layout) TokenFile() string { return l.persistent("token") }

// AgentTokenFile holds the password that a server accepts from agents.
func (l Layout) AgentTokenFile() string { return l.persistent("agent-token") }

// ServerHasRun reports whether a server has started here. From then on the
// datastore is the authority, and a newer file that differs from it stops k3s. See
// ReconcileBootstrapData in k3s-io/k3s, pkg/cluster/bootstrap.go.
func (l Layout) ServerHasRun(disk distro.Disk) bool {
	return slices.ContainsFunc([]string{"db", "token", "cred/passwd"}, func(name string) bool { return disk.Exists(l.Server(name)) })
}

// ResetFlag is the file that --cluster-reset leaves, and the next start removes. See
// ResetFile in k3s-io/k3s, pkg/etcd/etcd.go.
func (l Layout) ResetFlag() string { return l.Server("db/reset-flag") }

// AgentHasJoined reports whether this node's kubelet was ever given a certificate.
func (l Layout) AgentHasJoined(disk distro.Disk) bool {
	return disk.Exists(l.Agent("client-kubelet.crt"))
}
