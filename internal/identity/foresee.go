package identity

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Foresee is Next for a plan that may have only the outline of the stored record.
// It then gives the outline throwaway keys, lets Next make all of its decisions
// and refusals, and returns the outline of the result. An outline does not
// show how long a password is, so only the apply sees that long ones do not fit.
func Foresee(request Request, stored Primary, at Attempt) (Action, Primary, error) {
	if !IsOutline(stored) {
		return Next(request, stored, at)
	}
	double, err := newDouble(request, stored, at.Now)
	if err != nil {
		return "", nil, fmt.Errorf("rehearsing with throwaway keys: %w", err)
	}
	at.outline = stored
	action, next, err := Next(request, double.record, at)
	if err != nil {
		return "", nil, err
	}
	if next == double.record {
		return action, stored, nil
	}
	next, err = double.undo(next)
	return action, next, err
}

// A double is a whole record that differs from a real one only in its keys.
type double struct {
	record Primary
	// undo returns the outline of a record that was made from the double, with
	// the real public parts wherever that record kept the double's.
	undo func(next Primary) (Primary, error)
}

func newDouble(request Request, outline Primary, now time.Time) (double, error) {
	switch outline := outline.(type) {
	case *Roots:
		configured, _ := request.(CARequest)
		return outline.double(configured.Issuer, now)
	case *ServiceKeys:
		return outline.double()
	case *Token:
		return outline.double(), nil
	}
	return double{}, fmt.Errorf("internal error: a %T has no outline", outline)
}

func (t *Token) double() double {
	record := *t
	record.salt = randomText()
	record.Passwords = slices.Clone(t.Passwords)
	for i, password := range t.Passwords {
		if !password.Text.IsZero() {
			record.Passwords[i].Text = randomPassword()
		}
	}
	return double{record: &record, undo: Outline}
}

func (k *ServiceKeys) double() (double, error) {
	record := *k
	var signer pki.Secret
	var next pki.Secret
	record.ServingKubeletKey = pki.Secret{}
	record.ClientKubeletKey = pki.Secret{}
	if err := generateIfEmpty(Attempt{}, pki.ECDSAP256, &signer, &next, &record.ServingKubeletKey, &record.ClientKubeletKey); err != nil {
		return double{}, err
	}
	trusted, err := k.Trusted()
	if err != nil {
		return double{}, err
	}
	realSigner, err := k.SigningKey()
	if err != nil {
		return double{}, err
	}
	realNext, _ := firstPublicKey(k.NextKey.Reveal()) // An imported record has none.
	if realNext != nil {
		record.NextKey = next
	}

	// The file keeps its order, which is that of the keys' generations.
	var file strings.Builder
	for _, key := range trusted {
		var block string
		switch {
		case pki.SameKey(key, realSigner):
			block = signer.Reveal()
		case realNext != nil && pki.SameKey(key, realNext):
			block = next.Reveal()
		default:
			block, err = pki.EncodePublicKeys(key)
		}
		if err != nil {
			return double{}, err
		}
		file.WriteString(block)
	}
	record.ServiceKey = pki.NewSecret(file.String())
	doubled, err := record.Trusted()
	if err != nil {
		return double{}, err
	}

	toReal := func(key crypto.PublicKey) crypto.PublicKey {
		if i := indexOfKey(doubled, key); i >= 0 {
			return trusted[i]
		}
		return key
	}
	undo := func(made Primary) (Primary, error) {
		keys, err := As[*ServiceKeys](made)
		if err != nil {
			return nil, err
		}
		return keys.outline(toReal)
	}
	return double{record: &record, undo: undo}, nil
}

