package steps_test

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// store is the CAs and the service keys after an apply.
type store struct {
	roots *identity.Roots
	keys  *identity.ServiceKeys
}

// generations is a configuration. The CAs' root_generation is roots.
type generations struct{ ca, roots, retireCA, keys, retireKeys int }

func (s store) apply(g generations) store {
	next := func(request identity.Request, from identity.Primary, exists bool) identity.Primary {
		if !exists {
			from = nil
		}
		_, record, err := identity.Next(request, from, identity.Attempt{Now: time.Now()})
		return pkitest.Must(record, err)
	}
	ca := identity.NewCARequest("prod", identity.K3s)
	ca.Generation, ca.RootGeneration, ca.RetireBefore = g.ca, g.roots, g.retireCA
	keys := identity.ServiceKeysRequest{Cluster: "prod", Generation: g.keys, RetireBefore: g.retireKeys, Algorithm: pki.ECDSAP256}
	return store{next(ca, s.roots, s.roots != nil).(*identity.Roots), next(keys, s.keys, s.keys != nil).(*identity.ServiceKeys)}
}

func (s store) set() steps.Set {
	return steps.Set{Bundles: s.roots.CA().Bundles, Keys: s.roots.CA().Keys, ServiceKey: s.keys.ServiceKey}
}

// follow takes up to limit steps towards the store.
func (s store) follow(have steps.Set, limit int) steps.Set {
	for range limit {
		if step := pkitest.Must(steps.Next(have, s.roots.CA(), s.keys, time.Now())); step != nil {
			have = step.Set
		}
	}
	return have
}

const allSteps = 6

func certificates(bundle string) []*x509.Certificate {
	return pkitest.Must(pki.ParseCertificates(bundle))
}

// exposed names what the holder of the first generation's keys can use against a cluster that runs set.
func exposed(first store, since []store, set steps.Set) (found []string) {
	for _, purpose := range identity.K3s.Purposes() {
		// Every certificate is public, so any may serve as a link.
		var links []*x509.Certificate
		for _, s := range append(since, first) {
			links = append(links, certificates(s.roots.CA().Bundles[purpose])...)
		}
		anchors := certificates(set.Bundles[purpose])
		for _, leaked := range certificates(first.roots.CA().Bundles[purpose]) {
			for _, cert := range links {
				_, err := cert.Verify(x509.VerifyOptions{Roots: pki.Pool(anchors...), Intermediates: pki.Pool(links...)})
				if name := fmt.Sprint(purpose, " CA"); err == nil && pki.SameKey(cert.PublicKey, leaked.PublicKey) && !slices.Contains(found, name) {
					found = append(found, name)
				}
			}
		}
	}
	trusted := pkitest.Must(pki.ParsePublicKeys(set.ServiceKey.Reveal()))
	for i, leaked := range pkitest.Must(first.keys.Trusted()) {
		if slices.ContainsFunc(trusted, func(key crypto.PublicKey) bool { return pki.SameKey(key, leaked) }) {
			found = append(found, []string{"signing key", "next key"}[i])
		}
	}
	return found
}

// The applies are those of the runbook, which need not wait for the cluster.
func TestTheRunbookForALeakEndsEveryLeakedKey(t *testing.T) {
	first := store{}.apply(generations{1, 1, 1, 1, 1})
	second := first.apply(generations{2, 2, 1, 2, 1})
	third := second.apply(generations{2, 2, 1, 3, 1})
	last := third.apply(generations{2, 2, 2, 3, 3})
	since := []store{second, third, last}
	for before := range 3 {
		for between := range 3 {
			have := third.follow(second.follow(first.set(), before), between)
			if got := exposed(first, since, have); len(got) != 7 {
				t.Errorf("after %d and %d rounds, and before the retirement, only %q work", before, between, got)
			}
			if got := exposed(first, since, last.follow(have, allSteps)); got != nil {
				t.Errorf("after %d and %d rounds, and the retirement, %q still work", before, between, got)
			}
		}
	}
}

