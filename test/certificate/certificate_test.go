// Package certificate tests k3spki_certificate under the real CLIs.
package certificate

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/dir"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestMain(m *testing.M) { moto.Main(m) }

const (
	address = "k3spki_certificate.web"
	secret  = "k3spki/prod/certificates/web"
)

func ca(arguments ...string) string {
	return "resource \"k3spki_cluster_ca\" \"this\" {\ncluster = \"prod\"\n" + strings.Join(arguments, "\n") + "\n}"
}

// leaf names its cluster as text, so it does not depend on the CA.
func leaf(arguments ...string) string {
	return "resource \"k3spki_certificate\" \"web\" {\ncluster = \"prod\"\nname = \"web\"\nca = \"client\"\n" + strings.Join(arguments, "\n") + "\n}"
}

// site is a workspace on a directory store.
type site struct {
	*tf.Workspace

	t     *testing.T
	store string
}

func newSite(t *testing.T, cli tf.CLI) site {
	store := t.TempDir()
	return site{tf.New(t, cli, "K3SPKI_STORE=file:"+store), t, store}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s site) file() string { return filepath.Join(s.store, secret+".json") }

func (s site) get(attribute string) string { return s.State()[address].String(attribute) }

// seed stores a CA, and leaf's certificate as an apply of age ago left it.
func (s site) seed(age, validity time.Duration, window pki.RenewalWindow) *identity.Certificate {
	l := must(ledger.New(must(dir.New(s.store, "k3spki")), "prod"))
	l.Now = func() time.Time { return time.Now().Add(-age) }
	must(l.Apply(s.t.Context(), identity.NewCARequest("prod", identity.K3s), nil))
	return must(l.IssueCertificate(s.t.Context(), identity.CertificateRequest{
		Cluster: "prod", Name: "web", Generation: 1, CA: identity.PurposeClient, Algorithm: pki.ECDSAP256, Window: window,
		Leaf: identity.Leaf{CommonName: "web", Usages: identity.Usages(), Validity: validity},
	}, 0)).Record
}

// applies checks what the plan does to the certificate, and applies it as saved.
func (s site) applies(does string) tf.Plan {
	s.t.Helper()
	plan := s.Plan()
	if got := plan.Changes[address].Does(); got != does {
		s.t.Fatalf("the plan does %q, want %q:\n%s", got, does, plan.Text)
	}
	s.Apply(plan.File)
	return plan
}

// published checks that the secret holds the state's certificate, and a key for it.
func (s site) published() (certificate, key string) {
	s.t.Helper()
	var fields tf.Values
	if err := json.Unmarshal(must(os.ReadFile(s.file())), &fields); err != nil {
		s.t.Fatal(err)
	}
	certificate, key = fields.String("certificate_pem"), fields.String("private_key_pem")
	if _, err := tls.X509KeyPair([]byte(certificate), []byte(key)); err != nil || certificate != s.get("certificate_pem") {
		s.t.Fatalf("the secret does not hold the state's certificate with its key (%v)", err)
	}
	return certificate, key
}

func (s site) verifiesUnder(bundle string) {
	s.t.Helper()
	s.WriteFile("ca.pem", bundle)
	s.WriteFile("leaf.pem", s.get("certificate_pem"))
	rig.MustRun(s.t, rig.Command{Path: rig.Tool(s.t, "openssl"), Dir: s.Dir,
		Args: strings.Fields("verify -x509_strict -purpose sslclient -CAfile ca.pem -untrusted leaf.pem leaf.pem")})
}

func TestItIsMadeWithItsCAAndFollowsItsRotations(t *testing.T) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		s := newSite(t, cli)
		const names = `dns_names = ["web.example.com", "*.web.example.com"]` + "\n" + `ip_addresses = ["10.0.0.1", "fd00::1"]`
		s.Write(ca(), leaf(names))
		s.Apply()
		s.Settled()
		first, firstKey := s.published()
		bundle := s.State()["k3spki_cluster_ca.this"].String("files", "client-ca.crt")
		s.verifiesUnder(bundle)
		cert, renewAt := must(pki.ParseCertificates(first))[0], must(time.Parse(time.RFC3339, s.get("renew_at")))
		if share := float64(renewAt.Sub(cert.NotBefore)) / float64(cert.NotAfter.Sub(cert.NotBefore)); share < 0.499 || share > 0.8 {
			t.Errorf("renew_at is at %.3f of the life", share)
		}
		if cert.VerifyHostname("a.web.example.com") != nil || cert.VerifyHostname("fd00::1") != nil || cert.Subject.CommonName != "web" {
			t.Errorf("the certificate is for %v, %v and %v", cert.Subject, cert.DNSNames, cert.IPAddresses)
		}

		s.Write(ca("generation = 2"), leaf(names))
		s.Apply()
		tf.Says(t, s.applies("delete,create").Text, "its CA has rotated")
		if second, key := s.published(); second == first || key != firstKey {
			t.Error("a plain rotation must bring a new certificate on the same key")
		}

		s.Write(ca("generation = 3", "root_generation = 3"), leaf(names, "ca_generation = k3spki_cluster_ca.this.generation"))
		if plan := s.applies("delete,create"); plan.Changes[address].After.String("secret_arn") != s.file() {
			t.Error("secret_arn is not known in the plan, so an IAM policy would show a diff")
		}
		if _, key := s.published(); key == firstKey || s.get("issuer_generation") != "3" {
			t.Error("new roots must bring a new key, in the same apply")
		}
		s.verifiesUnder(bundle)
		s.Settled()
	})
}

