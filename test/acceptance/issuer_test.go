package acceptance

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestAnUnusableIssuerIsRefusedAtPlan(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		good := newCompany(t, nil, nil)
		edited := func(edit func(*certificate)) company { return newCompany(t, edit, nil) }
		encrypted := rig.MustRun(t, rig.Command{
			Path: rig.Tool(t, "openssl"), Args: []string{"pkey", "-aes256", "-passout", "pass:testing"}, Stdin: good.key,
		})
		config, want := "", map[string]string{}
		for name, c := range map[string]struct {
			company
			argument, phrase string
		}{
			"pathlen0":     {edited(func(c *certificate) { c.MaxPathLenZero = true }), "", "has path length 0"},
			"rootpathlen1": {newCompany(t, nil, func(c *certificate) { c.MaxPathLen = 1 }), "", "has path length 1"},
			"leaf":         {edited(func(c *certificate) { c.IsCA = false }), "", "is not a CA"},
			"nokeyusage":   {edited(func(c *certificate) { c.KeyUsage = 0 }), "", "keyCertSign"},
			"clientonly":   {edited(func(c *certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }), "", "trial certificate"},
			"constrained":  {edited(func(c *certificate) { c.PermittedDNSDomains = []string{"example.com"} }), "", "trial certificate"},
			"expired":      {edited(func(c *certificate) { c.NotAfter = time.Now().Add(-time.Hour) }), "", "expired on"},
			"noroot":       {good.with(good.issuing.pem(), good.key), "", `lacks "CN=Example Root"`},
			"otherkey":     {good.with(good.chain, pkcs8(t, newKey(t))), "", "does not match"},
			"encrypted":    {good.with(good.chain, encrypted), "", "is encrypted"},
			"nokey":        {good.with(good.chain, ""), "", "Set private_key_pem_wo"},
			"keyinchain":   {good.with(good.chain+good.key, good.key), "", "holds a private key"},
			"path":         {good.with("/etc/pki/chain.pem", good.key), "", "not its path"},
			"k0s":          {good, `distribution = "k0s"`, "one self-signed certificate per CA"},
		} {
			c.saveAs(s, name)
			address := "k3spki_cluster_ca." + name
			config, want[address] = config+block(address, fmt.Sprintf("cluster = %q", name), c.argument, issuerFrom(name, "")), c.phrase
		}
		s.refusesEach(config, want)
	})
}

func TestAnIssuerWorksAsPeopleSaveIt(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		c := newCompany(t, nil, nil)
		rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
		must(t, err)
		rsaIssuing := newAuthority(t, "Example RSA CA", rsaKey, c.root, nil)
		windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
		const parameters = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
		cases := map[string]company{
			"pkcs8":      c,
			"sec1":       c.with(c.root.pem()+c.issuing.pem(), sec1(t, c.issuing.key)),
			"parameters": c.with("Bag Attributes\nsubject=CN = Example\n"+c.chain, parameters+sec1(t, c.issuing.key)),
			"windows":    c.with(windows(c.chain), windows(c.key)),
			"pkcs1":      c.with(rsaIssuing.pem()+c.root.pem(), encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))),
		}
		var config []string
		for name, saved := range cases {
			saved.saveAs(s, name)
			config = append(config, block("k3spki_cluster_ca."+name, fmt.Sprintf("cluster = %q", name), issuerFrom(name, "")))
		}
		s.apply(config...)
		s.Settled()

		s.WriteFile("root.pem", c.root.pem())
		state := s.State()
		for name := range cases {
			resource := state["k3spki_cluster_ca."+name]
			bundle := resource.String("files", "server-ca.crt")
			equal(t, name+": the bundle ends in the root", strings.HasSuffix(bundle, c.root.pem()), true)
			equal(t, name+": the hash", resource.String("ca_hash"), digest(c.root.cert.Raw))
			lacks(t, resource.String("files", "client-ca.crt"), c.root.pem())
			s.WriteFile("bundle.pem", bundle)
			rig.MustRun(t, rig.Command{
				Path: rig.Tool(t, "openssl"), Dir: s.Dir,
				Args: []string{"verify", "-x509_strict", "-CAfile", "root.pem", "-untrusted", "bundle.pem", "bundle.pem"},
			})
		}
	})
}

