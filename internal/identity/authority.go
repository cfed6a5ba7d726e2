package identity

import (
	"cmp"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// certRole is what a certificate does in a bundle. The values are stored.
type certRole string

const (
	// certSigner is a CA that signs leaves, or did in an earlier generation.
	certSigner certRole = "signer"
	// certCross is a new root, cross-signed by an old CA.
	certCross certRole = "cross"
	// certRoot is a root, or an intermediate that is retired together with its root.
	certRoot certRole = "root"
	// certIssuer is a certificate of a company's chain.
	certIssuer certRole = "issuer"
)

// entry is one certificate of an authority.
type entry struct {
	role certRole
	// until is the last generation that needs the certificate, or 0 if the
	// current one does. It leaves the bundle once retire_before passes that.
	until int
	cert  *x509.Certificate
}

func (e entry) current() bool { return e.until == 0 }

func (e entry) retired(retireBefore int) bool { return !e.current() && e.until < retireBefore }

// The order of a bundle. Cross-certificates come before all roots, because
// OpenSSL takes the first valid issuer that it finds, and a client with an old
// bundle does not trust the new root.
// See get0_best_issuer_sk in openssl/openssl, crypto/x509/x509_vfy.c.
const (
	rankCurrentSigner = iota
	rankCross
	rankCurrentRoot
	rankOldRootOrIssuer
	rankOldSigner
	rankCurrentIssuer
)

func (e entry) rank() int {
	switch {
	case e.role == certSigner && e.current():
		return rankCurrentSigner
	case e.role == certSigner:
		return rankOldSigner
	case e.role == certCross:
		return rankCross
	case !e.current():
		return rankOldRootOrIssuer
	case e.role == certIssuer:
		return rankCurrentIssuer
	}
	return rankCurrentRoot
}

// authority is one CA and everything that it still trusts.
type authority struct {
	// entries is in bundle order, and includes the retired ones.
	entries []entry
	// imported is the certificate file of an imported CA. It is kept byte for
	// byte, because the K10 hash can depend on every byte (see pki.CAHash).
	imported string
	// key belongs to the first entry.
	key pki.Secret
	// rootKey is empty for an imported CA, one under a company's issuer, and one
	// that is its own root.
	rootKey pki.Secret
	// standIn is set while the first entry is a draft that the issuer has yet to sign.
	standIn *pki.StandIn
}

// selfSignedAuthority is a CA that is its own root.
func selfSignedAuthority(cert *x509.Certificate, key pki.Secret) authority {
	return authority{entries: []entry{{role: certRoot, cert: cert}}, key: key}
}

func importAuthority(bundle string, key pki.Secret) (authority, error) {
	certs, err := pki.ParseCertificates(bundle)
	if err != nil {
		return authority{}, err
	}
	imported := authority{imported: bundle, key: key}
	for _, cert := range certs {
		imported.entries = append(imported.entries, entry{role: certRoot, cert: cert})
	}
	return imported, nil
}

func (a authority) certs(keep func(entry) bool) []*x509.Certificate {
	var certs []*x509.Certificate
	for _, e := range a.entries {
		if keep(e) {
			certs = append(certs, e.cert)
		}
	}
	return certs
}

func (a authority) has(cert *x509.Certificate) bool {
	return slices.ContainsFunc(a.entries, func(e entry) bool { return e.cert.Equal(cert) })
}

func (a authority) trusted(retireBefore int) []*x509.Certificate {
	return a.certs(func(e entry) bool { return !e.retired(retireBefore) })
}

// bundle returns the CA's certificate file.
func (a authority) bundle(retireBefore int) string {
	if a.imported != "" {
		return a.imported
	}
	return pki.EncodeCertificates(a.trusted(retireBefore)...)
}

// hash returns the K10 hash of the CA's certificate file, or the one that a
// draft will have once it is signed.
func (a authority) hash(retireBefore int, now time.Time) (string, error) {
	if a.standIn == nil {
		return pki.CAHash(a.bundle(retireBefore), now)
	}
	certs := a.standIn.In(a.trusted(retireBefore))
	chain, err := pki.Verify(certs[0], certs[1:], nil, now)
	if err != nil {
		return "", err
	}
	return pki.Fingerprint(chain[len(chain)-1]), nil
}

func (a authority) retiredBundle(retireBefore int) string {
	retired := a.certs(func(e entry) bool { return e.retired(retireBefore) })
	return pki.EncodeCertificates(retired...)
}

func (a authority) signerCert() *x509.Certificate { return a.entries[0].cert }

func (a authority) signer() (pki.CA, error) {
	key, err := pki.ParseKey(a.key)
	return pki.CA{Cert: a.signerCert(), Key: key}, err
}

// highestCA returns the root if its key is stored, and otherwise the signer.
func (a authority) highestCA() (pki.CA, error) {
	if a.rootKey.IsZero() {
		return a.signer()
	}
	key, err := pki.ParseKey(a.rootKey)
	if err != nil {
		return pki.CA{}, err
	}
	for _, e := range a.entries {
		currentRoot := e.role == certRoot && e.current()
		if currentRoot && pki.SameKey(key.Public(), e.cert.PublicKey) {
			return pki.CA{Cert: e.cert, Key: key}, nil
		}
	}
	return pki.CA{}, errors.New("the root key matches no current root")
}

// alsoTrusting returns a with the unexpired certificates of old added. Those
// that were current in old are marked as needed until oldGeneration.
func (a authority) alsoTrusting(old authority, oldGeneration int, now time.Time) authority {
	a.entries = slices.Clone(a.entries)
	for _, e := range old.entries {
		if a.has(e.cert) || !now.Before(e.cert.NotAfter) {
			continue
		}
		if e.current() {
			e.until = oldGeneration
		}
		a.entries = append(a.entries, e)
	}
	slices.SortStableFunc(a.entries, func(x, y entry) int { return cmp.Compare(x.rank(), y.rank()) })
	return a
}

// succeeding is alsoTrusting for an authority with new roots. It leaves out old
// certificates of the CAs in a's company chain, since the new ones verify the
// same leaves. Were both in the bundle, k3s could follow the old one to its root,
// and the K10 hash would change once that expired or was retired (see pki.CAHash).
func (a authority) succeeding(old authority, oldGeneration int, now time.Time) authority {
	return a.alsoTrusting(old.without(a.companyChain().supersedes), oldGeneration, now)
}

// supersedes reports whether e is a certificate of one of the chain's CAs, and no link.
func (c issuerChain) supersedes(e entry) bool { return e.role != certCross && c.hasCA(e.cert) }

// companyChain returns the company's certificates above the current signer, if any.
func (a authority) companyChain() issuerChain {
	return a.certs(func(e entry) bool { return e.role == certIssuer && e.current() })
}

// with returns a with one more entry at the end.
func (a authority) with(e entry) authority {
	a.entries = append(slices.Clone(a.entries), e)
	return a
}

// without returns a with the entries that drop picks left out.
func (a authority) without(drop func(entry) bool) authority {
	a.entries = slices.DeleteFunc(slices.Clone(a.entries), drop)
	return a
}
