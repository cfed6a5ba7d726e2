package acceptance

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

func signedBy(argument, value string) string {
	return `issuer = { certificate_pem = file("company-chain.pem"), ` + argument + ` = "` + value + `" }`
}

// keylessOn has one CLI plan without keys, so that a test on both covers both ways.
// It returns an argument for the provider, and one for the resource.
func keylessOn(chosen, cli tf.CLI) (ofProvider, ofResource string) {
	if cli != chosen {
		return "", ""
	}
	return "plan_reads_keys = false", noKeys
}

func TestTheLifeOfAnIssuerInKMS(t *testing.T) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		s := onDirectory(t, cli)
		aws := moto.New(t)
		s.Env = append(s.Env, aws.Env()...)
		arn, key := aws.SigningKey("eu-west-1", "ECC_NIST_P256")
		root := pkitest.Root("company")
		s.WriteFile("company-chain.pem", root.Certify("issuing", key)+pkitest.Bundle(root))
		ofProvider, ofResource := keylessOn(tf.Tofu, cli)
		provider := fmt.Sprintf("provider \"k3spki\" {\n%s\nassume_role { role_arn = \"arn:aws:iam::%s:role/pki\" }\n}\n", ofProvider, aws.Account)
		config := func(arguments ...string) string {
			return provider + block(ca, append(arguments, ofResource, signedBy("kms_key_id", arn))...)
		}

		s.Write(config())
		plan := s.Plan()
		equal(t, "signatures of a plan", aws.Count("Sign"), 0)
		s.Apply(plan.File)
		equal(t, "signatures of generation 1", aws.Count("Sign"), 1)
		equal(t, "the provider's role was assumed", aws.Count("AssumeRole") > 0, true)

		unchanged := s.snapshot("roots", "ca", "trust")
		denial := aws.Inject(moto.Rule{Action: "Sign", Fault: moto.Fail(http.StatusBadRequest, "AccessDeniedException", "Not allowed.")})
		s.Write(config(generation(2)))
		s.Fails("apply -auto-approve", "The issuer did not sign", "allow kms:Sign")
		unchanged()
		denial.Remove()
		aws.ResetCalls()
		plan = s.Plan()
		equal(t, "signatures of a rotation's plan", aws.Count("Sign"), 0)
		equal(t, "the planned hash", plan.Changes[ca].After.String("ca_hash"), digest(root.Cert.Raw))
		s.Apply(plan.File)
		s.apply(config(generation(3), "root_generation = 3"))
		equal(t, "signatures of two rotations", aws.Count("Sign"), 2)

		aws.ResetCalls()
		s.apply(config(generation(3), "root_generation = 3", "retire_before = 3"))
		s.loseState()
		s.Apply()
		s.Settled()
		equal(t, "calls of a retirement, an adoption and a quiet plan", len(aws.Calls()), 0)
	})
}

func TestTheLifeOfAnIssuerInVault(t *testing.T) {
	t.Parallel()
	server := vault.Start(t, vault.Options{TLS: true})
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		s := onDirectory(t, cli)
		mount, chain := server.MountPKI(t)
		s.WriteFile("company-chain.pem", chain)
		const address = "k3spki_cluster_ca.under_vault"
		ofProvider, ofResource := keylessOn(tf.Terraform, cli)
		provider := "provider \"k3spki\" {\n" + ofProvider + "\n}\n"
		config := func(arguments ...string) string {
			text := strings.ReplaceAll(example(t, "resources/k3spki_cluster_ca/vault.tf"), `"pki_int"`, `"`+mount+`"`)
			return provider + strings.Replace(text, `cluster = "payments"`, strings.Join(append(arguments, ofResource, `cluster = "prod"`), "\n"), 1)
		}
		limit := func(ttl string) {
			server.Call(t, http.MethodPost, "sys/mounts/"+mount+"/tune", vault.Fields{"max_lease_ttl": ttl}, nil)
		}

		s.Env = append(s.Env, server.Env("")...)
		s.Write(config())
		plan := s.Plan()
		equal(t, "certificates of a plan, which has no token", server.Signed(t, mount), 0)
		s.Env = append(s.Env, server.Env(server.Token(t, vault.SigningPolicy(mount)))...)
		s.Apply(plan.File)
		equal(t, "certificates of generation 1", server.Signed(t, mount), 1)
		hash := s.State()[address].String("ca_hash")

		unchanged := s.snapshot("roots", "ca", "trust")
		limit("768h")
		s.Write(config(generation(2)))
		s.Fails("apply -auto-approve", "short-lived", "after 32 days", "max_lease_ttl")
		unchanged()
		limit("200000h")
		s.Apply()
		// This one asks for more than the chain has left.
		last := config(generation(3), "root_generation = 3", `validity = "30y"`)
		tf.Says(t, s.apply(last), "CA lifetime is capped")
		equal(t, "certificates, with the refused one", server.Signed(t, mount), 4)
		equal(t, "the hash", s.State()[address].String("ca_hash"), hash)

		s.Env = append(s.Env, "VAULT_ADDR=", "VAULT_TOKEN=")
		s.Settled()
		s.refuses(config(generation(4), "root_generation = 3"), "set VAULT_ADDR")
	})
}

func TestAnIssuerSignsInOneWay(t *testing.T) {
	t.Parallel()
	s := onDirectory(t, tf.Tofu)
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a refused issuer was called: %s %s", r.Method, r.URL)
	}))
	defer service.Close()
	s.Env = append(s.Env, "VAULT_ADDR="+service.URL, "AWS_ENDPOINT_URL="+service.URL)
	newCompany(t, nil, nil).save(s)
	var config strings.Builder
	want := map[string]string{}
	for name, c := range map[string]struct{ issuer, phrase string }{
		"keyandkms": {issuer: issuer(`kms_key_id = "alias/a"`), phrase: "Set only one"},
		"both":      {issuer: signedBy(`vault_mount = "pki", kms_key_id`, "alias/a"), phrase: "Set only one"},
		"mount":     {issuer: signedBy("vault_mount", "../sys"), phrase: "vault_mount: a mount is a path"},
		"nomount":   {issuer: signedBy("vault_mount", ""), phrase: "vault_mount: a mount is a path"},
		"token":     {issuer: signedBy("vault_mount", "pki?token=x"), phrase: "token_file"},
		"spaces":    {issuer: signedBy("kms_key_id", "alias/a "), phrase: "kms_key_id: a key is named by"},
		"otherarn":  {issuer: signedBy("kms_key_id", "arn:aws:iam::123456789012:role/a"), phrase: "not that of a KMS key"},
	} {
		address := "k3spki_cluster_ca." + name
		config.WriteString(block(address, `cluster = "`+name+`"`, c.issuer))
		want[address] = c.phrase
	}
	s.refusesEach(config.String(), want)
}
