package main

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// The bases of the three CAs under pki.
const (
	clusterCA    = "ca"
	frontProxyCA = "front-proxy-ca"
	etcdCA       = "etcd/ca"
)

var defaultNames = map[string]string{clusterCA: "kubernetes-ca", frontProxyCA: "kubernetes-front-proxy-ca", etcdCA: "etcd-ca"}

type leaf struct {
	base, ca, cn, o string
	names           []string
}

// serviceNames are the API's names inside the cluster. Until 1.34.9, 1.35.6 and
// 1.36.2 they lacked the usual full one. See k0sproject/k0s, cmd/controller/certificates.go.
func (n *node) serviceNames() []string {
	names := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc"}
	fixedIn34 := n.since(34, 9) && !n.since(35, 0)
	fixedIn35 := n.since(35, 6) && !n.since(36, 0)
	if fixedIn34 || fixedIn35 || n.since(36, 2) {
		return append(names, "kubernetes.default.svc.cluster.local", "kubernetes.default.svc.cluster.local.")
	}
	return append(names, "kubernetes.default.svc.cluster", "kubernetes.svc.cluster.local")
}

func (n *node) clusterLeaves() []leaf {
	api := n.Spec.API
	names := slices.Concat(n.serviceNames(), api.SANs, []string{"localhost", "127.0.0.1", "10.96.0.1", api.Address, cmp.Or(api.ExternalAddress, api.Address)})
	slices.Sort(names)
	names = slices.Compact(names)
	return []leaf{
		{"server", clusterCA, "kubernetes", "kubernetes", names},
		{"k0s-api", clusterCA, "k0s-api", "kubernetes", names},
		{"admin", clusterCA, "kubernetes-admin", "system:masters", nil},
		{"ccm", clusterCA, "system:kube-controller-manager", "system:kube-controller-manager", nil},
		{"scheduler", clusterCA, "system:kube-scheduler", "system:kube-scheduler", nil},
		{"konnectivity", clusterCA, "kubernetes-konnectivity", "system:masters", nil},
		{"apiserver-kubelet-client", clusterCA, "apiserver-kubelet-client", "system:masters", nil},
		{"front-proxy-client", frontProxyCA, "front-proxy-client", "front-proxy-client", nil},
	}
}

func (n *node) etcdLeaves() []leaf {
	local := []string{"127.0.0.1", "localhost"}
	peer := n.Spec.Storage.Etcd.PeerAddress
	return []leaf{
		{"apiserver-etcd-client", etcdCA, "apiserver-etcd-client", "apiserver-etcd-client", local},
		{"etcd/server", etcdCA, "etcd-server", "etcd-server", append([]string{n.Spec.API.Address}, local...)},
		{"etcd/peer", etcdCA, peer, "etcd-peer", []string{peer, "127.0.0.1"}},
	}
}

// ensureCluster prepares everything in pki but what etcd needs.
func (n *node) ensureCluster() error {
	if err := errors.Join(n.ensureCA(clusterCA), n.ensureCA(frontProxyCA), n.ensureKeyPair("sa")); err != nil {
		return err
	}
	if err := n.ensureLeaves(n.clusterLeaves()); err != nil {
		return err
	}
	roots, err := os.ReadFile(n.pki("ca.crt"))
	errs := []error{err, os.Chmod(n.pki(""), 0o751), os.Chmod(n.pki("sa.key"), 0o640)}
	for _, name := range []string{"admin", "ccm", "scheduler", "konnectivity"} {
		pair, err := kube.ReadPair(n.pki(name))
		client := kube.Client{URL: "https://" + n.address(apiPort), Roots: roots, Cert: pair}
		errs = append(errs, err, kube.WriteFile(n.pki(name+".conf"), client.Kubeconfig(), 0o600))
	}
	return errors.Join(errs...)
}

func (n *node) ensureEtcd() error {
	if err := errors.Join(n.ensureCA(etcdCA), n.ensureKeyPair("etcd/jwt")); err != nil {
		return err
	}
	return errors.Join(os.Chmod(n.pki("etcd"), 0o711), n.ensureLeaves(n.etcdLeaves()))
}

func (n *node) write(base, publicSuffix string, public, key []byte) error {
	return errors.Join(kube.WriteFile(n.pki(base+".key"), key, 0o640), kube.WriteFile(n.pki(base+publicSuffix), public, 0o644))
}

