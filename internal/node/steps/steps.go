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

// ErrOtherCluster marks CAs or keys that the store has no history of.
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

// move is what one file needs next.
type move int

const (
	stay move = iota
	addTrust
	switchSigner
	// switchToNewRoot is a switch to a root that the old one has not cross-signed.
	switchToNewRoot
	dropTrust
)

func (m move) waitsForAllNodes() bool { return m == switchToNewRoot || m == dropTrust }

func (m move) describe(what string) string {
	switch m {
	case addTrust:
		return "trust the new " + what
	case switchSigner, switchToNewRoot:
		return "switch to the new " + what
	case dropTrust:
		return "retire the old " + what
	case stay:
	}
	return ""
}

// change is the next move of one CA, or of the service keys.
type change struct {
	move  move
	what  string
	apply func(*Set)
}

// Next returns the next step from have towards the store, or nil if there is
// none. Whatever cuts nobody off goes first.
func Next(have Set, ca *identity.CA, keys *identity.ServiceKeys, now time.Time) (*Step, error) {
	changes, err := nextChanges(have, ca, keys, now)
	if err != nil {
		return nil, err
	}
	if step := combine(have, changes, false); step != nil {
		return step, nil
	}
	return combine(have, changes, true), nil
}

func nextChanges(have Set, ca *identity.CA, keys *identity.ServiceKeys, now time.Time) ([]change, error) {
	purposes := ca.Distribution.Purposes()
	held, err := pki.ParseCertificates(have.Bundles[purposes[0]])
	if err == nil && ca.GenerationOf(held[0]) == 0 {
		return nil, fmt.Errorf("%w: cluster %q never had the CA %q", ErrOtherCluster, ca.Cluster, held[0].Subject)
	}
	spec := specs.Of(ca.Distribution)
	var changes []change
	for _, purpose := range purposes {
		from := pair{bundle: have.Bundles[purpose], key: have.Keys[purpose]}
		to := pair{bundle: ca.Bundles[purpose], key: ca.Keys[purpose]}
		next, move, err := nextPair(from, to, ca.Retired[purpose], now)
		if err != nil {
			return nil, fmt.Errorf("the %s CA, tls/%s: %w", purpose, spec.CAFiles[purpose].Certificate, err)
		}
		changes = append(changes, change{move: move, what: "CAs", apply: func(set *Set) {
			set.Bundles[purpose] = next.bundle
			set.Keys[purpose] = next.key
		}})
	}
	file, move, err := nextServiceKey(have.ServiceKey, keys)
	if err != nil {
		return nil, fmt.Errorf("tls/%s: %w", spec.SigningKeyFile, err)
	}
	return append(changes, change{move: move, what: "service keys", apply: func(set *Set) { set.ServiceKey = file }}), nil
}

// combine makes one step of the changes that wait for all nodes, or of those
// that do not. It returns nil if there are none.
func combine(have Set, changes []change, waitsForAllNodes bool) *Step {
	next := Set{Bundles: maps.Clone(have.Bundles), Keys: maps.Clone(have.Keys), ServiceKey: have.ServiceKey}
	var summaries []string
	for _, change := range changes {
		if change.move == stay || change.move.waitsForAllNodes() != waitsForAllNodes {
			continue
		}
		change.apply(&next)
		summary := change.move.describe(change.what)
		if !slices.Contains(summaries, summary) {
			summaries = append(summaries, summary)
		}
	}
	if len(summaries) == 0 {
		return nil
	}
	return &Step{Set: next, WaitsForAllNodes: waitsForAllNodes, Summary: strings.Join(summaries, " and ")}
}
