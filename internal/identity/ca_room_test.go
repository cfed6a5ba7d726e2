package identity_test

import (
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// pooled is for tests that do not run in parallel, as they could get one key twice.
func pooled() identity.Attempt {
	return identity.Attempt{Now: time.Now(), RSAKey: pkitest.PooledRSAKey}
}

var advisedSetting = regexp.MustCompile(`(\w+) = "?([\w-]+)`)

// advice returns the settings that a refusal for size asks for.
func advice(t *testing.T, refusal error) map[string]string {
	t.Helper()
	pkitest.WantError(t, refusal, "64 KiB", "To go on, set ")
	settings := map[string]string{}
	for _, match := range advisedSetting.FindAllStringSubmatch(refusal.Error(), -1) {
		settings[match[1]] = match[2]
	}
	return settings
}

// A caUser changes a configuration, and does as each refusal says.
type caUser struct {
	t       *testing.T
	request identity.CARequest
	stored  *identity.Roots
	// advised counts how often each setting was asked for.
	advised map[string]int
}

func newCAUser(t *testing.T, request identity.CARequest, stored *identity.Roots) *caUser {
	t.Helper()
	if stored == nil {
		_, first, err := identity.Next(request, nil, pooled())
		if err != nil {
			t.Fatal(err)
		}
		stored = pkitest.Must(identity.As[*identity.Roots](first))
	}
	request.Generation = stored.Generation
	request.RootGeneration = stored.RootGeneration
	request.RetireBefore = stored.RetireBefore
	return &caUser{t: t, request: request, stored: stored, advised: map[string]int{}}
}

// apply fails the test unless the request, or else the advice on it, is accepted.
func (u *caUser) apply() {
	u.t.Helper()
	_, next, refusal := identity.Next(u.request, u.stored, pooled())
	if refusal != nil {
		u.follow(refusal)
		var err error
		_, next, err = identity.Next(u.request, u.stored, pooled())
		if err != nil {
			u.t.Fatalf("the advice in %q was refused: %v", refusal, err)
		}
	}
	for _, record := range next.Family() {
		if size := len(pkitest.Must(identity.Encode(record))); size > identity.MaxSize {
			u.t.Fatalf("generation %d of %s takes %d bytes", u.request.Generation, record.Head().Kind, size)
		}
	}
	roots := pkitest.Must(identity.As[*identity.Roots](next))
	signer := pkitest.Must(pki.ParseCertificates(u.stored.Trust().Bundle()))[0]
	if got := roots.Trust().GenerationOf(signer); got != u.stored.Generation {
		u.t.Fatalf("generation %d is taken for %d", u.stored.Generation, got)
	}
	u.stored = roots
}

func (u *caUser) follow(refusal error) {
	u.t.Helper()
	outline := pkitest.Must(identity.Outline(u.stored))
	_, _, foreseen := identity.Foresee(u.request, outline, identity.Attempt{Now: time.Now(), Rehearsal: true})
	if fmt.Sprint(foreseen) != refusal.Error() {
		u.t.Fatalf("the apply says %q, and a plan without keys says %v", refusal, foreseen)
	}
	if u.request.HasRoom(u.stored, time.Now()) {
		u.t.Fatalf("there is said to be room, but: %v", refusal)
	}
	for name, value := range advice(u.t, refusal) {
		u.advised[name]++
		switch name {
		case "root_generation":
			u.request.RootGeneration = pkitest.Must(strconv.Atoi(value))
		case "retire_before":
			u.request.RetireBefore = pkitest.Must(strconv.Atoi(value))
		case "algorithm":
			u.request.Algorithm = pki.Algorithm(value)
		}
	}
}

func (u *caUser) rotate() {
	u.t.Helper()
	u.request.Generation++
	u.apply()
}

func (u *caUser) rotateRoots() {
	u.t.Helper()
	u.request.RootGeneration = u.request.Generation + 1
	u.rotate()
}

func (u *caUser) retire() {
	u.t.Helper()
	u.request.RetireBefore = u.request.RootGeneration
	u.apply()
}

// incident must be accepted as it is, and leave the cluster a way to the new CAs.
func (u *caUser) incident() {
	u.t.Helper()
	before := u.stored.Trust()
	advised := fmt.Sprint(u.advised)
	u.request.Incident.Text = fmt.Sprintf("%0*d", identity.MaxLabelLength, u.request.Generation)
	u.request.RetireBefore = u.request.Generation + 1
	u.rotateRoots()
	if fmt.Sprint(u.advised) != advised {
		u.t.Fatalf("the incident of generation %d was refused", u.request.Generation)
	}
	for _, purpose := range before.Distribution.Purposes() {
		old, _ := before.Certificates(purpose)
		trusted, retired := u.stored.Trust().Certificates(purpose)
		if _, err := pki.Verify(trusted[0], old, slices.Concat(trusted[1:], retired), time.Now()); err != nil {
			u.t.Fatalf("no link leads to the %s CA of generation %d: %v", purpose, u.request.Generation, err)
		}
	}
}

// wander takes random steps. Each new algorithm is one of algorithms.
func (u *caUser) wander(seed uint64, steps int, algorithms ...pki.Algorithm) {
	u.t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	for range steps {
		switch n := random.IntN(40); {
		case n < 29:
			u.rotate()
		case n < 33:
			u.rotateRoots()
		case n < 36:
			u.retire()
		case n < 37:
			u.incident()
		default:
			u.request.Algorithm = algorithms[random.IntN(len(algorithms))]
		}
	}
	reread[*identity.Roots](u.t, u.stored)
	u.t.Logf("generation %d, after the advice %v", u.stored.Generation, u.advised)
}

func withAlgorithm(algorithm pki.Algorithm) identity.CARequest {
	request := caRequest(1, 1, 1)
	request.Algorithm = algorithm
	return request
}

func TestThePromisedRotationsFitAndNoMore(t *testing.T) {
	for algorithm, want := range map[pki.Algorithm]int{pki.ECDSAP256: 13, pki.ECDSAP384: 11, pki.RSA2048: 4, pki.RSA3072: 1, pki.RSA4096: 0} {
		user := newCAUser(t, withAlgorithm(algorithm), nil)
		promised := user.request.PlainRotations(time.Now())
		for range 2 {
			first := user.stored
			for user.stored.RootGeneration == first.RootGeneration {
				user.rotate()
			}
			if fitted := user.stored.Generation - first.Generation - 1; fitted != promised || promised != want {
				t.Errorf("%s: %d plain rotations fit and %d are promised, want %d", algorithm, fitted, promised, want)
			}
			wantMutualTrust(t, first, user.stored, identity.PurposeEtcdPeer)
			user.retire()
		}
		if len(user.advised) != 1 {
			t.Errorf("%s needs more than new roots: %v", algorithm, user.advised)
		}
	}
}

func TestAdviceLeadsOnForHundredsOfGenerations(t *testing.T) {
	user := newCAUser(t, withAlgorithm(pki.ECDSAP256), nil)
	user.wander(1, 240, pki.ECDSAP256)
	if user.advised["root_generation"] == 0 || user.advised["retire_before"] == 0 {
		t.Error("the record was never full")
	}
	user.wander(2, 50, pki.Algorithms()...)
	if user.advised["algorithm"] > 0 {
		t.Error("the configured algorithm was refused")
	}
}

func TestTheLargestRecordHasRoomAtAnyGeneration(t *testing.T) {
	request := withAlgorithm(pki.RSA4096)
	request.Distribution = identity.RKE2
	request.Cluster = strings.Repeat("c", 63)
	request.Owner = strings.Repeat("o", 256)
	user := newCAUser(t, request, newCAUser(t, request, nil).stored.AtGeneration(99_998))
	user.incident()
	before := user.stored
	user.rotate()
	for _, purpose := range []identity.Purpose{identity.PurposeClient, identity.PurposeEtcdPeer} {
		wantMutualTrust(t, before, user.stored, purpose)
	}
	if got := shape(user.stored.Trust().Bundles[identity.PurposeClient]); got != "I100000 X100000 R100000 R99999 I99999" {
		t.Errorf("the client CA's bundle is %q", got)
	}
	user.incident()
	user.rotate()
	user.rotate()
	if user.advised["algorithm"] > 0 {
		t.Error("the configured algorithm was refused")
	}
}

// Nodes of the first release take a signer's place in the list for its generation.
func TestOldSignersKeepTheirPlacesWhileThereIsRoom(t *testing.T) {
	user := newCAUser(t, caRequest(1, 1, 1), step[*identity.Roots](t, caRequest(1, 1, 1), nil).AtGeneration(5000))
	user.rotateRoots()
	if signers := user.stored.Signers; len(signers) != 5001 || signers[0] != "" || signers[4990] == "" {
		t.Errorf("there are %d signers, from %q", len(signers), signers[0])
	}
}

func TestARecordThatTheFirstReleaseFilledHasAWayOn(t *testing.T) {
	for algorithm, rotations := range map[pki.Algorithm]int{pki.ECDSAP384: 13, pki.RSA2048: 6, pki.RSA4096: 2} {
		request := withAlgorithm(algorithm)
		full := newCAUser(t, request, nil).stored
		for range rotations {
			request.Generation++
			full = pkitest.Must(request.RotateRegardless(full, pooled()))
		}
		user := newCAUser(t, request, full)
		user.rotate()
		wantMutualTrust(t, full, user.stored, identity.PurposeClient)
		if user.advised["retire_before"] != 1 || user.advised["algorithm"] != 0 {
			t.Errorf("%s: the advice was %v", algorithm, user.advised)
		}
		user.retire()
		newCAUser(t, request, full).incident()
	}
}

func padded(bytes int) pkitest.Edit {
	return func(c *x509.Certificate) { c.Subject.Organization = []string{strings.Repeat("x", bytes)} }
}

func TestImportedCAsHaveAWayOn(t *testing.T) {
	accepted := 0
	for extra := 3; ; extra += 2 {
		bundles := map[identity.Purpose]string{}
		keys := map[identity.Purpose]pki.Secret{}
		for _, purpose := range identity.K3s.Purposes() {
			ca := pkitest.Root("ca")
			bundles[purpose] = pkitest.Bundle(ca)
			keys[purpose] = pki.NewSecret(pkitest.SEC1(ca.Key))
			for i := range extra {
				bundles[purpose] += pkitest.Bundle(pkitest.Root(fmt.Sprint("other", i), padded(200)))
			}
		}
		imported, err := identity.ImportCAs("prod", identity.K3s, bundles, keys, time.Now())
		if err != nil {
			pkitest.WantError(t, err, "no room for a rotation")
			break
		}
		accepted++
		user := newCAUser(t, withAlgorithm(pki.RSA4096), imported)
		user.rotateRoots()
		user.retire()
		user.request.Algorithm = pki.RSA4096
		user.rotate()
		newCAUser(t, withAlgorithm(pki.RSA4096), imported).incident()
	}
	if accepted < 3 {
		t.Errorf("only %d imports were accepted", accepted)
	}
}

func TestAdviceLeadsOnUnderAnIssuer(t *testing.T) {
	issuerWith := func(name string, padding int) *identity.Issuer {
		root := pkitest.Root(name, padded(padding))
		issuing := root.Sub(name+" issuing", padded(padding))
		key := pki.NewSecret(pkitest.SEC1(issuing.Key))
		return pkitest.Must(identity.ParseIssuer(pkitest.Bundle(issuing, root), key, identity.K3s.Purposes()))
	}
	user := newCAUser(t, under(issuerWith("first", 300), caRequest(1, 1, 1)), nil)
	user.wander(3, 30, pki.ECDSAP256, pki.RSA2048)
	for _, issuer := range []*identity.Issuer{issuerWith("second", 100), nil} {
		user.request.Issuer = issuer
		user.rotateRoots()
		user.wander(4, 15, pki.ECDSAP384, pki.RSA3072)
	}

	_, _, err := identity.Next(under(issuerWith("long", 900), withAlgorithm(pki.RSA4096)), nil, pooled())
	smaller := pki.Algorithm(advice(t, err)["algorithm"])
	user = newCAUser(t, under(issuerWith("long", 900), withAlgorithm(smaller)), nil)
	user.rotateRoots()
	user.rotateRoots()
	if user.advised["algorithm"] > 0 {
		t.Errorf("%s was accepted for generation 1 alone", smaller)
	}
	wantRefusal(t, under(issuerWith("endless", 2000), caRequest(1, 1, 1)), nil, "generation", "fewer purposes")
}
