package identity_test

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// OpenSSL makes every company CA in this file.
type (
	companyCA = pkitest.OpenSSLCA
	order     = pkitest.OpenSSLRequest
	export    = []*companyCA
)

func pemOf(cas ...*companyCA) string {
	var text strings.Builder
	for _, ca := range cas {
		text.WriteString(ca.Cert)
	}
	return text.String()
}

func certOf(ca *companyCA) *x509.Certificate { return pkitest.Must(pki.ParseCertificates(ca.Cert))[0] }

func permutations(cas export) []export {
	if len(cas) <= 1 {
		return []export{cas}
	}
	var all []export
	for i, first := range cas {
		for _, rest := range permutations(slices.Concat(cas[:i], cas[i+1:])) {
			all = append(all, slices.Concat(export{first}, rest))
		}
	}
	return all
}

// savedExports returns cas in every order, then twice over as Windows and a mail
// would leave them, then as PKCS#7 under both labels.
func savedExports(t *testing.T, cas export) []string {
	var files []string
	for _, permutation := range permutations(cas) {
		files = append(files, pemOf(permutation...))
	}
	mailed := "\ufeffHere is the chain.\n" + pemOf(cas...) + "Once more:\n" + pemOf(cas...) + "Regards"
	p7b := pkitest.OpenSSLPKCS7(t, pemOf(cas...))
	return append(files, strings.ReplaceAll(mailed, "\n", "\r\n"), p7b, strings.ReplaceAll(p7b, " PKCS7-", " CERTIFICATE-"))
}

// withIssuer returns request under the issuer in file. key may be empty.
func withIssuer(t *testing.T, request identity.CARequest, file, key string) identity.CARequest {
	t.Helper()
	issuer, err := identity.ParseIssuer(file, pki.NewSecret(key), nil)
	if err != nil {
		t.Fatal(err)
	}
	return under(issuer, request)
}

// createUnder makes a cluster under the issuer in file, and returns its warnings too.
func createUnder(file, key string) (*identity.Roots, []identity.Notice, error) {
	issuer, err := identity.ParseIssuer(file, pki.NewSecret(key), nil)
	if err != nil {
		return nil, nil, err
	}
	request := under(issuer, caRequest(1, 1, 1))
	request.Validity = pki.Year + pki.Day
	at := now()
	_, record, err := identity.Next(request, nil, at)
	if err != nil {
		return nil, nil, err
	}
	return record.(*identity.Roots), request.Advise(record, at.Now), nil
}

// companyChain returns the server CA's bundle without its first certificate.
func companyChain(roots *identity.Roots) string {
	certs := pkitest.Must(pki.ParseCertificates(roots.Trust().Bundle()))
	return pki.EncodeCertificates(certs[1:]...)
}

// wantSameRefusal checks that every form of cas is refused in the same words.
func wantSameRefusal(t *testing.T, cas export, key string, parts ...string) {
	t.Helper()
	var first string
	for _, file := range savedExports(t, cas) {
		_, _, err := createUnder(file, key)
		pkitest.WantError(t, err, parts...)
		if first == "" {
			first = err.Error()
		}
		if err.Error() != first {
			t.Fatalf("the refusal depends on the order:\n%s\n%v", first, err)
		}
	}
}

func wantUnchanged(t *testing.T, request identity.CARequest, stored *identity.Roots) {
	t.Helper()
	_, next, err := identity.Next(request, stored, now())
	if err != nil || next != identity.Primary(stored) {
		t.Fatalf("the stored CAs were not kept as they are: %v", err)
	}
}

