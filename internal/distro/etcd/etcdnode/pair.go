package etcdnode

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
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
	signer, keyErr := pki.ParseKey(key)
	if err != nil || keyErr != nil || !pki.SameKey(signer.Public(), chain[0].PublicKey) {
		return pair{}
	}
	return pair{text, key, chain, signer}
}

func (n Node) load(paths etcd.Paths) pair {
	text, _ := n.Host.Read(paths.Certificate)
	key, _ := n.Host.Read(paths.Key)
	return newPair(text, pki.NewSecret(key))
}

func (p pair) validUnder(bundle []*x509.Certificate, now time.Time) bool {
	return verifies(p.chain, bundle, now)
}

// verifies decides as etcd does, for which every certificate of a bundle is an anchor.
func verifies(chain, bundle []*x509.Certificate, now time.Time) bool {
	if len(chain) == 0 {
		return false
	}
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots: pki.Pool(bundle...), Intermediates: pki.Pool(chain[1:]...), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return err == nil
}

// rootOf returns the highest certificate above a chain's leaf, without going
// through a cross-certificate where its root is known.
func (n Node) rootOf(chain []*x509.Certificate) *x509.Certificate {
	path := pki.Chain(slices.Concat(chain, n.known()))
	return path[len(path)-1]
}

func (n Node) renewAt(leaf *x509.Certificate) time.Time {
	return n.Window.RenewAt(leaf, leaf.NotBefore)
}

// due is false for a leaf that ends with its CA, as its successor would too.
func (n Node) due(leaf *x509.Certificate, trust *identity.Trust) bool {
	return !n.Now.Before(n.renewAt(leaf)) && !trust.Caps(identity.PurposeEtcd, leaf)
}

// reissue signs leaf for p's key.
func (p pair) reissue(ca *identity.CA, leaf identity.Leaf, now time.Time) (pair, error) {
	var err error
	p.chain, err = ca.Issue(identity.PurposeEtcd, leaf, p.signer.Public(), now)
	p.text = pki.EncodeCertificates(p.chain...)
	return p, err
}

// wanted is what one of an etcd host's own certificates should say.
func (n Node) wanted(name etcd.Pair) (identity.Leaf, error) {
	settings := n.Profile.Etcd
	short, _, _ := strings.Cut(n.Name, ".")
	inherited := settings.Inherited[string(name)]
	names := slices.Concat([]string{n.Name, "localhost", "127.0.0.1", "::1"}, settings.SANs, inherited.SANs)
	if identity.ValidateDNSName(short) == nil {
		names = append(names, short)
	}
	// A host that runs containers can have more addresses than a certificate takes.
	names = append(names, n.Addresses[:max(0, min(len(n.Addresses), identity.MaxAltNames-len(names)))]...)
	return identity.Leaf{
		CommonName: cmp.Or(inherited.CommonName, fmt.Sprintf("etcd-%s-%s", name, short)),
		Usages:     identity.Usages(),
		Validity:   cmp.Or(settings.Validity, identity.DefaultLeafValidity),
	}.WithAltNames(names...)
}

// Inherit returns the names in the pairs that an etcd host holds before its
// first install. Clients may reach it by them, and etcd may know it by them.
func (n Node) Inherit() map[string]state.Names {
	inherited := map[string]state.Names{}
	for _, name := range n.Pairs() {
		if held := n.load(n.Layout().Paths(name)); held.chain != nil && n.rootOf(held.chain) != held.chain[0] {
			leaf := identity.LeafOf(held.chain[0])
			usable := slices.DeleteFunc(leaf.AltNames(), func(san string) bool {
				_, err := identity.Leaf{}.WithAltNames(san)
				return err != nil
			})
			inherited[string(name)] = state.Names{CommonName: leaf.CommonName, SANs: usable}
		}
	}
	return inherited
}

// issue returns the pair that an etcd host should move to, which is held itself
// while that is current.
//
// etcd reads both files at every handshake, and fails one that comes between two
// renames. So the key stays, unless the roots are new or the host is another.
func (n Node) issue(name etcd.Pair, held pair, force bool) (pair, error) {
	leaf, err := n.wanted(name)
	if err != nil {
		return pair{}, err
	}
	trusted, _ := n.stored()
	if held.chain != nil {
		has := identity.LeafOf(held.chain[0])
		if !force && has.Covers(leaf) && pki.Issued(trusted[0], held.chain[0]) && held.validUnder(trusted, n.Now) && !n.due(held.chain[0], n.Stored.Trust) {
			return held, nil
		}
		if has.CommonName == leaf.CommonName && n.rootOf(held.chain).Equal(n.rootOf(trusted[:1])) {
			return held.reissue(n.Stored.CA, leaf, n.Now)
		}
	}
	var fresh pair
	if fresh.signer, fresh.key, err = pki.NewKey(pki.ECDSAP256); err != nil {
		return pair{}, err
	}
	return fresh.reissue(n.Stored.CA, leaf, n.Now)
}

// published returns the stored certificate that a client holds as a pair.
func (n Node) published(name etcd.Pair) (pair, error) {
	wanted := n.Profile.Etcd.Certificates[slices.Index(n.Pairs(), name)]
	stored := n.Stored.Certificates[wanted]
	if stored == nil {
		return pair{}, fmt.Errorf("certificate %q has yet to be read from the store", wanted)
	}
	found := newPair(stored.PEM(), stored.Key)
	usages := identity.LeafOf(stored.Chain[0]).Usages
	trusted, _ := n.stored()
	var fault string
	switch {
	case !slices.Contains(usages, identity.UsageClient), name == etcd.Member && !slices.Contains(usages, identity.UsageServer):
		fault = fmt.Sprintf("has the usages %v, too few for a %s pair; add to its usages", usages, name)
	case n.Now.Before(stored.Chain[0].NotBefore):
		fault = fmt.Sprintf("is valid only from %s; set this machine's clock", stored.Chain[0].NotBefore.Format(time.RFC3339))
	case n.Now.After(stored.ExpiresAt()):
		fault = fmt.Sprintf("expired at %s; `terraform apply` renews it", stored.ExpiresAt().Format(time.RFC3339))
	case !found.validUnder(trusted, n.Now):
		fault = "is from a CA that the cluster no longer trusts; `terraform apply` issues it again"
	default:
		return found, nil
	}
	return pair{}, fmt.Errorf("certificate %q of cluster %q %s", wanted, stored.Cluster, fault)
}