func TestTheClockReplacesItInEitherOrder(t *testing.T) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		for lifecycle, does := range map[string]string{"ignore_changes = all": "delete,create", "create_before_destroy = true": "create,delete"} {
			s := newSite(t, cli)
			old := s.seed(60*pki.Day, 100*pki.Day, pki.RenewalWindow{From: 90, To: 95})
			s.Write(leaf(`validity = "100d"`, "renew_between = [90, 95]"))
			tf.Says(t, s.Apply(), "Adopting the stored certificate")

			s.Write(leaf(`validity = "100d"`, "renew_between = [50, 55]"))
			s.applies("update")
			if certificate, _ := s.published(); certificate != old.PEM() {
				t.Fatal("changing the window replaced the certificate")
			}

			s.Write(leaf(`validity = "100d"`, "renew_between = [50, 55]", "lifecycle {\n"+lifecycle+"\n}"))
			tf.Says(t, s.applies(does).Text, "renew_at has passed", "forces replacement")
			if certificate, key := s.published(); certificate == old.PEM() || key != old.Key.Reveal() {
				t.Fatal("a renewal must bring a new certificate on the same key")
			}
			s.Settled()
		}
	})
}

func TestASavedPlanAppliesAfterRenewAt(t *testing.T) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		arguments := `validity = "99h"` + "\nrenew_between = [50, 50]"
		// A slow machine gets more time to make the plans before the moment.
		for margin := 5 * time.Second; ; margin *= 3 {
			s := newSite(t, cli)
			old := s.seed(49*time.Hour-margin, 99*time.Hour, pki.RenewalWindow{From: 50, To: 50})
			fresh := site{tf.New(t, cli, s.Env...), t, s.store}
			fresh.Write(leaf(arguments))
			create := fresh.Plan()
			s.Write(leaf(arguments))
			s.Apply()
			s.Write(leaf(arguments, "keep_keys_in_state = false"))
			update := s.Plan()
			if time.Now().After(old.RenewAt()) {
				continue
			}
			time.Sleep(time.Until(old.RenewAt()) + time.Millisecond)

			s.Apply(update.File)
			if certificate, _ := s.published(); certificate != old.PEM() {
				t.Fatal("an update in place issued a certificate")
			}
			replace := s.Plan()
			fresh.Apply(create.File)
			renewed, _ := fresh.published()
			s.Apply(replace.File)
			if certificate, _ := s.published(); renewed == old.PEM() || certificate != renewed || replace.Changes[address].Does() != "delete,create" {
				t.Fatal("the two plans must renew once between them")
			}
			return
		}
	})
}

func TestALostSecretIsRepairedOrIssuedAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, tf.Tofu)
	first := s.seed(0, pki.Year, pki.DefaultRenewalWindow())
	s.Write(leaf())
	s.Apply()
	for _, harm := range []func(string) error{os.Remove, func(name string) error { return os.WriteFile(name, []byte("{}"), 0o600) }} {
		must(0, harm(s.file()))
		s.applies("update")
		if certificate, _ := s.published(); certificate != first.PEM() {
			t.Fatal("the state's copy was not put back")
		}
	}

	s.Write(leaf("keep_keys_in_state = false"))
	s.applies("update")
	must(0, os.Remove(s.file()))
	tf.Says(t, s.applies("delete,create").Text, "its secret is lost")
	s.published()
	if strings.Contains(s.ReadFile(tf.StateFile), "PRIVATE KEY") || s.get("record") != "" {
		t.Error("the state holds a key")
	}
	s.Settled()
}

