package identity_test

import (
	"crypto"
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestTheLastRetiredServiceKeysAreKept(t *testing.T) {
	keys := step[*identity.ServiceKeys](t, keysRequest(1, 1), nil)
	var signers []crypto.PublicKey
	for generation := 2; generation <= 12; generation++ {
		signers = slices.Insert(signers, 0, pkitest.Must(keys.Signer()).Public())
		keys = step[*identity.ServiceKeys](t, keysRequest(generation, generation-1), keys)
		if generation == 2 && strings.Contains(string(pkitest.Must(identity.Encode(keys))), "retired") {
			t.Error("the record changed before anything was retired")
		}
		keys = step[*identity.ServiceKeys](t, keysRequest(generation, generation), keys)
		stored, _, err := identity.Decode("prod", identity.KindServiceKeys, pkitest.Must(identity.Encode(keys)))
		keys = pkitest.Must(identity.As[*identity.ServiceKeys](pkitest.Must(stored, err)))

		if !slices.EqualFunc(keys.Retired(), signers[:min(len(signers), 8)], pki.SameKey) {
			t.Errorf("generation %d has %d retired keys, or not the latest", generation, len(keys.Retired()))
		}
		if want := []int{generation, generation + 1}; !slices.Equal(generations(keys), want) {
			t.Errorf("servers would trust %v, want %v", generations(keys), want)
		}
	}
}

// verifies does as a TLS peer does, whose CA file is bundle.
func verifies(bundle string, chain []*x509.Certificate) bool {
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots:         pki.Pool(pkitest.Must(pki.ParseCertificates(bundle))...),
		Intermediates: pki.Pool(chain[1:]...),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return err == nil
}

func TestAKubeconfigFitsAClusterOfAnyEarlierGeneration(t *testing.T) {
	var roots identity.Primary
	var clusters []*identity.CA
	for _, c := range []struct{ generation, roots, retireBefore int }{{1, 1, 1}, {2, 1, 1}, {3, 3, 1}, {4, 4, 1}, {5, 4, 1}, {5, 4, 3}, {5, 4, 4}} {
		request := identity.NewCARequest("prod", identity.K3s)
		request.Generation = c.generation
		request.RootGeneration = c.roots
		request.RetireBefore = c.retireBefore
		_, next, err := identity.Next(request, roots, identity.Attempt{Now: time.Now()})
		roots = pkitest.Must(next, err)
		stored := pkitest.Must(identity.As[*identity.Roots](roots)).CA()
		clusters = append(clusters, stored)

		plain := pkitest.Must(stored.Credential(identity.CredentialRequest{}.WithDefaults(), time.Now()))
		lenient := pkitest.Must(stored.Credential(identity.CredentialRequest{IncludeRetired: true}.WithDefaults(), time.Now()))
		for _, live := range clusters {
			if !verifies(live.Bundles[identity.PurposeClient], pkitest.Must(pki.ParseCertificates(plain.Certificate))) {
				t.Errorf("%+v: a cluster on generation %d refuses the client", c, live.Generation)
			}
			// The server is taken to send its own CA alone, and no cross-certificate.
			leaf := identity.Leaf{CommonName: "api", DNSNames: []string{"api"}, Usages: []identity.Usage{identity.UsageServer}, Validity: time.Hour}
			served := pkitest.Must(live.Issue(identity.PurposeServer, leaf, pkitest.NewKey().Public(), time.Now()))[:2]
			if retired := live.Generation < c.retireBefore; verifies(plain.ServerCA, served) == retired {
				t.Errorf("%+v: the client's verdict on generation %d is wrong", c, live.Generation)
			}
			if !verifies(lenient.ServerCA, served) {
				t.Errorf("%+v: even with the retired roots, the client refuses generation %d", c, live.Generation)
			}
		}
	}
}
