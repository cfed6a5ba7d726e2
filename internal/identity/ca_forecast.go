package identity

import (
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// A forecast bounds the size of a CA record before its keys are made. It needs
// only the stored certificates, so a plan, a plan without keys and an apply agree.
//
// It counts each certificate as the ca record holds it, which takes more than in
// roots. It leaves out what gives way when room is short (see shrinkHistory).
type forecast struct {
	q CARequest
	// old may be an outline. Before generation 1 it has no CAs.
	old *Roots
	now time.Time
}

const (
	// fieldsRoom is the names of one CA's fields.
	fieldsRoom = 64
	// fingerprintRoom is one certificate of an issuerID, with a share of the rest.
	fingerprintRoom = 128
)

// fits reports whether a record fits whose CAs have certificates of the given sizes.
func (f forecast) fits(certificates func(Purpose) int) bool { return f.free(certificates) >= 0 }

func (f forecast) free(certificates func(Purpose) int) int {
	free := MaxSize - roomFor(f.old.Header) - signersRoom
	if f.q.Issuer != nil {
		free -= len(f.q.Issuer.chain) * fingerprintRoom
	}
	for _, purpose := range f.q.Distribution.Purposes() {
		free -= fieldsRoom + f.keys() + certificates(purpose)
	}
	return free
}

// keys is one CA's signing key in the ca record, or both of its keys in roots if
// that is more. Only RSA keys are compact there.
func (f forecast) keys() int {
	if f.q.Algorithm == pki.ECDSAP256 || f.q.Algorithm == pki.ECDSAP384 {
		return 2 * f.q.Algorithm.KeySize()
	}
	return f.q.Algorithm.KeySize()
}

// plainRotationFits reports whether new signing CAs fit, and new roots after them.
// Nothing is retired without new roots, so a record with no room for them could
// never shrink again.
func (f forecast) plainRotationFits() bool {
	signer := func(purpose Purpose) int { return f.signer(purpose, f.old.authorities[purpose].highest()) }
	rotated := func(purpose Purpose) int { return f.kept(purpose, nil) + signer(purpose) }

	later := f.withNewRoots()
	later.q.Generation++
	later.q.RetireBefore = max(f.q.RetireBefore, f.old.RootGeneration)
	thenNewRoots := func(purpose Purpose) int { return signer(purpose) + later.afterNewRoots(purpose) }
	return f.fits(rotated) && later.fits(thenNewRoots)
}

// newRootsFit reports whether new roots fit beside what stays trusted.
func (f forecast) newRootsFit() bool {
	nothingLeftToRetire := f.q.RetireBefore == f.old.Generation
	return f.fits(func(purpose Purpose) int {
		size := f.afterNewRoots(purpose)
		oldSigner := f.old.authorities[purpose].entries[0]
		canGo := nothingLeftToRetire && !needsOldSigners(purpose) && oldSigner.role == certSigner
		if canGo && f.stays(oldSigner) {
			size -= pki.CertificateSize(len(oldSigner.cert.Raw)) // See dropUnneededSigners.
		}
		return size
	})
}

// canRepeat reports whether CAs with these settings, once all before them is
// retired, have room for new roots with the same settings.
func (f forecast) canRepeat() bool {
	return f.fits(func(purpose Purpose) int {
		if needsOldSigners(purpose) {
			return f.cycle(purpose)
		}
		return f.cycle(purpose) - f.signer(purpose, f.root(purpose))
	})
}

// plainRotations is how many fit between two sets of roots with these settings.
func (f forecast) plainRotations() int {
	each := 0
	for _, purpose := range f.q.Distribution.Purposes() {
		each += f.signer(purpose, f.root(purpose))
	}
	return max(0, f.free(f.cycle)/each)
}

// cycle is two generations with these settings, the second of them under new roots.
func (f forecast) cycle(purpose Purpose) int {
	root := f.root(purpose)
	signers := 2 * f.signer(purpose, root)
	if f.q.Issuer.signs(purpose) {
		return signers + f.top(purpose) // Both are under one chain, and need no link.
	}
	return signers + 2*f.top(purpose) + pki.CertificateSize(root.Under(root))
}

// withNewRoots settles the issuer's chain as rotateRoots would. If none can be
// used, that refusal comes first.
func (f forecast) withNewRoots() forecast {
	f.q.RootGeneration = f.q.Generation
	if issuer, err := f.q.Issuer.withUsableChain(f.q.Distribution, f.now); err == nil {
		f.q.Issuer = issuer
	}
	return f
}

// afterNewRoots follows linkToOldCA.
func (f forecast) afterNewRoots(purpose Purpose) int {
	old := f.old.authorities[purpose]
	root := f.root(purpose)
	var chain issuerChain
	if f.q.Issuer.signs(purpose) {
		chain = f.q.Issuer.chain
		root = pki.CASizeOf(chain.top())
	}
	size := f.kept(purpose, chain) + f.signer(purpose, root) + f.top(purpose)
	if !chain.linksTo(old.trusted(f.old.RetireBefore), f.now) {
		size += pki.CertificateSize(root.Under(old.highest()))
	}
	return size
}

// kept is the stored certificates that stay trusted, less those that chain supersedes.
func (f forecast) kept(purpose Purpose, chain issuerChain) int {
	size := 0
	for _, e := range f.old.authorities[purpose].entries {
		if f.stays(e) && !chain.supersedes(e) {
			size += pki.CertificateSize(len(e.cert.Raw))
		}
	}
	return size
}

func (f forecast) stays(e entry) bool {
	if e.current() {
		e.until = f.old.Generation
	}
	return f.now.Before(e.cert.NotAfter) && !e.retired(f.q.RetireBefore)
}

// signer is a new signing CA. root is its parent, unless the issuer signs it.
func (f forecast) signer(purpose Purpose, root pki.CASize) int {
	signer := f.newCA(purpose, "ca")
	if f.q.Issuer.signs(purpose) {
		return pki.CertificateSize(signer.AsDraft(f.q.Issuer.chain[0], f.q.Issuer.additions()))
	}
	return pki.CertificateSize(signer.Under(root))
}

// top is all that is above a signing CA under new roots.
func (f forecast) top(purpose Purpose) int {
	if !f.q.Issuer.signs(purpose) {
		return pki.CertificateSize(f.root(purpose).AsRoot())
	}
	size := 0
	for _, cert := range f.q.Issuer.chain {
		size += pki.CertificateSize(len(cert.Raw))
	}
	return size
}

func (f forecast) root(purpose Purpose) pki.CASize { return f.newCA(purpose, "root") }

// newCA allows for a number of three digits in the name, so that the room does
// not shrink as the years go by.
func (f forecast) newCA(purpose Purpose, tier string) pki.CASize {
	name := f.q.Distribution.caName(purpose, tier, max(f.q.Generation, 999))
	return pki.NewCASize(name, f.q.Algorithm)
}

// highest is highestCA for an authority that may lack its keys.
func (a authority) highest() pki.CASize {
	root := slices.IndexFunc(a.entries, func(e entry) bool { return e.role == certRoot && e.current() })
	if a.rootKey.IsZero() || root < 0 {
		return pki.CASizeOf(a.signerCert())
	}
	return pki.CASizeOf(a.entries[root].cert)
}
