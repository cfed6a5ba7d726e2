package steps

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// pair is one CA's two files.
type pair struct {
	bundle string
	key    pki.Secret
}

type certs = []*x509.Certificate

// nextPair returns what one CA's files become next. retired holds the
// cross-certificates that can lead a cluster which is behind to want.
func nextPair(have, want pair, retired string, now time.Time) (pair, move, error) {
	if have.bundle == want.bundle {
		return have, stay, nil
	}
	held, err := pki.ParseCertificates(have.bundle)
	if err != nil {
		return pair{}, stay, fmt.Errorf("its file on this server: %w", err)
	}
	wanted, err := pki.ParseCertificates(want.bundle)
	if err != nil {
		return pair{}, stay, err
	}
	if held[0].Equal(wanted[0]) {
		return retire(have, held, wanted, now)
	}

	links, _ := pki.ParseCertificates(retired) // there are none before a retirement
	next := want
	if both := overlap(held, wanted, links, now); len(both) > len(wanted) {
		next.bundle = pki.EncodeCertificates(both...)
	}
	refusal := check(have, next, now)
	if refusal == nil {
		refusal = acceptsLeaves(held, next, now)
	}
	if refusal == nil {
		if acceptsLeaves(pki.Chain(held), next, now) != nil {
			// Only a root that was added later verifies it, and nodes may lack that.
			return next, switchToNewRoot, nil
		}
		return next, switchSigner, nil
	}

	// The switch cannot be made yet, but may once the new root is trusted.
	chain := pki.Chain(wanted)
	root := chain[len(chain)-1]
	if pki.Contains(held, root) {
		return pair{}, stay, refusal
	}
	next = pair{bundle: pki.EncodeCertificates(append(held, root)...), key: have.key}
	return next, addTrust, check(have, next, now)
}

// retire drops what held has beyond wanted. Within a generation a bundle only
// shrinks, so a stale read of the store cannot undo a retirement.
func retire(have pair, held, wanted certs, now time.Time) (pair, move, error) {
	kept := slices.DeleteFunc(wanted, func(c *x509.Certificate) bool { return !pki.Contains(held, c) })
	if len(without(held, kept)) == 0 {
		return have, stay, nil
	}
	next := pair{bundle: pki.EncodeCertificates(kept...), key: have.key}
	return next, dropTrust, check(have, next, now)
}

// overlap returns wanted together with what still trusts the certificates under
// held, and the links that let those who hold held trust wanted.
func overlap(held, wanted, links certs, now time.Time) certs {
	extra := slices.DeleteFunc(without(held, wanted), func(c *x509.Certificate) bool {
		covered := slices.ContainsFunc(wanted, func(parent *x509.Certificate) bool { return pki.Issued(parent, c) })
		return covered || now.After(c.NotAfter)
	})
	if len(extra) == 0 {
		return wanted
	}
	// A link is added only on a path from the old roots, as each is an anchor too.
	if path, err := pki.Verify(wanted[0], pki.Chain(held), slices.Concat(wanted[1:], links), now); err == nil {
		extra = append(extra, without(path, slices.Concat(wanted, held))...)
	}
	all := slices.Concat(wanted, extra)
	// Cross-certificates go before the roots, as in the bundles that package identity makes.
	isCross := func(c *x509.Certificate) bool {
		return !pki.SelfIssued(c) && slices.ContainsFunc(slices.Concat(all, links), func(root *x509.Certificate) bool {
			return pki.SelfIssued(root) && pki.SameKey(root.PublicKey, c.PublicKey)
		})
	}
	crosses := slices.DeleteFunc(slices.Clone(all[1:]), func(c *x509.Certificate) bool { return !isCross(c) })
	return slices.Concat(all[:1], crosses, without(all[1:], crosses))
}

func without(all, drop certs) certs {
	return slices.DeleteFunc(slices.Clone(all), func(c *x509.Certificate) bool { return pki.Contains(drop, c) })
}

func check(have, next pair, now time.Time) error {
	if err := identity.CheckCARotation(have.bundle, next.bundle, next.key, now); err != nil {
		return fmt.Errorf("rotate-ca would refuse it: %w", err)
	}
	return nil
}

// acceptsLeaves checks that a client which trusts held accepts what next signs.
// A limit on the path length can prevent that, and identity.CheckCARotation,
// which has the rules of rotate-ca, looks at the CA alone.
func acceptsLeaves(held certs, next pair, now time.Time) error {
	signer, err := pki.ParseCA(next.bundle, next.key)
	if err != nil {
		return err
	}
	sent, _ := pki.ParseCertificates(next.bundle) // ParseCA has read it
	return signer.CheckAcceptedBy(held, sent, now)
}
