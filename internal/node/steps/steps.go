// Package steps finds the way from the CAs and service keys that a cluster
// runs to those in the store, in steps that each pass rotate-ca's rules without
// force and that servers on either side of the step can live with.
package steps

import (
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ErrOtherCluster marks material that the store has no history of.
var ErrOtherCluster = errors.New("the store does not know what this cluster runs")

// Set is the shared files that rotate-ca can replace.
type Set struct {
	Bundles    map[identity.Purpose]string
	Keys       map[identity.Purpose]pki.Secret
	ServiceKey pki.Secret
}

// Digest names a set by its certificates and public keys, so it may be published.
func (s Set) Digest() string {
	var parts []string
	for _, purpose := range slices.Sorted(maps.Keys(s.Bundles)) {
		parts = append(parts, s.Bundles[purpose])
	}
	keys, _ := pki.ParsePublicKeys(s.ServiceKey.Reveal()) // Next reports a damaged file
	if signer, err := pki.ParseKey(s.ServiceKey); err == nil {
		keys = append([]crypto.PublicKey{signer.Public()}, keys...)
	}
	public, _ := pki.EncodePublicKeys(keys...)
	return Digest(append(parts, public)...)
}

// Trust names the two bundles that agents hold too.
func (s Set) Trust() string {
	return Digest(s.Bundles[identity.PurposeServer], s.Bundles[identity.PurposeClient])
}

// Digest is a short name for public texts.
func Digest(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// Step is one round of restarts.
type Step struct {
	// Set is all of the files after the step, changed or not.
	Set

	// WaitsForAllNodes is set if the step cuts off a node or pod that has not caught up
	// with the step before it.
	WaitsForAllNodes bool
	Summary          string
}

// move is what one file needs next. The values are in the order of their summaries.
type move int

const (
	stay move = iota
	addTrust
	switchSigner
	switchUnvouched
	dropTrust
)

func (m move) gated() bool { return m >= switchUnvouched }

func (m move) describe(what string) string {
	return [...]string{"", "trust the new ", "switch to the new ", "switch to the new ", "retire the old "}[m] + what
}

// Next returns the next step from have towards the store, or nil if there is
// none. Whatever cuts nobody off goes first.
func Next(have Set, ca *identity.CA, keys *identity.ServiceKeys, now time.Time) (*Step, error) {
	purposes := ca.Distribution.Purposes()
	if certs, err := pki.ParseCertificates(have.Bundles[purposes[0]]); err == nil && ca.GenerationOf(certs[0]) == 0 {
		return nil, fmt.Errorf("%w: cluster %q never had the CA %q", ErrOtherCluster, ca.Cluster, certs[0].Subject)
	}
	type change struct {
		move  move
		what  string
		apply func(*Set)
	}
	spec := specs.Of(ca.Distribution)
	var changes []change
	for _, purpose := range purposes {
		next, m, err := nextPair(pair{have.Bundles[purpose], have.Keys[purpose]}, pair{ca.Bundles[purpose], ca.Keys[purpose]}, ca.Retired[purpose], now)
		if err != nil {
			return nil, fmt.Errorf("the %s CA, tls/%s: %w", purpose, spec.CAFiles[purpose].Certificate, err)
		}
		changes = append(changes, change{m, "CAs", func(s *Set) { s.Bundles[purpose], s.Keys[purpose] = next.bundle, next.key }})
	}
	file, m, err := nextServiceKey(have.ServiceKey, keys)
	if err != nil {
		return nil, fmt.Errorf("tls/%s: %w", spec.SigningKeyFile, err)
	}
	changes = append(changes, change{m, "service keys", func(s *Set) { s.ServiceKey = file }})

	for _, gated := range []bool{false, true} {
		step := Step{Set: Set{maps.Clone(have.Bundles), maps.Clone(have.Keys), have.ServiceKey}, WaitsForAllNodes: gated}
		var summary []string
		for _, c := range changes {
			if c.move == stay || c.move.gated() != gated {
				continue
			}
			c.apply(&step.Set)
			if text := c.move.describe(c.what); !slices.Contains(summary, text) {
				summary = append(summary, text)
			}
		}
		if step.Summary = strings.Join(summary, " and "); step.Summary != "" {
			return &step, nil
		}
	}
	return nil, nil
}