// double keeps the certificates of the configured issuer, which may be nil,
// because new CAs have to link to those.
func (r *Roots) double(issuer *Issuer, now time.Time) (double, error) {
	record := r.copyWith(r.Header)
	originals := map[string]*x509.Certificate{} // by the fingerprint of their doubles
	for purpose, a := range r.authorities {
		var kept []*x509.Certificate
		if issuer.signs(purpose) {
			kept = issuer.certs
		}
		doubled, err := a.double(kept)
		if err != nil {
			return double{}, fmt.Errorf("the %s CA: %w", purpose, err)
		}
		record.authorities[purpose] = doubled
		for i, e := range doubled.entries {
			originals[pki.Fingerprint(e.cert)] = a.entries[i].cert
		}
	}
	var err error
	record.CAHash, err = r.hashOfDouble(record, now)
	if err != nil {
		return double{}, err
	}

	undo := func(made Primary) (Primary, error) {
		roots, err := As[*Roots](made)
		if err != nil {
			return nil, err
		}
		outline := roots.outline()
		for purpose, a := range outline.authorities {
			outline.authorities[purpose] = a.withOriginals(originals, r.authorities[purpose].imported)
		}
		if roots.CAHash == record.CAHash {
			outline.CAHash = r.CAHash
		}
		return outline, nil
	}
	return double{record: record, undo: undo}, nil
}

// hashOfDouble returns what r.CAHash would be, had r the certificates of double.
func (r *Roots) hashOfDouble(double *Roots, now time.Time) (string, error) {
	first := r.Distribution.firstPurpose()
	doubled := double.authorities[first]
	for i, e := range r.authorities[first].entries {
		if pki.Fingerprint(e.cert) == r.CAHash {
			return pki.Fingerprint(doubled.entries[i].cert), nil
		}
	}
	return pki.CAHash(doubled.bundle(r.RetireBefore), now)
}

// double makes each certificate again with throwaway keys, except those that
// hold the key of one of kept.
func (a authority) double(kept []*x509.Certificate) (authority, error) {
	all := a.certs(func(entry) bool { return true })
	keys := throwawayKeys{}
	doubled := authority{entries: slices.Clone(a.entries)}
	for i, cert := range all {
		sameKey := func(other *x509.Certificate) bool { return pki.SameKey(other.PublicKey, cert.PublicKey) }
		if slices.ContainsFunc(kept, sameKey) {
			continue
		}
		lookalike, err := keys.reissue(cert, all)
		if err != nil {
			return authority{}, err
		}
		doubled.entries[i].cert = lookalike
	}
	if a.imported != "" {
		doubled.imported = pki.EncodeCertificates(doubled.trusted(0)...)
	}

	var err error
	doubled.key, err = keys.encoded(a.signerCert())
	if err != nil || a.rootKey.IsZero() {
		return doubled, err
	}
	root := slices.IndexFunc(a.entries, func(e entry) bool { return e.role == certRoot && e.current() })
	if root < 0 {
		return authority{}, damaged("it has a root key and no current root")
	}
	doubled.rootKey, err = keys.encoded(all[root])
	return doubled, err
}

// withOriginals undoes double. imported is the real file of an imported CA.
func (a authority) withOriginals(originals map[string]*x509.Certificate, imported string) authority {
	a.entries = slices.Clone(a.entries)
	for i, e := range a.entries {
		if original := originals[pki.Fingerprint(e.cert)]; original != nil {
			a.entries[i].cert = original
		}
	}
	if a.imported != "" {
		a.imported = imported
	}
	return a
}

// throwawayKeys has one key in place of each real public key, by its encoding.
type throwawayKeys map[string]crypto.Signer

func (keys throwawayKeys) of(cert *x509.Certificate) (crypto.Signer, error) {
	id := string(cert.RawSubjectPublicKeyInfo)
	if keys[id] == nil {
		key, err := pki.GenerateKey(pki.ECDSAP256)
		if err != nil {
			return nil, err
		}
		keys[id] = key
	}
	return keys[id], nil
}

func (keys throwawayKeys) encoded(cert *x509.Certificate) (pki.Secret, error) {
	key, err := keys.of(cert)
	if err != nil {
		return pki.Secret{}, err
	}
	return pki.EncodeKey(key)
}

// reissue signs a lookalike of cert with the throwaway key of its issuer among
// all. If there is none, the signature verifies under no other certificate.
func (keys throwawayKeys) reissue(cert *x509.Certificate, all []*x509.Certificate) (*x509.Certificate, error) {
	parent := cert
	if i := slices.IndexFunc(all, func(other *x509.Certificate) bool { return pki.Issued(other, cert) }); i >= 0 {
		parent = all[i]
	}
	key, err := keys.of(cert)
	if err != nil {
		return nil, err
	}
	signer, err := keys.of(parent)
	if err != nil {
		return nil, err
	}
	return pki.Lookalike(cert, key.Public(), signer)
}
