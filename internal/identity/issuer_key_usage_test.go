package identity_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const onlyCA = "basicConstraints = critical, CA:TRUE"

func TestACompanyCAWithNoKeyUsageIsAcceptedWithAWarning(t *testing.T) {
	bareRoot := order{Name: "bare", Extensions: onlyCA}.Make(t)
	root := order{Name: "root"}.Make(t)
	barePolicy := order{Name: "bare", Parent: root, Extensions: onlyCA}.Make(t)
	for name, chain := range map[string]export{
		"the root":           {order{Name: "issuing", Parent: bareRoot}.Make(t), bareRoot},
		"a root that issues": {bareRoot},
		"a middle tier":      {order{Name: "issuing", Parent: barePolicy}.Make(t), barePolicy, root},
	} {
		t.Run(name, func(t *testing.T) {
			var roots *identity.Roots
			for _, file := range savedExports(t, chain) {
				made, notices, err := createUnder(file, chain[0].Key)
				if err != nil || len(notices) != 1 {
					t.Fatalf("error %v, warnings %v", err, notices)
				}
				for _, part := range []string{"CN=bare", "key usage", "-x509_strict", "Python 3.13"} {
					if !strings.Contains(notices[0].Detail, part) {
						t.Errorf("the warning does not mention %q: %s", part, notices[0].Detail)
					}
				}
				roots = made
			}

			// The warning is true: Go and plain OpenSSL accept the chain, and strict OpenSSL does not.
			bundle := roots.Trust().Bundle()
			certs := pkitest.Must(pki.ParseCertificates(bundle))
			if _, err := pki.Verify(certs[0], certs[1:], nil, time.Now()); err != nil {
				t.Error(err)
			}
			verify := []string{
				"verify", "-no-CApath", "-no-CAstore",
				"-CAfile", pkitest.TempFile(t, chain[len(chain)-1].Cert),
				"-untrusted", pkitest.TempFile(t, bundle),
			}
			pkitest.MustOpenSSL(t, bundle, verify...)
			if out, err := pkitest.OpenSSL(t, bundle, append(verify, "-x509_strict")...); err == nil || !strings.Contains(out, "key usage") {
				t.Errorf("strict OpenSSL says: %s", out)
			}
			step[*identity.Roots](t, withIssuer(t, caRequest(2, 1, 1), pemOf(chain...), chain[0].Key), roots)
		})
	}
}

func TestARootWhoseKeyUsageForbidsSigningIsRefused(t *testing.T) {
	for _, usage := range []string{"keyUsage = digitalSignature", "keyUsage = DER:03:02:00:00"} {
		root := order{Name: "root", Extensions: onlyCA + "\n" + usage}.Make(t)
		issuing := order{Name: "issuing", Parent: root}.Make(t)
		wantSameRefusal(t, export{issuing, root}, issuing.Key, `"CN=root"`, "keyCertSign")
	}
}

func TestAVersion1RootIsRefusedAsOne(t *testing.T) {
	key := pkitest.PKCS8(pkitest.NewKey())
	keyFile := pkitest.TempFile(t, key)
	root, err := pkitest.OpenSSL(t, "", "req", "-new", "-x509v1", "-key", keyFile, "-subj", "/CN=root", "-config", os.DevNull)
	if err != nil {
		// Older releases lack that option, and make version 1 when there are no extensions.
		request := pkitest.MustOpenSSL(t, "", "req", "-new", "-key", keyFile, "-subj", "/CN=root")
		root = pkitest.MustOpenSSL(t, request, "x509", "-req", "-signkey", keyFile)
	}
	_, _, err = createUnder(root, key)
	pkitest.WantError(t, err, "version 1")
}