func TestOneChainIsChosenWhateverTheOrder(t *testing.T) {
	root := order{Name: "root", FromDay: -900}.Make(t)
	rootExpired := order{Name: "root", Key: root.Key, FromDay: -900, ToDay: -2}.Make(t)
	rootRenewed := order{Name: "root", Key: root.Key, ToDay: 7300}.Make(t)
	rootFuture := order{Name: "root", Key: root.Key, FromDay: 30, ToDay: 9000}.Make(t)
	rootTight := order{Name: "root", Key: root.Key, ToDay: 9000, Extensions: "basicConstraints = CA:TRUE, pathlen:0\nkeyUsage = keyCertSign"}.Make(t)
	rootOtherID := order{Name: "root", Key: root.Key, ToDay: 9000, Extensions: "basicConstraints = CA:TRUE\nkeyUsage = keyCertSign\nsubjectKeyIdentifier = 0102"}.Make(t)
	rootRekeyed := order{Name: "root", ToDay: 9000}.Make(t)
	newByOld := order{Name: "root", Key: rootRekeyed.Key, Parent: root}.Make(t)
	oldByNew := order{Name: "root", Key: root.Key, Parent: rootRekeyed}.Make(t)
	acquirer := order{Name: "acquirer", ToDay: 9000}.Make(t)
	rootByAcquirer := order{Name: "root", Key: root.Key, Parent: acquirer, ToDay: 9000}.Make(t)
	acquirerByRoot := order{Name: "acquirer", Key: acquirer.Key, Parent: root}.Make(t)

	issuing := order{Name: "issuing", Parent: root, ToDay: 1000}.Make(t)
	issuingExpired := order{Name: "issuing", Key: issuing.Key, Parent: root, FromDay: -900, ToDay: -2}.Make(t)
	issuingRenewed := order{Name: "issuing", Key: issuing.Key, Parent: root, ToDay: 2000}.Make(t)
	issuingRekeyed := order{Name: "issuing", Parent: root, ToDay: 3000}.Make(t)
	issuingSHA1 := order{Name: "issuing", Key: issuing.Key, Parent: root, ToDay: 3000, Signing: []string{"-md", "sha1"}}.Make(t)
	issuingByAcquirer := order{Name: "issuing", Key: issuing.Key, Parent: acquirer, ToDay: 2000}.Make(t)
	issuingForClients := order{
		Name: "issuing", Key: issuing.Key, Parent: root, ToDay: 3000,
		Extensions: "basicConstraints = CA:TRUE\nkeyUsage = keyCertSign\nextendedKeyUsage = clientAuth",
	}.Make(t)

	policy := order{Name: "policy", Parent: root}.Make(t)
	policyExpired := order{Name: "policy", Key: policy.Key, Parent: root, FromDay: -900, ToDay: -2}.Make(t)
	thirdTier := order{Name: "issuing", Parent: policy, ToDay: 1000}.Make(t)

	for name, c := range map[string]struct {
		want, extra export
		// warns is set if a chain to another root certificate would have worked too.
		warns bool
	}{
		"an expired root":                  {want: export{issuing, root}, extra: export{rootExpired}},
		"a renewed root":                   {want: export{issuing, rootRenewed}, extra: export{root, rootExpired}, warns: true},
		"a root that is not valid yet":     {want: export{issuing, root}, extra: export{rootFuture}},
		"a root with too short a path":     {want: export{issuing, root}, extra: export{rootTight}},
		"a root with another identifier":   {want: export{issuing, root}, extra: export{rootOtherID}, warns: true},
		"a root with a new key":            {want: export{issuing, root}, extra: export{rootRekeyed}},
		"a new key with cross-signing":     {want: export{issuing, root}, extra: export{rootRekeyed, newByOld, oldByNew}, warns: true},
		"a cross-signed root":              {want: export{issuing, root}, extra: export{rootByAcquirer, acquirer}, warns: true},
		"a cross-signer that is left out":  {want: export{issuing, root}, extra: export{rootByAcquirer}},
		"a root that cross-signed another": {want: export{issuing, root}, extra: export{acquirerByRoot, acquirer}},
		"an expired, cross-signed root":    {want: export{issuing, rootByAcquirer, acquirer}, extra: export{rootExpired}},
		"an expired issuing CA":            {want: export{issuing, root}, extra: export{issuingExpired}},
		"a renewed issuing CA":             {want: export{issuingRenewed, root}, extra: export{issuing}},
		"an issuing CA with a new key":     {want: export{issuing, root}, extra: export{issuingRekeyed}},
		"unusable issuing certificates":    {want: export{issuing, root}, extra: export{issuingSHA1, issuingForClients}},
		"a cross-signed issuing CA":        {want: export{issuingByAcquirer, acquirer}, extra: export{issuing, root}, warns: true},
		"expired copies at two tiers":      {want: export{thirdTier, policy, root}, extra: export{policyExpired, rootExpired}},
		"a renewed root that issues":       {want: export{rootRenewed}, extra: export{root, rootExpired}, warns: true},
	} {
		t.Run(name, func(t *testing.T) {
			wantRoot := c.want[len(c.want)-1]
			var stored *identity.Roots
			for _, file := range savedExports(t, slices.Concat(c.want, c.extra)) {
				roots, notices, err := createUnder(file, c.want[0].Key)
				if err != nil {
					t.Fatal(err)
				}
				if companyChain(roots) != pemOf(c.want...) || roots.CAHash != pki.Fingerprint(certOf(wantRoot)) {
					t.Fatal("another chain was chosen")
				}
				warned := len(notices) == 1 && strings.Contains(notices[0].Detail, roots.CAHash)
				if warned != c.warns || len(notices) > 1 {
					t.Fatalf("warnings: %v", notices)
				}
				if stored == nil {
					stored = roots
				}
				wantUnchanged(t, withIssuer(t, caRequest(1, 1, 1), file, ""), stored)
			}
			if !accepts(t, wantRoot.Cert, stored, identity.PurposeServer) {
				t.Error("the company's root does not verify servers")
			}
		})
	}
}

