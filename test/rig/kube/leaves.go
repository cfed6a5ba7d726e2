package kube

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The bases of k3s's five CAs, under a tls directory.
const (
	ServerCA        = "server-ca"
	ClientCA        = "client-ca"
	RequestHeaderCA = "request-header-ca"
	EtcdServerCA    = "etcd/server-ca"
	EtcdPeerCA      = "etcd/peer-ca"
)

// APINames are the in-cluster names of the Kubernetes API.
var APINames = []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}

// A Tree is a server's tls directory and the settings with which k3s fills it.
type Tree struct {
	Dir      string
	Program  string   // "k3s" if empty
	Names    []string // the node's names and addresses, besides loopback
	Validity Validity
	Window   time.Duration // a leaf that ends within this time is issued again
	// Chainless is set for a release that knows no CA chains, and so writes no nochain files.
	Chainless bool
}

// NodeNames returns every name by which the node is reached.
func (tr Tree) NodeNames() []string {
	names := append([]string{"127.0.0.1", "::1", "localhost", "10.43.0.1"}, tr.Names...)
	slices.Sort(names)
	return slices.Compact(names)
}

type slot struct {
	base, ca string
	leaf     Leaf
}

func (tr Tree) slots() []slot {
	client := func(base, cn string, o ...string) slot {
		return slot{base, ClientCA, Leaf{CN: cn, O: o, Usages: ForClient}}
	}
	etcdNames := append(tr.NodeNames(), "kine.sock")
	local := []string{"localhost", "127.0.0.1", "::1"}
	return []slot{
		client("client-admin", "system:admin", "system:masters"),
		client("client-supervisor", "system:"+tr.Program+"-supervisor", "system:masters"),
		client("client-controller", "system:kube-controller-manager"),
		client("client-scheduler", "system:kube-scheduler"),
		client("client-kube-apiserver", "system:apiserver", "system:masters"),
		client("client-"+tr.Program+"-cloud-controller", tr.Program+"-cloud-controller-manager"),
		{"serving-kube-apiserver", ServerCA, Leaf{CN: "kube-apiserver", Names: append(tr.NodeNames(), APINames...), Usages: ForServer}},
		{"kube-scheduler/kube-scheduler", ServerCA, Leaf{CN: "kube-scheduler", Names: local, Usages: ForServer}},
		{"kube-controller-manager/kube-controller-manager", ServerCA, Leaf{CN: "kube-controller-manager", Names: local, Usages: ForServer}},
		{"client-auth-proxy", RequestHeaderCA, Leaf{CN: "system:auth-proxy", Usages: ForClient}},
		{"etcd/client", EtcdServerCA, Leaf{CN: "etcd-client", Usages: ForClient}},
		{"etcd/server-client", EtcdServerCA, Leaf{CN: "etcd-server", Names: etcdNames, Usages: ForBoth}},
		{"etcd/peer-server-client", EtcdPeerCA, Leaf{CN: "etcd-peer", Names: etcdNames, Usages: ForBoth}},
	}
}

// Ensure does what k3s does to the directory at each start: it generates the
// CAs and the service key if they are missing, issues the leaves that k3s's
// rules call for, and rewrites the derived files.
func (tr Tree) Ensure() error {
	tr.Program = cmp.Or(tr.Program, "k3s")
	cas, generated := map[string]CA{}, map[string]bool{}
	for base, name := range map[string]string{
		ServerCA:        tr.Program + "-server",
		ClientCA:        tr.Program + "-client",
		RequestHeaderCA: tr.Program + "-request-header",
		EtcdServerCA:    "etcd-server",
		EtcdPeerCA:      "etcd-peer",
	} {
		var err error
		if generated[base], err = tr.ensureCA(tr.path(base), name); err != nil {
			return err
		}
		if cas[base], err = LoadCA(tr.path(base)); err != nil {
			return err
		}
	}
	for _, s := range tr.slots() {
		if !generated[s.ca] && tr.current(s, cas[s.ca]) {
			continue
		}
		pair, err := cas[s.ca].Issue(s.leaf, tr.Validity)
		if err != nil {
			return err
		}
		if err := pair.Write(tr.path(s.base)); err != nil {
			return err
		}
	}
	for base, kubeletKey := range map[string]string{ServerCA: "serving-kubelet.key", ClientCA: "client-kubelet.key"} {
		if !tr.Chainless {
			if err := WriteFile(tr.path(base+".nochain.crt"), EncodeCerts(cas[base].Certs[0]), 0o644); err != nil {
				return err
			}
		}
		if generated[base] || !Exists(tr.path(kubeletKey)) {
			_, key := NewKey()
			if err := WriteFile(tr.path(kubeletKey), key, 0o600); err != nil {
				return err
			}
		}
	}
	return tr.ensureServiceKey()
}

func (tr Tree) path(name string) string { return filepath.Join(tr.Dir, name) }

// ensureCA keeps a key that is alone, and replaces a certificate that is.
func (tr Tree) ensureCA(base, name string) (generated bool, err error) {
	if Exists(base+".crt", base+".key") {
		return false, nil
	}
	key, _, err := LoadOrNewKey(base + ".key")
	if err != nil {
		return false, err
	}
	now := time.Now()
	cert, err := SelfSign(fmt.Sprintf("%s-ca@%d", name, now.Unix()), key, now.Add(-tr.Validity.Backdate))
	if err != nil {
		return false, err
	}
	return true, WriteFile(base+".crt", cert, 0o644)
}

// current reports whether k3s would keep a leaf. It compares key identifiers
// and never checks the signature.
func (tr Tree) current(s slot, ca CA) bool {
	pair, err := ReadPair(tr.path(s.base))
	if err != nil {
		return false
	}
	certs, err := ParseCerts(pair.Cert)
	if err != nil {
		return true // k3s takes a file that it cannot parse for unchanged
	}
	cert := certs[0]
	return time.Until(cert.NotAfter) > tr.Window &&
		cert.Subject.CommonName == s.leaf.CN &&
		slices.Equal(cert.Subject.Organization, s.leaf.O) &&
		!slices.ContainsFunc(s.leaf.Names, func(name string) bool { return cert.VerifyHostname(name) != nil }) &&
		bytes.Equal(cert.AuthorityKeyId, ca.Certs[0].SubjectKeyId)
}

func (tr Tree) ensureServiceKey() error {
	path := tr.path("service.key")
	if !Exists(path) {
		_, key := NewRSAKey()
		if err := WriteFile(path, key, 0o600); err != nil {
			return err
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	key, err := ParseKey(data)
	if err == nil {
		data, err = EncodeKey(key)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return WriteFile(tr.path("service.current.key"), data, 0o600)
}
