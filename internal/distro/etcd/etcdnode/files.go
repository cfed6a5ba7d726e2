package etcdnode

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd/etcdnode/ostrust"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Leave is what a node may do beyond what is always safe. It needs none to add
// trust, to renew, or to move to a CA that its present root vouches for.
type Leave struct {
	// Accepted reports whether the cluster is known to take a chain. Nil means no.
	Accepted func(chain []*x509.Certificate) bool
	// DropTrust lets retired CAs out of the bundle.
	DropTrust bool
	// Reissue replaces an etcd host's leaves although they are not due.
	Reissue bool
}

// Plan is a node's files as they should be.
type Plan struct {
	Files []host.File
	// Bundle is the content of ca.pem.
	Bundle []*x509.Certificate
	// Withheld is set if a new leaf waits for the cluster to trust its CA.
	Withheld bool
	// Fault says why the store has no usable successor for a pair that still works.
	Fault error
}

// Plan returns the node's files. Without Stored, it only renews what is due.
func (n Node) Plan(leave Leave) (Plan, error) {
	if n.Stored.Trust == nil {
		return n.renewAlone()
	}
	if err := n.checkSameCluster(); err != nil {
		return Plan{}, err
	}
	access, err := n.access()
	if err != nil {
		return Plan{}, err
	}
	var plan Plan
	bundlePath, keyPath := n.Layout().CA()
	bundle := n.bundle(leave.DropTrust)
	plan.Bundle, _ = pki.ParseCertificates(bundle)
	plan.Files = []host.File{access.public(bundlePath, bundle)}
	if n.Profile.Role == identity.RoleEtcd {
		key := access.private(keyPath, n.Stored.CA.Keys[identity.PurposeEtcd])
		key.Mode = 0o600 // no service reads it
		plan.Files = append(plan.Files, key)
	}
	for _, name := range n.Pairs() {
		next, err := n.choose(name, leave, &plan)
		if err != nil {
			return Plan{}, err
		}
		plan.Files = append(plan.Files, access.pair(n.Layout().Paths(name), next)...)
		if name == etcd.Node {
			plan.Files = append(plan.Files, n.copies(n.pluginDirs(), bundle, next)...)
		}
	}
	return plan, nil
}

// bundle returns the store's bundle and, unless drop is set, whatever else the
// node trusts now and has not expired.
func (n Node) bundle(drop bool) string {
	text, extra := n.Stored.Trust.Bundle(), n.Retiring()
	if drop || len(extra) == 0 {
		return text
	}
	trusted, _ := n.stored()
	if held := n.diskBundle(); held[0].Equal(trusted[0]) && len(held) == len(trusted)+len(extra) {
		return pki.EncodeCertificates(held...)
	}
	return pki.EncodeCertificates(append(trusted, extra...)...)
}

// Retiring returns the unexpired CAs that the node trusts and the store does not.
func (n Node) Retiring() []*x509.Certificate {
	trusted, _ := n.stored()
	return slices.DeleteFunc(n.diskBundle(), func(cert *x509.Certificate) bool {
		return trusted == nil || pki.Contains(trusted, cert) || n.Now.After(cert.NotAfter)
	})
}

// choose returns a pair's successor if the cluster will take it, and otherwise
// the one that the node holds, saying why in plan.
func (n Node) choose(name etcd.Pair, leave Leave, plan *Plan) (pair, error) {
	held := n.load(n.Layout().Paths(name))
	var next pair
	var err error
	if n.Profile.Role == identity.RoleEtcd {
		next, err = n.issue(name, held, leave.Reissue)
	} else {
		next, err = n.published(name)
	}
	switch {
	case !held.validUnder(n.known(), n.Now):
		return next, err
	case err != nil:
		plan.Fault = err
		return held, nil
	case next.validUnder([]*x509.Certificate{n.rootOf(held.chain)}, n.Now), leave.Accepted != nil && leave.Accepted(next.chain):
		return next, nil
	}
	plan.Withheld = true
	return held, nil
}

