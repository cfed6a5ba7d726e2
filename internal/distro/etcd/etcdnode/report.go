package etcdnode

import (
	"crypto/x509"
	"fmt"
	"math"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// status returns how the node stands. The end of its CA counts as well as the decision.
func (s *step) status(d Decision) (rollout.Verdict, report.Node) {
	n := s.node
	status := report.NewNode(n.Name, identity.Etcd, n.role())
	status.Cluster = n.Profile.Cluster
	status.Next = d.Reason
	if d.Warning != "" {
		status.Warnings = append(status.Warnings, d.Warning)
	}
	if n.Stored.Trust != nil {
		status.Identity = append(status.Identity, s.describeGenerations())
	}
	status.Warnings = append(status.Warnings, s.services.warnings...)
	problems := slices.Clone(s.services.problems)
	if len(s.view.Disk) > 0 {
		bundlePath, _ := n.Layout().CA()
		if problem := syncer.DescribeCA(&status, bundlePath, s.view.Disk, n.Now); problem != nil {
			problems = append(problems, problem)
		}
	}
	for _, paths := range n.leafPaths() {
		if chain := n.certificates(paths.Certificate); chain != nil {
			s.describeLeaf(&status, paths.Certificate, chain[0])
		}
	}
	for _, member := range s.view.allClusters().Others {
		status.Servers = append(status.Servers, describeMember(member, s.view.Disk))
	}
	verdict := syncer.Conclude(&status, d.Verdict, problems)
	return verdict, status
}

func (s *step) describeLeaf(status *report.Node, path string, leaf *x509.Certificate) {
	n := s.node
	renewAt := n.renewAt(leaf)
	stored := n.recordOf(leaf)
	if stored != nil {
		renewAt = stored.RenewAt()
	}
	entry := report.Describe(path, leaf, renewAt, n.Now)
	if own := s.view.Own; own != nil && own.up() {
		entry.Served = own.Chain[0].Equal(leaf)
	}
	status.Certificates = append(status.Certificates, entry)

	endsWithCA := len(s.view.Disk) > 0 && leaf.NotAfter.Equal(s.view.Disk[0].NotAfter)
	if endsWithCA && entry.State != "ok" {
		status.Warnings = append(status.Warnings, path+" ends with its CA, so it is not renewed; rotate the CA")
	}
	if stored == nil {
		return
	}
	if due := stored.Due(n.Stored.Trust, n.Now); due != identity.NotDue {
		status.Warnings = append(status.Warnings, fmt.Sprintf("certificate %q needs `terraform apply`: %s", stored.Kind.Name(), due))
	}
}

func describeMember(member Member, bundle []*x509.Certificate) report.Server {
	server := report.Server{Name: member.Name, Healthy: member.healthy()}
	switch {
	case !member.healthy():
		server.Note = member.UnhealthyReason.Error()
	case !member.runs(bundle):
		server.Note = "trusts other CAs than this host's ca.pem"
	}
	return server
}

// role goes by the CA's key on a host that was never installed.
func (n Node) role() identity.Role {
	if n.Profile.Role != "" {
		return n.Profile.Role
	}
	_, keyPath := n.Layout().CA()
	if n.Host.Exists(keyPath) {
		return identity.RoleEtcd
	}
	return identity.RoleEtcdClient
}

// recordOf returns the stored certificate that leaf is, or nil.
func (n Node) recordOf(leaf *x509.Certificate) *identity.Certificate {
	for _, stored := range n.Stored.Certificates {
		if stored.Chain[0].Equal(leaf) {
			return stored
		}
	}
	return nil
}

// describeGenerations sets the CA in the store, on disk and in the running members side by side.
func (s *step) describeGenerations() report.Item {
	view := s.view
	inStore := s.node.Stored.Trust.Generation
	onDisk := s.node.newestGeneration(func(cert *x509.Certificate) bool { return pki.Contains(view.Disk, cert) })
	item := report.Item{Name: "ca", Stored: generationName(inStore), Disk: generationName(onDisk)}
	trustsOtherCAs := view.Retiring
	oldestServed := math.MaxInt
	for _, own := range view.localMembers() {
		if !own.checksClients() {
			continue
		}
		served := s.node.newestGeneration(func(cert *x509.Certificate) bool { return own.hasLoaded(cert.RawSubject) })
		oldestServed = min(oldestServed, served)
		item.Served = generationName(oldestServed)
		if !own.runs(view.Store) {
			trustsOtherCAs = true
		}
	}
	item.Lag = inStore - min(onDisk, oldestServed)
	if item.Lag == 0 && trustsOtherCAs {
		item.Lag = 1
	}
	return item
}

// newestGeneration returns that of the newest known CA which matches, or 0.
func (n Node) newestGeneration(matches func(*x509.Certificate) bool) int {
	generation := 0
	for _, cert := range n.knownCAs() {
		if matches(cert) {
			generation = max(generation, n.Stored.Trust.GenerationOf(cert))
		}
	}
	return generation
}

func generationName(generation int) string {
	if generation == 0 {
		return "unknown"
	}
	return fmt.Sprintf("generation %d", generation)
}
