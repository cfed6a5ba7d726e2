// Package workloads judges which pods and which tokens in Secrets a retirement
// would break. It is pure: package kube reads the objects, and package rollout
// decides when to look and what to wait for.
package workloads

import (
	"crypto"
	"crypto/x509"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

type bundle = []*x509.Certificate

// Loss is the trust that one step takes away from workloads. The zero Loss takes none.
type Loss struct {
	// before and after are the server CA's bundle on either side of the step. They
	// are nil unless some earlier ca.crt verifies the servers only before it.
	before, after bundle
	// keys has the service keys that the step drops.
	keys []crypto.PublicKey
	now  time.Time
}

// LossOf returns what the step from have to next takes away. The sets may lack their CAs.
// Besides a retirement, a switch to a root that the old one has not cross-signed breaks pods.
func LossOf(have, next steps.Set, now time.Time) Loss {
	loss := Loss{now: now}

	// Whoever worked the step out has reported a file that does not parse.
	heldKeys, _ := pki.ParsePublicKeys(have.ServiceKey.Reveal())
	keptKeys, _ := pki.ParsePublicKeys(next.ServiceKey.Reveal())
	for _, key := range heldKeys {
		isKey := func(kept crypto.PublicKey) bool { return pki.SameKey(key, kept) }
		if !slices.ContainsFunc(keptKeys, isKey) {
			loss.keys = append(loss.keys, key)
		}
	}

	before, _ := pki.ParseCertificates(have.Bundles[identity.PurposeServer])
	after, _ := pki.ParseCertificates(next.Bundles[identity.PurposeServer])
	if len(after) == 0 || slices.EqualFunc(before, after, (*x509.Certificate).Equal) {
		return loss
	}
	for _, cert := range before {
		// In its day, ca.crt held this certificate and its issuers.
		earlier := pki.Chain(slices.Concat(bundle{cert}, before))
		if accepts(earlier, before, now) && !accepts(earlier, after, now) {
			loss.before = before
			loss.after = after
		}
	}
	return loss
}

// accepts reports whether a client that trusts held accepts a server that sends
// sent after its leaf. Like client-go, it takes every certificate for an anchor.
func accepts(held, sent bundle, now time.Time) bool {
	_, err := sent[0].Verify(x509.VerifyOptions{
		Roots:         pki.Pool(held...),
		Intermediates: pki.Pool(sent[1:]...),
		CurrentTime:   now,
	})
	return err == nil
}

// BreaksPods reports whether a process with an earlier ca.crt would lose the API.
func (l Loss) BreaksPods() bool { return l.after != nil }

// BreaksTokens reports whether the step drops a service key.
func (l Loss) BreaksTokens() bool { return len(l.keys) > 0 }

// IsZero reports whether the step can break no workload.
func (l Loss) IsZero() bool { return !l.BreaksPods() && !l.BreaksTokens() }

// Digest is the same on all servers that are to take the same step.
func (l Loss) Digest() string {
	var ids []string
	for _, key := range l.keys {
		id, _ := pki.KeyID(key) // a key that was parsed can be encoded
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return steps.Digest(append(ids, pki.EncodeCertificates(l.after...))...)
}