func TestOnlyWhatChangesTheCertificateReplacesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, tf.Terraform)
	s.seed(0, pki.Year, pki.DefaultRenewalWindow())
	s.Write(leaf(`dns_names = ["a.example.com"]`, `ip_addresses = ["fd00::1"]`))
	s.Apply()
	first, firstKey := s.published()

	s.Write(leaf(`dns_names = ["A.example.com"]`, `ip_addresses = ["fd00:0::1"]`, `validity = "365d"`, `common_name = "web"`, "organizations = []", "ca_generation = 1"))
	s.applies("update")
	s.Settled()
	s.Fails("plan -replace="+address, "Replacing does not reissue", "generation = 2")

	s.Write(`resource "terraform_data" "ip" { input = "10.0.0.9" }`, leaf(`ip_addresses = [terraform_data.ip.output]`))
	s.applies("delete,create")
	if certificate, key := s.published(); certificate == first || key != firstKey {
		t.Error("another address must bring a new certificate on the same key")
	}
	s.Write(leaf(`ip_addresses = ["10.0.0.9"]`, "generation = 2"))
	s.applies("delete,create")
	if _, key := s.published(); key == firstKey {
		t.Error("another generation must bring a new key")
	}
}

func TestOneThatEndsWithItsCAIsNotReplacedForEver(t *testing.T) {
	t.Parallel()
	s := newSite(t, tf.Tofu)
	old := s.seed(9*pki.Year, 20*pki.Year, pki.DefaultRenewalWindow())
	s.Write(leaf(`validity = "20y"`))
	s.Apply()
	tf.Says(t, s.Settled(), "The certificate ends with its CA")
	if certificate, _ := s.published(); certificate != old.PEM() {
		t.Error("it was renewed, which gains nothing")
	}
}

func TestTheExampleAppliesAndImports(t *testing.T) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		const example = "k3spki_certificate.apiserver"
		s := newSite(t, cli)
		s.Copy("examples/resources/k3spki_certificate")
		block := s.ReadFile("import-by-string-id.tf")
		s.WriteFile("import-by-string-id.tf", "")
		s.Write()
		s.Apply()
		before := s.State()[example]
		s.Must("state", "rm", example)
		s.Fails("import "+example+" apiserver", "prod/apiserver")
		s.Fails("import "+example+" prod-etcd/other", "does not exist")

		s.WriteFile("import-by-string-id.tf", block)
		s.Apply()
		if after := s.State()[example]; fmt.Sprint(after) != fmt.Sprint(before) {
			t.Error("the import did not lead to the same state")
		}
	})
}

func TestBadArgumentsAreRefusedAtPlan(t *testing.T) {
	t.Parallel()
	s := newSite(t, tf.Tofu)
	s.seed(0, pki.Year, pki.DefaultRenewalWindow())
	s.Write(leaf(`dns_names = ["10.0.0.1", "https://a.example.com", "a.*.example.com"]`, `ip_addresses = ["10.0.0.0/8"]`, `common_name = "a\nb"`, `validity = "soon"`))
	s.Fails("plan", `"10.0.0.1" is an IP address`, `"https://a.example.com" is not a DNS name`, `"a.*.example.com" is not`, `"10.0.0.0/8" is not an IP address`, "unprintable", "is not a duration")
	for config, want := range map[string]string{
		leaf("renew_between = [80, 50]"):                 "the lower first",
		leaf(`usages = ["server"]`):                      "needs a name",
		strings.Replace(leaf(), `"client"`, `"etcd"`, 1): `k3s has no "etcd" CA`,
	} {
		s.Write(config)
		s.Fails("plan", want)
	}
}

func TestInSecretsManagerACrashAddsNoVersionAndNothingIsDeleted(t *testing.T) {
	t.Parallel()
	aws := moto.New(t)
	w := tf.New(t, tf.Tofu, aws.Env()...)
	write := func(tag string, arguments ...string) {
		w.Write(`provider "k3spki" { tags = { `+tag+` = "x" } }`, ca(), leaf(arguments...))
	}
	write("one")
	w.Apply()

	write("one", "generation = 2")
	aws.Inject(moto.Rule{Secret: secret, When: moto.Call.IsWrite, Times: 1, After: func(moto.Call) { w.KillProvider() }})
	w.Fails("apply -auto-approve")
	w.Apply()

	write("two", "generation = 2")
	w.Apply()
	if tags := fmt.Sprint(aws.Do("DescribeSecret", map[string]any{"SecretId": secret})["Tags"]); !strings.Contains(tags, "two") || strings.Contains(tags, "one") {
		t.Errorf("the tags are %s", tags)
	}
	if versions := aws.Versions(secret); versions != 2 || aws.Count("DeleteSecret") != 0 {
		t.Errorf("the secret has %d versions, want 2, and was deleted %d times", versions, aws.Count("DeleteSecret"))
	}

	aws.Schedule(secret)
	w.Destroy()
}
