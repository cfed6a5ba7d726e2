package etcdnode

import (
	"crypto"
	"crypto/x509"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// pair is the content of a certificate file and its key file. The zero pair
// stands for one that is missing, unreadable or mismatched.
type pair struct {
	text   string
	key    pki.Secret
	chain  []*x509.Certificate
	signer crypto.Signer
}

func newPair(text string, key pki.Secret) pair {
	chain, err := pki.ParseCertificates(text)
	if err != nil {
		return pair{}
	}
	signer, err := pki.ParseKey(key)
	if err != nil || !pki.SameKey(signer.Public(), chain[0].PublicKey) {
		return pair{}
	}
	return pair{text: text, key: key, chain: chain, signer: signer}
}

func (n Node) load(paths etcd.Paths) pair {
	text, _ := n.Host.Read(paths.Certificate)
	key, _ := n.Host.Read(paths.Key)
	return newPair(text, pki.NewSecret(key))
}

func (p pair) exists() bool { return p.chain != nil }

func (p pair) leaf() *x509.Certificate { return p.chain[0] }

func (p pair) validUnder(bundle []*x509.Certificate, now time.Time) bool {
	return verifies(p.chain, bundle, now)
}

// reissue signs leaf for p's key.
func (p pair) reissue(ca *identity.CA, leaf identity.Leaf, now time.Time) (pair, error) {
	chain, err := ca.Issue(identity.PurposeEtcd, leaf, p.signer.Public(), now)
	if err != nil {
		return pair{}, err
	}
	p.chain = chain
	p.text = pki.EncodeCertificates(chain...)
	return p, nil
}

// verifies decides as etcd does, for which every certificate of a bundle is an anchor.
// See ServerConfig in etcd-io/etcd, client/pkg/transport/listener.go.
func verifies(chain, bundle []*x509.Certificate, now time.Time) bool {
	if len(chain) == 0 {
		return false
	}
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots:         pki.Pool(bundle...),
		Intermediates: pki.Pool(chain[1:]...),
		CurrentTime:   now,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return err == nil
}

// rootOf returns the highest certificate above a chain's leaf, without going
// through a cross-certificate where its root is known.
func (n Node) rootOf(chain []*x509.Certificate) *x509.Certificate {
	path := pki.Chain(slices.Concat(chain, n.knownCAs()))
	return path[len(path)-1]
}

func (n Node) renewAt(leaf *x509.Certificate) time.Time {
	return n.Window.RenewAt(leaf, leaf.NotBefore)
}

// due is false for a leaf that ends with its CA, as its successor would too.
func (n Node) due(leaf *x509.Certificate, trust *identity.Trust) bool {
	if trust.Caps(identity.PurposeEtcd, leaf) {
		return false
	}
	return !n.Now.Before(n.renewAt(leaf))
}
