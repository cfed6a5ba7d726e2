package identity_test

import (
	"crypto/x509"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func now() identity.Attempt { return identity.Attempt{Now: time.Now()} }

// step applies request and returns the record as it comes back from a store.
func step[R identity.Primary](t *testing.T, request identity.Request, stored identity.Primary) R {
	t.Helper()
	_, next, err := identity.Next(request, stored, now())
	if err != nil {
		t.Fatal(err)
	}
	return reread[R](t, next)
}

func reread[R identity.Record](t *testing.T, record identity.Record) R {
	t.Helper()
	read, _, err := identity.Decode(record.Head().Cluster, record.Head().Kind, pkitest.Must(identity.Encode(record)))
	if err != nil {
		t.Fatal(err)
	}
	return pkitest.Must(identity.As[R](read))
}

func wantRefusal(t *testing.T, request identity.Request, stored identity.Primary, argument string, parts ...string) {
	t.Helper()
	_, _, err := identity.Next(request, stored, now())
	pkitest.WantError(t, err, parts...)
	if refusal, ok := errors.AsType[*identity.RefusalError](err); !ok || refusal.Argument != argument {
		t.Errorf("%v does not point at %s", err, argument)
	}
}

func caRequest(generation, rootGeneration, retireBefore int) identity.CARequest {
	request := identity.NewCARequest("prod", identity.K3s)
	request.Generation, request.RootGeneration, request.RetireBefore = generation, rootGeneration, retireBefore
	return request
}

// shape spells a bundle: I for a signing CA, R for a root and X for a
// cross-certificate, each with its generation.
func shape(bundle string) string {
	certs, _ := pki.ParseCertificates(bundle)
	var names []string
	for _, cert := range certs {
		name, rest, _ := strings.Cut(cert.Subject.CommonName, "@")
		generation, _, _ := strings.Cut(rest, "-")
		letter := "I"
		if strings.HasSuffix(name, "-root") {
			letter = map[bool]string{true: "R", false: "X"}[pki.SelfIssued(cert)]
		}
		names = append(names, letter+generation)
	}
	return strings.Join(names, " ")
}

// accepts reports whether Go and OpenSSL, holding bundle, accept a leaf that is
// sent with its CA's whole file. They must agree.
func accepts(t *testing.T, bundle string, from *identity.Roots, purpose identity.Purpose) bool {
	t.Helper()
	signer, chain, _ := from.CA().Signer(purpose)
	leaf := pkitest.Must(signer.Issue(pki.Leaf{CommonName: "leaf", Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Validity: time.Hour}, pkitest.NewKey().Public(), time.Now()))
	_, goErr := leaf.Verify(x509.VerifyOptions{
		Roots: pki.Pool(pkitest.Must(pki.ParseCertificates(bundle))...), Intermediates: pki.Pool(pkitest.Must(pki.ParseCertificates(chain))...),
	})
	trusted, sent := filepath.Join(t.TempDir(), "trusted"), filepath.Join(t.TempDir(), "sent")
	if err := errors.Join(os.WriteFile(trusted, []byte(bundle), 0o600), os.WriteFile(sent, []byte(chain), 0o600)); err != nil {
		t.Fatal(err)
	}
	out, sslErr := pkitest.OpenSSL(t, pki.EncodeCertificates(leaf), "verify", "-x509_strict", "-no-CApath", "-no-CAstore", "-CAfile", trusted, "-untrusted", sent)
	if (goErr == nil) != (sslErr == nil) {
		t.Fatalf("Go says %v, and OpenSSL says %s", goErr, out)
	}
	return goErr == nil
}

func wantMutualTrust(t *testing.T, a, b *identity.Roots, purpose identity.Purpose) {
	t.Helper()
	if !accepts(t, a.Trust().Bundles[purpose], b, purpose) || !accepts(t, b.Trust().Bundles[purpose], a, purpose) {
		t.Errorf("the %s CAs at serials %d and %d do not trust each other", purpose, a.Serial, b.Serial)
	}
}

func TestBundlesThroughRotationAndRetirement(t *testing.T) {
	var stored identity.Primary
	var history []*identity.Roots
	for _, c := range []struct {
		request         identity.CARequest
		bundle, retired string
		impact          identity.Impact
		// oldest is the lowest generation that is still trusted, both ways.
		oldest int
	}{
		{caRequest(1, 1, 1), "I1 R1", "", identity.ImpactNone, 1},
		{caRequest(2, 1, 1), "I2 R1 I1", "", identity.ImpactRollingRestart, 1},
		{caRequest(3, 3, 1), "I3 X3 R3 R1 I2 I1", "", identity.ImpactTokensChange, 1},
		{caRequest(3, 3, 2), "I3 X3 R3 R1 I2", "", identity.ImpactDropsTrust, 1},
		{caRequest(4, 4, 2), "I4 X4 X3 R4 R3 R1 I3 I2", "", identity.ImpactTokensChange, 1},
		{caRequest(5, 4, 3), "I5 X4 R4 R3 I4 I3", "X3 R1", identity.ImpactDropsTrust, 3},
		{caRequest(5, 4, 4), "I5 R4 I4", "X4 X3 R3 R1", identity.ImpactDropsTrust, 4},
	} {
		roots := step[*identity.Roots](t, c.request, stored)
		trust := reread[*identity.Trust](t, roots.Trust())
		for _, purpose := range identity.K3s.Purposes() {
			if got, retired := shape(trust.Bundles[purpose]), shape(trust.Retired[purpose]); got != c.bundle || retired != c.retired {
				t.Errorf("%s: got %q and retired %q, want %q and %q", purpose, got, retired, c.bundle, c.retired)
			}
		}
		if summary, impact := roots.Describe(); impact != c.impact {
			t.Errorf("%s has impact %s, want %s", summary, impact, c.impact)
		}
		for _, old := range history {
			if (old.CAHash == roots.CAHash) != (old.RootGeneration == roots.RootGeneration) {
				t.Errorf("the hash does not follow the root from %q to %q", shape(old.Trust().Bundle()), c.bundle)
			}
			if got := trust.GenerationOf(pkitest.Must(pki.ParseCertificates(old.Trust().Bundle()))[0]); got != old.Generation {
				t.Errorf("generation %d's signer is taken for %d", old.Generation, got)
			}
			if old.Generation >= c.oldest {
				wantMutualTrust(t, old, roots, identity.PurposeServer)
			} else if accepts(t, trust.Bundle(), old, identity.PurposeServer) {
				t.Errorf("%q still accepts generation %d", c.bundle, old.Generation)
			}
		}
		stored, history = roots, append(history, roots)
	}
}

func TestEachCAHasARootOfItsOwn(t *testing.T) {
	roots := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	for _, holder := range identity.K3s.Purposes() {
		for _, issuer := range identity.K3s.Purposes() {
			if got := accepts(t, roots.Trust().Bundles[holder], roots, issuer); got != (holder == issuer) {
				t.Errorf("the %s bundle accepts a leaf of the %s CA: %v", holder, issuer, got)
			}
		}
	}
}

func TestOnlyTheRootsRecordHoldsRootKeys(t *testing.T) {
	roots := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	for i, want := range []int{10, 5, 0} {
		if got := strings.Count(string(pkitest.Must(identity.Encode(roots.Family()[i]))), "BEGIN EC PRIVATE KEY"); got != want {
			t.Errorf("%s holds %d keys, want %d", roots.Family()[i].Head().Kind, got, want)
		}
	}
}

func TestCARefusalsSayWhatToSet(t *testing.T) {
	first := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	second := step[*identity.Roots](t, caRequest(2, 2, 1), first)
	retired := step[*identity.Roots](t, caRequest(2, 2, 2), second)
	rke2 := identity.NewCARequest("prod", identity.RKE2)

	wantRefusal(t, caRequest(1, 2, 1), nil, "root_generation", "Remove root_generation")
	wantRefusal(t, caRequest(1, 1, 2), nil, "retire_before", "nothing to retire")
	wantRefusal(t, rke2, first, "distribution", `Set distribution = "k3s"`)
	wantRefusal(t, caRequest(2, 1, 1), second, "root_generation", "Set root_generation = 2")
	wantRefusal(t, caRequest(2, 2, 2), first, "retire_before", "at most 1", "later apply")
	wantRefusal(t, caRequest(3, 2, 3), second, "retire_before", "at most 2")
	wantRefusal(t, caRequest(1, 1, 1), retired, "generation", "Set generation = 2", "root_generation = 2 and retire_before = 2")
	wantRefusal(t, caRequest(2, 2, 1), retired, "retire_before", "Set retire_before = 2")

	scheduled := caRequest(2, 4, 1)
	wantRefusal(t, scheduled, second, "root_generation", "set both generation and root_generation to 3.")
	scheduled.Schedule.RotateEvery = identity.Period(pki.Year)
	wantRefusal(t, scheduled, second, "root_generation", "For new roots, set root_generation = 3.")
}

func TestSettingsAloneChangeNothing(t *testing.T) {
	stored := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	request := caRequest(1, 1, 1)
	request.Algorithm, request.Validity = pki.ECDSAP384, 2*pki.Year
	if action, next, err := identity.Next(request, stored, now()); action != identity.Adopt || next != identity.Primary(stored) {
		t.Errorf("got %s, %v", action, err)
	}
	request.Generation = 2
	signer, _, _ := step[*identity.Roots](t, request, stored).CA().Signer(identity.PurposeClient)
	if life := time.Until(signer.Cert.NotAfter); life > 2*pki.Year || len(signer.Cert.RawSubjectPublicKeyInfo) != 120 {
		t.Errorf("the next CA lives %v, with a key of %d bytes", life, len(signer.Cert.RawSubjectPublicKeyInfo))
	}
}

func TestExpiry(t *testing.T) {
	request := caRequest(1, 1, 1)
	request.Validity, request.RootValidity = pki.Year, 3*pki.Year
	made := func(yearsAgo int) identity.Primary {
		_, roots, _ := identity.Next(request, nil, identity.Attempt{Now: time.Now().AddDate(-yearsAgo, 0, 0)})
		return roots
	}
	if notices := request.Advise(made(2), time.Now()); len(notices) != 1 || !strings.Contains(notices[0].Title, "expire") {
		t.Errorf("an expired CA gets the warnings %v", notices)
	}
	if got := shape(step[*identity.Roots](t, caRequest(2, 1, 1), made(2)).Trust().Bundle()); got != "I2 R1" {
		t.Errorf("after an expired signer the bundle is %q", got)
	}
	wantRefusal(t, caRequest(2, 1, 1), made(4), "root_generation", "expired")
	rescue := caRequest(2, 2, 1)
	wantRefusal(t, rescue, made(4), "allow_outage", "expired")
	rescue.AllowOutage = true
	roots := step[*identity.Roots](t, rescue, made(4))
	if _, impact := roots.Describe(); impact != identity.ImpactOutage || shape(roots.Trust().Bundle()) != "I2 R2" {
		t.Errorf("impact %s, bundle %q", impact, shape(roots.Trust().Bundle()))
	}
}

func TestClockCheckAllowsForBackdating(t *testing.T) {
	trust := step[*identity.Roots](t, caRequest(1, 1, 1), nil).Trust()
	if err := trust.CheckClock(time.Now().Add(-10 * time.Minute)); err != nil {
		t.Error(err)
	}
	behind := time.Now().Add(-pki.Day).UTC()
	pkitest.WantError(t, trust.CheckClock(behind), behind.Format(time.RFC3339), "valid only from")
	pkitest.WantError(t, trust.CheckClock(time.Now().Add(11*pki.Year)), "expired at")
}

func importCAs(t *testing.T, tree map[string]string) *identity.Roots {
	t.Helper()
	bundles, keys := map[identity.Purpose]string{}, map[identity.Purpose]pki.Secret{}
	for _, purpose := range identity.K3s.Purposes() {
		base := strings.Replace(string(purpose), "etcd-", "etcd/", 1) + "-ca"
		bundles[purpose], keys[purpose] = tree[base+".crt"], pki.NewSecret(tree[base+".key"])
	}
	roots := reread[*identity.Roots](t, pkitest.Must(identity.ImportCAs("prod", identity.K3s, bundles, keys, time.Now())))
	if ca := reread[*identity.CA](t, roots.CA()); !maps.Equal(ca.Bundles, bundles) || !maps.EqualFunc(ca.Keys, keys, pki.Secret.Equal) {
		t.Fatal("the files changed on the way through the store")
	}
	return roots
}

func TestImportedCAsMoveOntoSeparateRoots(t *testing.T) {
	for _, kind := range pkitest.Shapes() {
		tree := pkitest.K3sTree(kind)
		tree["server-ca.crt"] = "# <ours> & more\r\n" + strings.ReplaceAll(tree["server-ca.crt"], "\n", "\r\n")
		imported := importCAs(t, tree)
		wantRefusal(t, caRequest(2, 1, 1), imported, "root_generation", "was imported", "root_generation = 2")
		rotated := step[*identity.Roots](t, caRequest(2, 2, 1), imported)
		retired := step[*identity.Roots](t, caRequest(2, 2, 2), rotated)
		wantMutualTrust(t, imported, rotated, identity.PurposeServer)
		wantMutualTrust(t, rotated, retired, identity.PurposeServer)
		etcd := retired.Trust().Bundles[identity.PurposeEtcdServer]
		if shape(etcd) != "I2 R2" || accepts(t, etcd, imported, identity.PurposeEtcdServer) || accepts(t, etcd, retired, identity.PurposeClient) {
			t.Errorf("%s: etcd's bundle %q trusts too much", kind, shape(etcd))
		}
	}
}

func TestACAThatCannotCrossSignNeedsConsent(t *testing.T) {
	tree, root := pkitest.K3sTree(pkitest.Default), pkitest.Root("root", pkitest.PathLength(1))
	tree["client-ca.crt"], tree["client-ca.key"] = pkitest.Bundle(root), pkitest.SEC1(root.Key)
	wantRefusal(t, caRequest(2, 2, 1), importCAs(t, tree), "allow_outage", "client CA", "old bundle would reject")
}

func TestSingleCertificateDistributions(t *testing.T) {
	request := identity.NewCARequest("prod", identity.K0s)
	first := step[*identity.Roots](t, request, nil)
	request.Generation = 2
	renewed := step[*identity.Roots](t, request, first)
	var names []string
	for _, purpose := range identity.K0s.Purposes() {
		wantMutualTrust(t, first, renewed, purpose)
		for _, cert := range pkitest.Must(pki.ParseCertificates(renewed.Trust().Bundles[purpose])) {
			names = append(names, cert.Subject.CommonName)
		}
	}
	if !slices.Equal(names, []string{"kubernetes-ca", "kubernetes-front-proxy-ca", "etcd-ca"}) || renewed.Trust().Bundle() == first.Trust().Bundle() {
		t.Errorf("renewed to %v", names)
	}
	request.RootGeneration = 2
	wantRefusal(t, request, first, "allow_outage", "cannot overlap")
	request.AllowOutage = true
	if accepts(t, step[*identity.Roots](t, request, first).Trust().Bundle(), first, identity.PurposeServer) {
		t.Error("new keys still accept the old CA's leaves")
	}

	request = identity.NewCARequest("prod", identity.K3os)
	k3os := step[*identity.Roots](t, request, nil)
	request.Generation = 2
	wantRefusal(t, request, k3os, "generation", "k3os", "rotate-ca")
}

func TestRotationRulesAreK3ss(t *testing.T) {
	r, r2 := pkitest.Root("R"), pkitest.Root("R2")
	i, i2, j, x := r.Sub("I"), r.Sub("I2"), r2.Sub("J"), r.Cross(r2)
	clientOnly := r.Sub("C", func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} })
	type file = []pkitest.CA
	for n, c := range []struct {
		old, next file
		passes    bool
	}{
		{file{i, r}, file{i2, r}, true},
		{file{r}, file{i, r}, true},
		{file{i, r}, file{j, r2, x, r}, true},
		{file{i, r}, file{j, r2, x}, true},
		{file{i, r, r2}, file{j, r2, r}, true},
		{file{j, r2, x, r}, file{j, r2}, true},
		{file{i, r}, file{j, r2}, false},
		{file{r}, file{r}, false},
		{file{r}, file{r2, x, r}, false},
		{file{i, r}, file{clientOnly, r}, false},
	} {
		err := identity.CheckCARotation(pkitest.Bundle(c.old...), pkitest.Bundle(c.next...), pki.NewSecret(pkitest.SEC1(c.next[0].Key)), time.Now())
		if (err == nil) != c.passes {
			t.Errorf("case %d: %v", n, err)
		}
	}
	pkitest.WantError(t, identity.CheckCARotation(pkitest.Bundle(i, r), pkitest.Bundle(i2, r), pki.NewSecret(pkitest.SEC1(i.Key)), time.Now()), "does not match")
}

func TestNewRootsForEtcdChangeTheHashButNoToken(t *testing.T) {
	request := identity.NewCARequest("prod", identity.Etcd)
	first := step[*identity.Roots](t, request, nil)
	request.Generation, request.RootGeneration = 2, 2
	roots := step[*identity.Roots](t, request, first)
	if summary, impact := roots.Describe(); !roots.Change.NewHash || impact != identity.ImpactRollingRestart || strings.Contains(summary, "token") {
		t.Errorf("%+v: %s (%s)", roots.Change, summary, impact)
	}
}