func (n *node) lifetimes(ca string) lifetimes {
	if ca == etcdCA {
		return n.Spec.Storage.Etcd.CA
	}
	return n.Spec.API.CA
}

// start is cfssl's start date for a certificate made now.
func start() time.Time { return time.Now().Round(time.Minute).Add(-5 * time.Minute) }

// ensureCA overwrites half a pair.
func (n *node) ensureCA(base string) error {
	if kube.Exists(n.pki(base+".crt"), n.pki(base+".key")) {
		return nil
	}
	key, keyPEM := kube.NewRSAKey()
	template := kube.Leaf{CN: defaultNames[base]}.Template(start(), start().Add(cmp.Or(n.lifetimes(base).CA, 10*kube.Year)))
	template.IsCA = true
	template.BasicConstraintsValid = true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	return n.write(base, ".crt", kube.EncodeCerts(&x509.Certificate{Raw: der}), keyPEM)
}

// ensureKeyPair overwrites half a pair, and never compares the halves.
func (n *node) ensureKeyPair(base string) error {
	if kube.Exists(n.pki(base+".pub"), n.pki(base+".key")) {
		return nil
	}
	key, keyPEM := kube.NewRSAKey()
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return err
	}
	return n.write(base, ".pub", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), keyPEM)
}

// readOne reads a certificate as cfssl does: nothing may follow it.
func (n *node) readOne(base string) (*x509.Certificate, error) {
	data, err := os.ReadFile(n.pki(base + ".crt"))
	if err != nil {
		return nil, err
	}
	block, rest := pem.Decode(data)
	if block == nil || len(bytes.TrimSpace(rest)) > 0 {
		return nil, fmt.Errorf("%s.crt: the PEM file should contain only one object", base)
	}
	return x509.ParseCertificate(block.Bytes)
}

// renewedIssuers returns the names of the issuers whose leaves this version
// replaces at every start. It keeps any other leaf, expired or not.
func (n *node) renewedIssuers() ([]string, error) {
	names := []string{defaultNames[clusterCA], defaultNames[frontProxyCA], defaultNames[etcdCA]}
	if !n.since(35, 1) {
		return names, nil
	}
	ca, err := n.readOne(clusterCA)
	if err != nil {
		return nil, err
	}
	names = append(names, ca.Subject.CommonName)
	if ca, err := n.readOne(etcdCA); err == nil && (n.since(36, 4) || n.since(35, 8) && !n.since(36, 0)) {
		names = append(names, ca.Subject.CommonName)
	}
	return names, nil
}

func (n *node) ensureLeaves(leaves []leaf) error {
	renewed, err := n.renewedIssuers()
	if err != nil {
		return err
	}
	for _, l := range leaves {
		if old, unreadable := n.readOne(l.base); unreadable != nil || slices.Contains(renewed, old.Issuer.CommonName) {
			err = n.issue(l)
		} else {
			_, err = os.Stat(n.pki(l.base + ".key"))
		}
		if err != nil {
			return fmt.Errorf("preparing %s.crt: %w", l.base, err)
		}
	}
	return nil
}

func (n *node) issue(l leaf) error {
	if _, err := n.readOne(l.ca); err != nil {
		return err
	}
	ca, err := kube.LoadCA(n.pki(l.ca))
	if err != nil {
		return err
	}
	from := start()
	until := from.Add(cmp.Or(n.lifetimes(l.ca).Leaf, kube.Year))
	if now := time.Now(); n.shortLifetime > 0 {
		from = now.Add(-n.shortLifetime / 24)
		until = now.Add(n.shortLifetime)
	}
	key, keyPEM := kube.NewRSAKey()
	template := kube.Leaf{CN: l.cn, O: []string{l.o}, Names: l.names, Usages: kube.ForBoth}.Template(from, until)
	template.BasicConstraintsValid = true
	template.SubjectKeyId = keyID(key)
	cert, err := ca.SignTemplate(template, key.Public())
	if err != nil {
		return err
	}
	return n.write(l.base, ".crt", kube.Pair{Cert: cert}.WithoutChain().Cert, keyPEM)
}

func keyID(key crypto.Signer) []byte {
	der, _ := x509.MarshalPKIXPublicKey(key.Public())
	sum := sha256.Sum256(der)
	return sum[:20]
}
