package identity

import (
	"errors"
	"fmt"
	"slices"
)

// Role is what a node does in its cluster.
type Role string

// The roles. The last two belong to a standalone etcd cluster.
const (
	RoleServer     Role = "server"
	RoleAgent      Role = "agent"
	RoleEtcd       Role = "etcd"
	RoleEtcdClient Role = "etcd-client"
)

// roleReads lists the records that a node of each role reads, apart from named
// certificates.
//
//exhaustive:enforce
var roleReads = map[Role][]Kind{
	RoleServer:     {KindCA, KindServiceKeys, KindServerToken, KindAgentToken},
	RoleAgent:      {KindTrust, KindAgentToken},
	RoleEtcd:       {KindCA},
	RoleEtcdClient: {KindTrust},
}

// Roles lists every Role.
func Roles() []Role {
	return collectFromShapes(func(shape Shape) []Role { return shape.Roles })
}

// Roles lists the roles of d's nodes.
func (d Distribution) Roles() []Role { return d.Shape().Roles }

// DefaultDistribution returns the first distribution that has the role. It is
// empty for an unknown role.
func (r Role) DefaultDistribution() Distribution {
	for _, distribution := range Distributions() {
		if slices.Contains(distribution.Roles(), r) {
			return distribution
		}
	}
	return ""
}

// OfEtcd reports whether r is a role of a standalone etcd cluster.
func (r Role) OfEtcd() bool { return r == RoleEtcd || r == RoleEtcdClient }

// Reads lists all that a node of role r reads, given the names of the
// certificates that it installs. IAM policies grant exactly these.
func (r Role) Reads(certificates ...string) []Kind {
	kinds := slices.Clone(roleReads[r])
	for _, name := range certificates {
		kinds = append(kinds, CertificateKind(name))
	}
	return kinds
}

// CheckCertificates checks how many named certificates a node of role r installs.
// An etcd client has one or two, and every other role has none.
func (r Role) CheckCertificates(names []string) error {
	if r != RoleEtcdClient {
		if len(names) > 0 {
			return fmt.Errorf("only an etcd-client installs named certificates, and the role is %s", r)
		}
		return nil
	}
	if len(names) < 1 || len(names) > 2 {
		return errors.New("an etcd client needs the name of its k3spki_certificate (--certificate, or certificates on k3spki_node), " +
			"and takes a second one only for a member pair")
	}
	return nil
}

// Reports reports whether nodes in the role see enough of their cluster to write its report.
func (r Role) Reports() bool { return r == RoleServer || r == RoleEtcd }