// pluginDirs returns the directories that hold, or are to hold, a copy of the
// node pair. One that trusts another CA belongs to another etcd.
func (n Node) pluginDirs() []string {
	known := n.known()
	return slices.DeleteFunc([]string{etcd.CalicoDir, etcd.CiliumDir}, func(dir string) bool {
		ours := slices.ContainsFunc(n.certificates(etcd.PluginPaths(dir).CA), func(cert *x509.Certificate) bool { return pki.Contains(known, cert) })
		return !ours && (dir != etcd.CalicoDir || !n.Profile.Etcd.Calico)
	})
}

// copies returns network plug-ins' files. Kubespray makes them hard links,
// which would stay on the old content when the original is replaced.
func (n Node) copies(dirs []string, bundle string, node pair) []host.File {
	var files []host.File
	access := access{host: n.Host}
	for _, dir := range dirs {
		paths := etcd.PluginPaths(dir)
		files = append(append(files, access.public(paths.CA, bundle)), access.pair(paths, node)...)
	}
	return files
}

// DatastoreFiles returns the drop-in that points k3s or RKE2 at the cluster, if
// the node was told to.
func (n Node) DatastoreFiles() ([]host.File, error) {
	if len(n.Profile.Etcd.Datastore) == 0 {
		return nil, nil
	}
	paths := n.Layout().Paths(etcd.Node)
	name, text, err := k3s.DatastoreDropIn(n.Host.Disk, k3s.DropInSettings{
		"datastore-endpoint": strings.Join(n.Profile.Etcd.Datastore, ","),
		"datastore-cafile":   paths.CA,
		"datastore-certfile": paths.Certificate,
		"datastore-keyfile":  paths.Key,
	})
	return []host.File{{Path: name, Content: pki.NewSecret(text), Mode: 0o600, DirMode: 0o755}}, err
}

// access gives files their owner and mode. What was not asked for stays as it
// is, so that a service that could read a file still can.
type access struct {
	host     host.Host
	uid, gid *int
}

func (n Node) access() (access, error) {
	a := access{host: n.Host}
	if name := n.Profile.Etcd.Owner; name != "" {
		uid, err := n.Host.UserID(name)
		if err != nil {
			return a, fmt.Errorf("--owner: %w", err)
		}
		a.uid = &uid
	}
	if name := n.Profile.Etcd.Group; name != "" {
		gid, err := n.Host.GroupID(name)
		if err != nil {
			return a, fmt.Errorf("--group: %w", err)
		}
		a.gid = &gid
	}
	return a, nil
}

func (a access) public(name, text string) host.File {
	file := a.file(name, pki.NewSecret(text), 0o644)
	if info, err := a.host.Stat(name); err == nil && a.uid == nil && a.gid == nil {
		file.Mode = info.Mode().Perm()&0o644 | 0o600
	}
	return file
}

func (a access) private(name string, key pki.Secret) host.File {
	file := a.file(name, key, 0o600)
	if info, err := a.host.Stat(name); a.gid != nil || err == nil && info.Mode()&0o040 != 0 {
		file.Mode = 0o640
	}
	return file
}

func (a access) pair(paths etcd.Paths, p pair) []host.File {
	return []host.File{a.private(paths.Key, p.key), a.public(paths.Certificate, p.text)}
}

func (a access) file(name string, content pki.Secret, mode fs.FileMode) host.File {
	owner := a.host.OwnerOf(name)
	if a.uid != nil || a.gid != nil {
		was := cmp.Or(owner, &host.Owner{UID: os.Geteuid(), GID: os.Getegid()})
		owner = &host.Owner{UID: *cmp.Or(a.uid, &was.UID), GID: *cmp.Or(a.gid, &was.GID)}
	}
	return host.File{Path: name, Content: content, Mode: mode, DirMode: 0o755, Owner: owner}
}

// SystemTrust returns what plan means for the operating system's trust store.
func (n Node) SystemTrust(plan Plan) (ostrust.Change, error) {
	if !n.Profile.Etcd.TrustOS {
		return ostrust.Plan(n.Host, nil)
	}
	return ostrust.Plan(n.Host, plan.Bundle)
}
