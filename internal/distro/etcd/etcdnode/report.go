package etcdnode

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

func (l look) report(d Decision) report.Node {
	n, v := l.node, l.view
	status := report.NewNode(n.Name, identity.Etcd, n.role())
	status.Cluster = n.Profile.Cluster
	status.State = d.Verdict.String()
	status.Next = d.Reason
	if d.Warning != "" {
		status.Warnings = append(status.Warnings, d.Warning)
	}
	if n.Stored.Trust != nil {
		status.Identity = append(status.Identity, l.generations())
	}
	if bundlePath, _ := n.Layout().CA(); len(v.Disk) > 0 {
		status.Authorities = append(status.Authorities, report.Describe(bundlePath, v.Disk[0], time.Time{}, n.Now))
	}
	for _, paths := range n.leafPaths() {
		chain := n.certificates(paths.Certificate)
		if chain == nil {
			continue
		}
		renewAt, stored := n.renewAt(chain[0]), n.storedAs(chain[0])
		if stored != nil {
			renewAt = stored.RenewAt()
		}
		entry := report.Describe(paths.Certificate, chain[0], renewAt, n.Now)
		entry.Served = v.Own != nil && v.Own.up() && v.Own.Chain[0].Equal(chain[0])
		status.Certificates = append(status.Certificates, entry)
		if len(v.Disk) > 0 && entry.State != "ok" && chain[0].NotAfter.Equal(v.Disk[0].NotAfter) {
			status.Warnings = append(status.Warnings, paths.Certificate+" ends with its CA, so it is not renewed; rotate the CA")
		}
		if stored != nil && stored.Due(n.Stored.Trust, n.Now) != identity.NotDue {
			status.Warnings = append(status.Warnings, fmt.Sprintf("certificate %q needs `terraform apply`: %s", stored.Kind.Name(), stored.Due(n.Stored.Trust, n.Now)))
		}
	}
	for _, m := range v.Others {
		server := report.Server{Name: m.Name, Healthy: m.Trouble == nil}
		if m.Trouble != nil {
			server.Note = m.Trouble.Error()
		} else if !m.runs(v.Disk) {
			server.Note = "trusts other CAs than this host's ca.pem"
		}
		status.Servers = append(status.Servers, server)
	}
	return status
}

// role goes by the CA's key on a host that was never installed.
func (n Node) role() identity.Role {
	if _, key := n.Layout().CA(); n.Profile.Role == "" && n.Host.Exists(key) {
		return identity.RoleEtcd
	}
	return cmp.Or(n.Profile.Role, identity.RoleEtcdClient)
}

// storedAs returns the stored certificate that leaf is, or nil.
func (n Node) storedAs(leaf *x509.Certificate) *identity.Certificate {
	for _, stored := range n.Stored.Certificates {
		if stored.Chain[0].Equal(leaf) {
			return stored
		}
	}
	return nil
}

// generations sets the CA in the store, on disk and in the running member side by side.
func (l look) generations() report.Item {
	trust, v := l.node.Stored.Trust, l.view
	newest := func(has func(*x509.Certificate) bool) int {
		generation := 0
		for _, cert := range l.node.known() {
			if has(cert) {
				generation = max(generation, trust.GenerationOf(cert))
			}
		}
		return generation
	}
	name := func(generation int) string {
		if generation == 0 {
			return "unknown"
		}
		return fmt.Sprintf("generation %d", generation)
	}
	lowest := newest(func(cert *x509.Certificate) bool { return pki.Contains(v.Disk, cert) })
	item := report.Item{Name: "ca", Stored: name(trust.Generation), Disk: name(lowest)}
	unloaded := false
	if v.Own != nil && len(v.Own.Trusts) > 0 {
		served := newest(func(cert *x509.Certificate) bool { return v.Own.loaded(cert.RawSubject) })
		item.Served, lowest, unloaded = name(served), min(lowest, served), !v.Own.runs(v.Store)
	}
	if item.Lag = trust.Generation - lowest; item.Lag == 0 && (v.Retiring || unloaded) {
		item.Lag = 1
	}
	return item
}