func TestTheLifeOfAnIssuer(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		c := newCompany(t, func(c *certificate) { c.NotAfter = time.Now().AddDate(2, 0, 0) }, nil)
		c.save(s)
		tf.Says(t, s.apply(block(ca, issuer(""))), "CA lifetime is capped")
		equal(t, "expires_at", s.State()[ca].String("expires_at"), c.issuing.cert.NotAfter.Format(time.RFC3339))

		// Between rotations the key can stay in its safe, and the chain can be saved anew.
		keyless := `issuer = { certificate_pem = file("company-chain.pem") }`
		s.Write(block(ca, keyless))
		s.Settled()
		s.refuses(block(ca, generation(2), keyless), "Set private_key_pem_wo")
		c.with(c.root.pem()+"\n"+c.issuing.pem(), c.key).save(s)
		s.Write(block(ca, issuer("")))
		s.plans(map[string]string{ca: "update"})

		// A new issuing CA under the same root takes new roots, and keeps the hash.
		renewed := newAuthority(t, "Example Issuing CA 2", newKey(t), c.root, nil)
		c.with(renewed.pem()+c.root.pem(), pkcs8(t, renewed.key)).save(s)
		s.refuses(block(ca, generation(2), issuer("")), "Another issuer needs new roots", "root_generation to 2")
		s.Write(block(ca, generation(2), "root_generation = 2", issuer(`purposes = ["server", "client"]`)))
		plan := s.Plan()
		tf.Says(t, plan.Text, "The company's root vouches for cluster administrators")
		equal(t, "the planned hash", plan.Changes[ca].After.String("ca_hash"), digest(c.root.cert.Raw))
		s.Apply(plan.File)
		s.Settled()

		s.Write(assumeUpgrade, block(ca, generation(3), leak, issuer("")))
		tf.Says(t, s.Plan().Text, "under the company's root are NOT revoked")

		s.apply(block(ca, generation(3), "root_generation = 3"))
		equal(t, "the hash without an issuer is new", s.State()[ca].String("ca_hash") != digest(c.root.cert.Raw), true)
	})
}

func TestAnIssuerFromTheSameApply(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		c := newCompany(t, nil, nil)
		c.save(s)
		declaration, chain := later("chain", `file("company-chain.pem")`)
		s.Write(declaration, block(ca, "issuer = { certificate_pem = "+chain+`, private_key_pem_wo = file("company-key.pem") }`))
		plan := s.Plan()
		equal(t, "impact", plan.Changes[ca].After.String("impact"), "none")
		s.Apply(plan.File)
		equal(t, "the hash", s.State()[ca].String("ca_hash"), digest(c.root.cert.Raw))
	})
}

func TestCAHashFollowsK3s(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		c := newCompany(t, nil, nil)
		signer := newAuthority(t, "signer", newKey(t), c.issuing, nil)
		oldRoot := newAuthority(t, "old root", newKey(t), nil, nil)
		cross := newAuthority(t, "Example Root", c.root.key, oldRoot, nil)
		lone, crlf := c.root.pem(), strings.ReplaceAll(c.root.pem(), "\n", "\r\n")
		broken := signer.pem() + c.root.pem()
		cases := map[string]struct{ file, want string }{
			"lone":   {lone, digest([]byte(lone))},
			"crlf":   {crlf, digest([]byte(crlf))},
			"chain":  {signer.pem() + c.chain, digest(c.root.cert.Raw)},
			"cross":  {signer.pem() + c.issuing.pem() + cross.pem() + oldRoot.pem(), digest(oldRoot.cert.Raw)},
			"broken": {broken, digest([]byte(broken))},
		}
		var config []string
		for name, c := range cases {
			s.WriteFile(name, c.file)
			config = append(config, fmt.Sprintf("output %[1]q { value = provider::k3spki::ca_hash(file(%[1]q)) }", name))
		}
		s.apply(config...)
		for name, c := range cases {
			equal(t, name, s.Outputs().String(name), c.want)
		}
	})
}

func TestAChainAsACompanyExportsIt(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		noKeyUsage := func(c *certificate) { c.KeyUsage = 0 }
		c := newCompany(t, nil, noKeyUsage)
		expired := newAuthority(t, "Example Root", c.root.key, nil, func(c *certificate) { c.NotAfter = time.Now().Add(-time.Hour) })
		s.WriteFile("export.pem", expired.pem()+c.chain)
		p7b := rig.MustRun(t, rig.Command{
			Path: rig.Tool(t, "openssl"), Dir: s.Dir, Args: []string{"crl2pkcs7", "-nocrl", "-certfile", "export.pem"},
		})
		c.with(strings.ReplaceAll(p7b, " PKCS7-", " CERTIFICATE-"), c.key).save(s)
		s.Write(block(ca, issuer("")))
		plan := s.Plan()
		tf.Says(t, plan.Text, "A company CA has no key usage")
		s.Apply(plan.File)
		equal(t, "the hash", s.State()[ca].String("ca_hash"), digest(c.root.cert.Raw))
		s.Settled()

		// A renewed root in the file changes nothing until the next new roots.
		renewed := newAuthority(t, "Example Root", c.root.key, nil, func(c *certificate) { c.NotAfter = time.Now().AddDate(30, 0, 0) })
		c.with(renewed.pem()+c.chain, c.key).save(s)
		s.apply(block(ca, generation(2), issuer("")))
		equal(t, "the hash under the same roots", s.State()[ca].String("ca_hash"), digest(c.root.cert.Raw))
		tf.Says(t, s.apply(block(ca, generation(3), "root_generation = 3", issuer(""))), "more than one valid root")
		equal(t, "the hash under new roots", s.State()[ca].String("ca_hash"), digest(renewed.cert.Raw))
		s.Settled()
	})
}
