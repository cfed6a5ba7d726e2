package identity

import (
	"cmp"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// role is what a certificate does in a bundle.
type role string

const (
	roleSigner role = "signer"
	roleCross  role = "cross"
	// roleRoot is a root, or an intermediate that stands and falls with one.
	roleRoot role = "root"
	// roleIssuer is a certificate of a company's chain.
	roleIssuer role = "issuer"
)

// entry is one certificate of an authority.
type entry struct {
	role role
	// until is the last generation that needs the certificate, or 0 if the
	// current one does. It leaves the bundle once retire_before passes that.
	until int
	cert  *x509.Certificate
}

// rank orders a bundle. Cross-certificates go before all roots: OpenSSL takes
// the first match, and a client with an old bundle cannot use the new root.
func (e entry) rank() int {
	current := e.until == 0
	switch {
	case e.role == roleSigner && current:
		return 0
	case e.role == roleCross:
		return 1
	case e.role == roleSigner:
		return 4
	case !current:
		return 3
	case e.role == roleIssuer:
		return 5
	}
	return 2
}

func (e entry) retired(retireBefore int) bool { return e.until != 0 && e.until < retireBefore }

// authority is one CA and everything that it still trusts.
type authority struct {
	// entries is in bundle order, retired ones included.
	entries []entry
	// imported is the certificate file of an imported CA, byte for byte: the
	// K10 hash can depend on every byte.
	imported string
	key      pki.Secret
	// rootKey is empty for an imported CA, one under a company's issuer, and one
	// that is its own root.
	rootKey pki.Secret
}

func importAuthority(bundle string, key pki.Secret) (authority, error) {
	certs, err := pki.ParseCertificates(bundle)
	if err != nil {
		return authority{}, err
	}
	imported := authority{imported: bundle, key: key}
	for _, cert := range certs {
		imported.entries = append(imported.entries, entry{role: roleRoot, cert: cert})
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

func (a authority) trusted(retireBefore int) []*x509.Certificate {
	return a.certs(func(e entry) bool { return !e.retired(retireBefore) })
}

func (a authority) bundle(retireBefore int) string {
	return cmp.Or(a.imported, pki.EncodeCertificates(a.trusted(retireBefore)...))
}

func (a authority) retiredBundle(retireBefore int) string {
	return pki.EncodeCertificates(a.certs(func(e entry) bool { return e.retired(retireBefore) })...)
}

func (a authority) signer() (pki.CA, error) {
	key, err := pki.ParseKey(a.key)
	return pki.CA{Cert: a.entries[0].cert, Key: key}, err
}

// top returns the highest CA whose key is held: the root, or else the signer.
func (a authority) top() (pki.CA, error) {
	if a.rootKey.IsZero() {
		return a.signer()
	}
	key, err := pki.ParseKey(a.rootKey)
	if err != nil {
		return pki.CA{}, err
	}
	for _, e := range a.entries {
		if e.role == roleRoot && e.until == 0 && pki.SameKey(key.Public(), e.cert.PublicKey) {
			return pki.CA{Cert: e.cert, Key: key}, nil
		}
	}
	return pki.CA{}, errors.New("the root key matches no current root")
}

// keeping returns a with the certificates of old behind its own. Those of old
// that were current, and that a does not list again, end with generation last.
// Expired ones are left out.
func (a authority) keeping(old authority, last int, now time.Time) authority {
	a.entries = slices.Clone(a.entries)
	for _, e := range old.entries {
		listed := slices.ContainsFunc(a.entries, func(other entry) bool { return other.cert.Equal(e.cert) })
		if !listed && now.Before(e.cert.NotAfter) {
			e.until = cmp.Or(e.until, last)
			a.entries = append(a.entries, e)
		}
	}
	slices.SortStableFunc(a.entries, func(x, y entry) int { return x.rank() - y.rank() })
	return a
}

// without returns a less the entries that drop picks.
func (a authority) without(drop func(entry) bool) authority {
	a.entries = slices.DeleteFunc(slices.Clone(a.entries), drop)
	return a
}