func TestLessThanTheRunbookLeavesALeakedKeyAtWork(t *testing.T) {
	first := store{}.apply(generations{1, 1, 1, 1, 1})
	for name, c := range map[string]struct {
		applies []generations
		want    int
	}{
		"the service keys only once": {[]generations{{2, 2, 1, 2, 1}, {2, 2, 2, 2, 2}}, 1},
		"the same roots":             {[]generations{{2, 1, 1, 2, 1}, {2, 1, 1, 3, 1}, {2, 1, 1, 3, 3}}, 5},
	} {
		since := []store{first}
		for _, g := range c.applies {
			since = append(since, since[len(since)-1].apply(g))
		}
		if got := exposed(first, since, since[len(since)-1].follow(first.set(), allSteps)); len(got) != c.want {
			t.Errorf("%s: %q still work", name, got)
		}
	}
}

func TestWhatAgentsAndTokensSeeOfARotation(t *testing.T) {
	first := store{}.apply(generations{1, 1, 1, 1, 1})
	hash := func(set steps.Set) string {
		return pkitest.Must(pki.CAHash(set.Bundles[identity.PurposeServer], time.Now()))
	}
	for name, c := range map[string]struct {
		generations

		agentsRestart, hashChanges bool
	}{
		"service keys": {generations{1, 1, 1, 2, 1}, false, false},
		"signing CAs":  {generations{2, 1, 1, 1, 1}, true, false},
		"roots":        {generations{2, 2, 1, 1, 1}, true, true},
	} {
		from := first.set()
		to := first.apply(c.generations).follow(from, allSteps)
		if to.Digest() == from.Digest() || (to.Trust() != from.Trust()) != c.agentsRestart || (hash(to) != hash(from)) != c.hashChanges {
			t.Errorf("%s: digests %s and %s, for agents %s and %s, hashes %s and %s", name, from.Digest(), to.Digest(), from.Trust(), to.Trust(), hash(from), hash(to))
		}
	}
}

// rotate-ca checks neither, and k3s would store a CA that cannot sign or a service key that cannot.
func TestEveryStepCanSign(t *testing.T) {
	first := store{}.apply(generations{1, 1, 1, 1, 1})
	last := first.apply(generations{2, 2, 1, 2, 1}).apply(generations{3, 3, 1, 3, 1}).apply(generations{3, 3, 3, 3, 3})
	for steps := 1; steps <= allSteps; steps++ {
		set := last.follow(first.set(), steps)
		if _, err := pki.ParseKey(set.ServiceKey); err != nil {
			t.Errorf("step %d: %v", steps, err)
		}
		for purpose, bundle := range set.Bundles {
			signer, key := certificates(bundle)[0], pkitest.Must(pki.ParseKey(set.Keys[purpose]))
			// k3s reissues its leaves only if the key identifier differs.
			old := certificates(first.set().Bundles[purpose])[0]
			if !signer.IsCA || !pki.SameKey(signer.PublicKey, key.Public()) || len(signer.SubjectKeyId) == 0 || slices.Equal(signer.SubjectKeyId, old.SubjectKeyId) {
				t.Errorf("step %d: the %s CA is %s, with identifier %x", steps, purpose, signer.Subject, signer.SubjectKeyId)
			}
		}
	}
}

// rotate-ca verifies only the new CA, whose path is one shorter than its leaves'.
func TestALimitOnThePathLengthCostsARoundOfTrust(t *testing.T) {
	for limit, want := range map[int]string{1: "trust the new CAs", 2: "switch to the new CAs"} {
		s, old, root := store{}.apply(generations{1, 1, 1, 1, 1}), pkitest.Root("old", pkitest.PathLength(limit)), pkitest.Root("new")
		signer, have, ca := root.Sub("signer"), s.set(), s.roots.CA()
		have.Bundles, have.Keys = maps.Clone(have.Bundles), maps.Clone(have.Keys)
		have.Bundles[identity.PurposeClient], have.Keys[identity.PurposeClient] = pkitest.Bundle(old), pki.NewSecret(pkitest.SEC1(old.Key))
		ca.Bundles[identity.PurposeClient], ca.Keys[identity.PurposeClient] = pkitest.Bundle(signer, old.Cross(root), root, old), pki.NewSecret(pkitest.SEC1(signer.Key))
		if got := pkitest.Must(steps.Next(have, ca, s.keys, time.Now())).Summary; got != want {
			t.Errorf("with a limit of %d: %s", limit, got)
		}
	}
}