func TestAFileWithNoUsableChainIsRefusedWithTheCause(t *testing.T) {
	root := order{Name: "root"}.Make(t)
	rootExpired := order{Name: "root", Key: root.Key, FromDay: -900, ToDay: -2}.Make(t)
	rootLongExpired := order{Name: "root", Key: root.Key, FromDay: -900, ToDay: -500}.Make(t)
	namesake := order{Name: "root"}.Make(t)
	issuing := order{Name: "issuing", Parent: root}.Make(t)
	sibling := order{Name: "sibling", Parent: root}.Make(t)
	issuingExpired := order{Name: "issuing", Key: issuing.Key, Parent: root, FromDay: -900, ToDay: -2}.Make(t)
	issuingMoved := order{Name: "issuing", Key: issuing.Key, Parent: order{Name: "new root"}.Make(t)}.Make(t)

	lastExpiry := certOf(rootExpired).NotAfter.Format(time.DateOnly)
	wantSameRefusal(t, export{issuing, rootExpired, rootLongExpired}, issuing.Key, `"CN=root" expired on `+lastExpiry)
	wantSameRefusal(t, export{issuing, namesake}, issuing.Key, `lacks "CN=root"`, "another key")
	wantSameRefusal(t, export{issuing, sibling, root}, issuing.Key, "exactly one chain", "CN=issuing", "CN=sibling")
	wantSameRefusal(t, export{issuingExpired, root, issuingMoved}, issuing.Key, `lacks "CN=new root"`)
	wantSameRefusal(t, export{issuing, issuingExpired, root}, root.Key, "does not match", "CN=issuing")
}

func TestStoredCAsKeepTheirChainUntilNewRoots(t *testing.T) {
	root := order{Name: "root", ToDay: 800}.Make(t)
	renewed := order{Name: "root", Key: root.Key, ToDay: 7300}.Make(t)
	acquirer := order{Name: "acquirer", ToDay: 7300}.Make(t)
	rootByAcquirer := order{Name: "root", Key: root.Key, Parent: acquirer}.Make(t)
	issuing := order{Name: "issuing", Parent: root}.Make(t)
	issuingByAcquirer := order{Name: "issuing", Key: issuing.Key, Parent: acquirer}.Make(t)
	first := step[*identity.Roots](t, withIssuer(t, caRequest(1, 1, 1), pemOf(issuing, root), issuing.Key), nil)

	for _, file := range savedExports(t, export{issuing, root, renewed}) {
		wantUnchanged(t, withIssuer(t, caRequest(1, 1, 1), file, ""), first)
		wantUnchanged(t, withIssuer(t, caRequest(1, 1, 1), file, issuing.Key), first)
		second := step[*identity.Roots](t, withIssuer(t, caRequest(2, 1, 1), file, issuing.Key), first)
		if second.CAHash != first.CAHash || strings.Contains(second.Trust().Bundle(), renewed.Cert) {
			t.Fatal("a rotation under the same roots moved to the renewed root")
		}
	}
	wantRefusal(t, withIssuer(t, caRequest(1, 1, 1), pemOf(issuing, renewed), ""), first, "issuer", "root_generation to 2")

	afterExpiry := identity.Attempt{Now: time.Now().AddDate(0, 0, 801)}
	_, _, err := identity.Next(withIssuer(t, caRequest(2, 1, 1), pemOf(issuing, root, renewed), issuing.Key), first, afterExpiry)
	pkitest.WantError(t, err, "expired on", "root_generation = 2")

	// The hash in tokens must be the one that k3s computes, whatever expires or is retired.
	for name, c := range map[string]struct {
		file string
		root *companyCA
	}{
		"a renewed root":            {file: pemOf(issuing, root, renewed), root: renewed},
		"a cross-signed root":       {file: pemOf(issuing, rootByAcquirer, acquirer), root: acquirer},
		"a cross-signed issuing CA": {file: pemOf(issuingByAcquirer, acquirer), root: acquirer},
	} {
		moved := step[*identity.Roots](t, withIssuer(t, caRequest(2, 2, 1), c.file, issuing.Key), first)
		retired := step[*identity.Roots](t, withIssuer(t, caRequest(2, 2, 2), c.file, ""), moved)
		wantMutualTrust(t, first, moved, identity.PurposeServer)
		want := pki.Fingerprint(certOf(c.root))
		for _, roots := range []*identity.Roots{moved, retired} {
			today := pkitest.Must(pki.CAHash(roots.Trust().Bundle(), time.Now()))
			later := pkitest.Must(pki.CAHash(roots.Trust().Bundle(), afterExpiry.Now))
			if roots.CAHash != want || today != want || later != want {
				t.Errorf("%s: stored %.8s, k3s computes %.8s and later %.8s, want %.8s", name, roots.CAHash, today, later, want)
			}
		}
	}
}

