package rollout_test

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// The simulation runs on real certificates and the real planner. There are few
// distinct sets of them, so everything costly is worked out once.

// files is one set of CAs and service keys.
type files struct {
	steps.Set

	digest, trust, hash string
	certs               []*x509.Certificate // of the server CA, which stands for all five
	leaf                *x509.Certificate
	signer              crypto.PublicKey
	verifiers           []crypto.PublicKey
}

var interned = map[string]*files{}

func intern(set steps.Set) *files {
	digest := set.Digest()
	if interned[digest] == nil {
		bundle := set.Bundles[identity.PurposeServer]
		ca := pkitest.Must(pki.ParseCA(bundle, set.Keys[identity.PurposeServer]))
		interned[digest] = &files{
			Set: set, digest: digest, trust: set.Trust(), hash: pkitest.Must(pki.CAHash(bundle, time.Now())),
			certs:  pkitest.Must(pki.ParseCertificates(bundle)),
			leaf:   pkitest.Must(ca.Issue(pki.Leaf{CommonName: "leaf", Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Validity: pki.Day}, ca.Key.Public(), time.Now())),
			signer: pkitest.Must(pki.ParseKey(set.ServiceKey)).Public(), verifiers: pkitest.Must(pki.ParsePublicKeys(set.ServiceKey.Reveal())),
		}
	}
	return interned[digest]
}

func memo[A, B comparable, V any](compute func(A, B) V) func(A, B) V {
	type key struct {
		a A
		b B
	}
	known := map[key]V{}
	return func(a A, b B) V {
		value, found := known[key{a, b}]
		if !found {
			value = compute(a, b)
			known[key{a, b}] = value
		}
		return value
	}
}

func (f *files) verifies(key crypto.PublicKey) bool {
	return slices.ContainsFunc(f.verifiers, func(other crypto.PublicKey) bool { return pki.SameKey(key, other) })
}

// trustsLeaves is TLS: every certificate of the file is an anchor, and a leaf comes with its whole file.
var trustsLeaves = memo(func(verifier, issuer *files) bool {
	_, err := issuer.leaf.Verify(x509.VerifyOptions{Roots: pki.Pool(verifier.certs...), Intermediates: pki.Pool(issuer.certs...)})
	return err == nil
})

var trustsAll = memo(func(verifier, issuer *files) bool {
	return trustsLeaves(verifier, issuer) && verifier.verifies(issuer.signer)
})

// passesRotateCA is k3s's validation.
var passesRotateCA = memo(func(old, next *files) bool {
	if !next.verifies(old.verifiers[0]) {
		return false
	}
	if old.trust == next.trust {
		return true
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, cert := range old.certs {
		if len(cert.AuthorityKeyId) == 0 || bytes.Equal(cert.AuthorityKeyId, cert.SubjectKeyId) {
			options.Roots.AddCert(cert)
		} else {
			options.Intermediates.AddCert(cert)
		}
	}
	for _, cert := range next.certs[1:] {
		if len(cert.AuthorityKeyId) > 0 {
			options.Intermediates.AddCert(cert)
		}
	}
	_, err := next.certs[0].Verify(options)
	return err == nil && len(next.certs) > 1
})

// stored is the CAs and service keys in the store at one time.
type stored struct {
	ca   *identity.CA
	keys *identity.ServiceKeys
	set  *files
}

type planned struct {
	step *steps.Step
	set  *files
	err  error
}

var plan = memo(func(have *files, want *stored) (p planned) {
	p.step, p.err = steps.Next(have.Set, want.ca, want.keys, time.Now())
	if p.step != nil {
		p.set = intern(p.step.Set)
	}
	return p
})

// histories has the applies that a store can go through: those of a new cluster,
// the same with its retired certificates lost, an imported one, and an imported
// one whose roots can vouch for nothing.
var histories = sync.OnceValue(func() [][]*stored {
	fresh := history(nil, [5]int{1, 1, 1, 1, 1}, [5]int{2, 1, 1, 1, 1}, [5]int{2, 1, 1, 2, 1}, [5]int{3, 3, 1, 3, 1}, [5]int{3, 3, 3, 3, 3}, [5]int{4, 4, 3, 4, 3}, [5]int{4, 4, 4, 4, 4})
	var forgetful []*stored
	for _, s := range fresh {
		ca := *s.ca
		ca.Retired = nil
		forgetful = append(forgetful, &stored{&ca, s.keys, s.set})
	}
	afterImport := [][5]int{{1, 1, 1, 1, 1}, {1, 1, 1, 2, 1}, {2, 2, 1, 2, 1}, {3, 2, 1, 3, 2}, {3, 2, 2, 3, 3}}
	limited := pkitest.K3sTree(pkitest.Default)
	for _, purpose := range identity.K3s.Purposes() {
		certificate := specs.Of(identity.K3s).CAFiles[purpose].Certificate
		key := specs.Of(identity.K3s).CAFiles[purpose].Key
		root := pkitest.Root("limited "+certificate, pkitest.PathLength(0))
		limited[certificate] = pkitest.Bundle(root)
		limited[key] = pkitest.SEC1(root.Key)
	}
	return [][]*stored{fresh, forgetful, history(pkitest.K3sTree(pkitest.Default), afterImport...), history(limited, afterImport...)}
})

// history takes, for each apply, the CAs' generation, root_generation and
// retire_before, and the keys' generation and retire_before.
func history(imported map[string]string, applies ...[5]int) (all []*stored) {
	var roots, keys identity.Primary
	if imported != nil {
		bundles := map[identity.Purpose]string{}
		private := map[identity.Purpose]pki.Secret{}
		for _, purpose := range identity.K3s.Purposes() {
			certificate := specs.Of(identity.K3s).CAFiles[purpose].Certificate
			key := specs.Of(identity.K3s).CAFiles[purpose].Key
			bundles[purpose] = imported[certificate]
			private[purpose] = pki.NewSecret(imported[key])
		}
		roots = pkitest.Must(identity.ImportCAs("prod", identity.K3s, bundles, private, time.Now()))
		keys = pkitest.Must(identity.ImportServiceKeys("prod", pki.NewSecret(imported["service.key"]), pki.Secret{}, pki.Secret{}, time.Now()))
	}
	next := func(request identity.Request, from identity.Primary) identity.Primary {
		_, record, err := identity.Next(request, from, identity.Attempt{Now: time.Now()})
		return pkitest.Must(record, err)
	}
	for _, g := range applies {
		request := identity.NewCARequest("prod", identity.K3s)
		request.Generation = g[0]
		request.RootGeneration = g[1]
		request.RetireBefore = g[2]
		request.AllowOutage = true
		roots = next(request, roots)
		keys = next(identity.ServiceKeysRequest{Cluster: "prod", Generation: g[3], RetireBefore: g[4], Algorithm: pki.ECDSAP256}, keys)
		s := &stored{ca: roots.(*identity.Roots).CA(), keys: keys.(*identity.ServiceKeys)}
		s.set = intern(steps.Set{Bundles: maps.Clone(s.ca.Bundles), Keys: s.ca.Keys, ServiceKey: s.keys.ServiceKey})
		all = append(all, s)
	}
	return all
}
