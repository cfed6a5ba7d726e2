package identity_test

import (
	"crypto/x509"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func leafRequest() identity.CertificateRequest {
	return identity.CertificateRequest{
		Cluster: "prod", Name: "web", Generation: 1, CA: identity.PurposeClient, Algorithm: pki.ECDSAP256, Window: pki.DefaultRenewalWindow(),
		Leaf: identity.Leaf{CommonName: "web", Organizations: []string{"b", "a"}, DNSNames: []string{"Web.example.com"}, Usages: identity.Usages(), Validity: 90 * pki.Day},
	}
}

func TestWhatIssuesACertificateAgainAndWhatKeepsItsKey(t *testing.T) {
	roots := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	type change struct {
		identity.CertificateRequest

		ca  *identity.Roots
		now time.Time
	}
	first := reread[*identity.Certificate](t, pkitest.Must(leafRequest().Next(nil, 0, roots.CA(), time.Now())))
	const kept, sameKey, newKey = "kept", "same key", "new key"
	for name, test := range map[string]struct {
		edit func(*change)
		want string
	}{
		"nothing":         {func(*change) {}, kept},
		"order":           {func(c *change) { c.Organizations = []string{"a", "b", "a"} }, kept},
		"window":          {func(c *change) { c.Window.To = 60 }, kept},
		"before renew_at": {func(c *change) { c.now = first.RenewAt().Add(-time.Second) }, kept},
		"renew_at":        {func(c *change) { c.now = first.RenewAt() }, sameKey},
		"names":           {func(c *change) { c.DNSNames = nil }, sameKey},
		"validity":        {func(c *change) { c.Validity++ }, sameKey},
		"plain rotation":  {func(c *change) { c.ca = step[*identity.Roots](t, caRequest(2, 1, 1), roots) }, sameKey},
		"root rotation":   {func(c *change) { c.ca = step[*identity.Roots](t, caRequest(2, 2, 1), roots) }, newKey},
		"another lineage": {func(c *change) { c.ca = step[*identity.Roots](t, caRequest(1, 1, 1), nil) }, newKey},
		"generation":      {func(c *change) { c.Generation = 2 }, newKey},
		"groups":          {func(c *change) { c.Organizations = nil }, newKey},
		"CA":              {func(c *change) { c.CA = identity.PurposeServer }, newKey},
	} {
		c := change{leafRequest(), roots, time.Now()}
		test.edit(&c)
		next := reread[*identity.Certificate](t, pkitest.Must(c.Next(first, first.Serial, c.ca.CA(), c.now)))
		got := newKey
		if next.PEM() == first.PEM() {
			got = kept
		} else if next.Key.Equal(first.Key) {
			got = sameKey
		}
		if got != test.want || got != kept && next.Serial <= first.Serial {
			t.Errorf("%s: %s at serial %d after %d, want %s", name, got, next.Serial, first.Serial, test.want)
		}
	}
	if lost := pkitest.Must(leafRequest().Next(nil, 0, roots.CA(), time.Now().Add(time.Second))); lost.Lineage != first.Lineage || lost.Serial <= first.Serial {
		t.Error("a node would refuse a certificate that is issued after the loss of its secret")
	}
}

func TestALeafVerifiesUnderEveryEarlierBundle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	roots := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	var bundles [][]*x509.Certificate
	for range 12 {
		generation, rootGeneration, retireBefore := roots.Generation+1, roots.RootGeneration, roots.RetireBefore
		switch random.IntN(3) {
		case 0:
			rootGeneration = generation
		case 1:
			generation, retireBefore = roots.Generation, rootGeneration
		}
		trusted, _ := roots.Trust().Certificates(identity.PurposeClient)
		bundles = append(bundles, trusted)
		roots = step[*identity.Roots](t, caRequest(generation, rootGeneration, retireBefore), roots)
		chain := pkitest.Must(leafRequest().Next(nil, 0, roots.CA(), time.Now())).Chain
		for i, bundle := range bundles {
			if _, err := chain[0].Verify(x509.VerifyOptions{Roots: pki.Pool(bundle...), Intermediates: pki.Pool(chain[1:]...)}); err != nil {
				t.Fatalf("generation %d under bundle %d: %v", generation, i, err)
			}
		}
	}
}

func TestNoAcceptedCertificateIsBornDue(t *testing.T) {
	ca := step[*identity.Roots](t, caRequest(1, 1, 1), nil).CA()
	random, accepted := rand.New(rand.NewPCG(3, 4)), 0
	for range 300 {
		request, from, now := leafRequest(), 1+random.IntN(30), time.Now()
		request.Window, request.Validity = pki.RenewalWindow{From: from, To: from}, time.Second<<random.IntN(32)
		if issued, err := request.Next(nil, 0, ca, now); err == nil {
			if accepted++; issued.Due(&ca.Trust, now) != identity.NotDue {
				t.Fatalf("%s with %v is due at once", request.Validity, request.Window)
			}
		}
	}
	if accepted < 150 {
		t.Errorf("only %d requests were accepted", accepted)
	}
}

func FuzzAltNames(f *testing.F) {
	for name, usable := range map[string]bool{
		"a": true, "*.a.example": true, "_srv.a-b.example": true, "10.0.0.1": true, "::ffff:10.0.0.1": true, "3com.example": true,
		"": false, "*": false, "a.": false, "a..b": false, "-a": false, "a b": false, "a\n": false, "bü.example": false,
		"10.0.0.256": false, "10.0.0.0/8": false, "fe80::1%eth0": false, "a:443": false, strings.Repeat("a", 64): false,
	} {
		if _, err := (identity.Leaf{}).WithAltNames(name); (err == nil) != usable {
			f.Errorf("%q: %v", name, err)
		}
		f.Add(name)
	}
	_, record, _ := identity.Next(caRequest(1, 1, 1), nil, now())
	ca, key := pkitest.Must(identity.As[*identity.Roots](record)).CA(), pkitest.NewKey()
	f.Fuzz(func(t *testing.T, name string) {
		leaf, err := leafRequest().WithAltNames(name)
		if err != nil {
			return
		}
		if chain, err := ca.Issue(identity.PurposeServer, leaf, key.Public(), time.Now()); err != nil || !identity.LeafOf(chain[0]).Covers(leaf) {
			t.Errorf("%q is accepted, but does not get into a certificate: %v", name, err)
		}
	})
}