func TestAGapInTheChainIsNamed(t *testing.T) {
	root := order{Name: "root"}.Make(t)
	policy := order{Name: "policy", Parent: root}.Make(t)
	mid := order{Name: "mid", Parent: policy}.Make(t)
	issuing := order{Name: "issuing", Parent: mid}.Make(t)
	leaf := order{Name: "leaf", Parent: issuing, Extensions: "basicConstraints = CA:FALSE"}.Make(t)

	for _, key := range []string{issuing.Key, ""} {
		wantSameRefusal(t, export{issuing, root}, key, `lacks "CN=mid", which signed "CN=issuing"`)
		wantSameRefusal(t, export{leaf, issuing, mid, root}, key, `lacks "CN=policy", which signed "CN=mid"`)
		wantSameRefusal(t, export{issuing, policy, root}, key, `lacks "CN=mid", which signed "CN=issuing"`)
	}
	wantSameRefusal(t, export{leaf, mid, policy, root}, issuing.Key, "does not match", "add the certificate")
}

func TestACertificateThatIsNoCAIsLeftOutOfTheChain(t *testing.T) {
	root := order{Name: "root"}.Make(t)
	mid := order{Name: "mid", Parent: root}.Make(t)
	issuing := order{Name: "issuing", Parent: mid}.Make(t)
	leaf := order{Name: "leaf", Parent: issuing, Extensions: "basicConstraints = CA:FALSE"}.Make(t)
	stored := step[*identity.Roots](t, withIssuer(t, caRequest(1, 1, 1), pemOf(issuing, mid, root), issuing.Key), nil)

	for _, file := range savedExports(t, export{leaf, issuing, mid, root}) {
		roots, _, err := createUnder(file, issuing.Key)
		if err != nil {
			t.Fatal(err)
		}
		if companyChain(roots) != pemOf(issuing, mid, root) {
			t.Fatal("another chain was chosen")
		}
		wantUnchanged(t, withIssuer(t, caRequest(1, 1, 1), file, ""), stored)
	}
	wantSameRefusal(t, export{leaf, issuing, mid, root}, leaf.Key, `"CN=leaf" is not a CA`)
	wantSameRefusal(t, export{leaf}, issuing.Key, "does not match", "CN=leaf")
}

func TestASecondChainIsRefusedWithWhatToTakeOut(t *testing.T) {
	root := order{Name: "root"}.Make(t)
	issuing := order{Name: "issuing", Parent: root}.Make(t)
	unrelated := order{Name: "unrelated"}.Make(t)
	orphan := order{Name: "orphan", Parent: unrelated}.Make(t)

	wantSameRefusal(t, export{issuing, root, unrelated}, issuing.Key, `key belongs to "CN=issuing"`, `Take out ["CN=unrelated"]`)
	wantSameRefusal(t, export{issuing, root, orphan}, issuing.Key, `Take out ["CN=orphan"]`)
	wantSameRefusal(t, export{issuing, root, unrelated}, "", "exactly one chain", "CN=issuing", "CN=unrelated")
}
