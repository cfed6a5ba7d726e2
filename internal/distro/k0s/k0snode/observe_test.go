package k0snode

import (
	"crypto/rand"
	"crypto/x509"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// controller is a controller's disk, and the store of its cluster.
type controller struct {
	host   host.Host
	layout k0s.Layout
	roots  *identity.Roots
	stored records.Records
}

func next[T identity.Primary](request identity.Request, stored identity.Primary) T {
	_, record, err := identity.Next(request, stored, identity.Attempt{Now: time.Now()})
	return pkitest.Must(identity.As[T](pkitest.Must(record, err)))
}

// importedController has CAs that start at notBefore, which the store has imported.
func importedController(t *testing.T, notBefore time.Time) *controller {
	c := &controller{host: host.New(t.TempDir()), layout: k0s.Layout{DataDir: k0s.Spec.DataDir}}
	bundles := map[identity.Purpose]string{}
	keys := map[identity.Purpose]pki.Secret{}
	for purpose, names := range k0s.Spec.CAFiles {
		ca := pkitest.Root(names.Certificate, func(cert *x509.Certificate) { cert.NotBefore = notBefore })
		bundles[purpose] = pkitest.Bundle(ca)
		keys[purpose] = pki.NewSecret(pkitest.PKCS8(ca.Key))
		c.put(names.Certificate, bundles[purpose])
		c.put(names.Key, keys[purpose].Reveal())
	}
	c.store(pkitest.Must(identity.ImportCAs("prod", identity.K0s, bundles, keys, time.Now())))
	c.stored.ServerToken = next[*identity.Token](identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: 1}, nil)
	c.stored.AgentToken = next[*identity.Token](identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 1}, nil)
	c.stored.ServiceKeys = next[*identity.ServiceKeys](keysRequest(1), nil)
	for _, file := range pkitest.Must(k0s.Spec.KeyFiles(c.stored.ServiceKeys)) {
		c.put(file.Path, file.Content.Reveal())
	}
	return c
}

func keysRequest(generation int) identity.ServiceKeysRequest {
	return identity.ServiceKeysRequest{Cluster: "prod", Generation: generation, RetireBefore: 1, Algorithm: pki.ECDSAP256}
}

func (c *controller) put(name, text string) {
	pkitest.Must(0, c.host.Update(host.File{Path: c.layout.PKI(name), Content: pki.NewSecret(text), Mode: 0o600}))
}

func (c *controller) store(roots *identity.Roots) {
	c.roots = roots
	c.stored.CA = roots.CA()
	c.stored.Trust = roots.Trust()
}

func (c *controller) renewCAs() {
	request := identity.NewCARequest("prod", identity.K0s)
	request.Generation = c.stored.Trust.Generation + 1
	c.store(next[*identity.Roots](request, c.roots))
}

func (c *controller) observe(t *testing.T, loaded *rollout.Loaded) syncer.Findings {
	view := rollout.View{Now: time.Now(), Health: rollout.Ready, Memory: rollout.Memory{Loaded: loaded}}
	machine := pkitest.Must(Open(c.host, k0s.Setup{Layout: c.layout, Role: identity.RoleServer}, "c1"))
	return pkitest.Must(machine.Observe(t.Context(), syncer.Known{View: view, Stored: &c.stored}))
}

func (c *controller) replace(t *testing.T, replacement rollout.Replacement) {
	pkitest.Must(0, c.observe(t, nil).ReplaceFiles(replacement))
}

// outdatedCAs names the CA files that are not the store's.
func (c *controller) outdatedCAs() []string {
	var names []string
	for purpose, files := range k0s.Spec.CAFiles {
		if pkitest.Must(c.host.Read(c.layout.PKI(files.Certificate))) != c.stored.Trust.Bundles[purpose] {
			names = append(names, files.Certificate)
		}
	}
	return names
}

func TestARenewalReplacesEveryCAWhateverItsAge(t *testing.T) {
	for name, age := range map[string]time.Duration{"old": pki.Year, "just made by k0s": 5 * time.Minute, "just made by OpenSSL": 0} {
		c := importedController(t, time.Now().Add(-age))
		if files := c.observe(t, nil).Files; files.CAs != "" || files.OtherCluster != "" {
			t.Errorf("%s: an import alone asks for %+v", name, files)
		}
		c.renewCAs()
		c.replace(t, rollout.Replacement{CAs: true})
		if outdated := c.outdatedCAs(); len(outdated) > 0 {
			t.Errorf("%s: %v stayed as they were", name, outdated)
		}
	}
}

func TestACAThatWasSkippedIsACauseOfItsOwn(t *testing.T) {
	c := importedController(t, time.Now().Add(-5*time.Minute))
	old := c.stored.Trust.Bundles[identity.PurposeEtcd]
	c.renewCAs()
	first := c.observe(t, nil).Files.CAs
	c.replace(t, rollout.Replacement{CAs: true})
	c.put("etcd/ca.crt", old)

	// A server restarts only once for each cause.
	found := c.observe(t, nil)
	if found.Files.CAs == "" || found.Files.CAs == first || found.Items[0].Lag != 1 {
		t.Errorf("the cause is %q after %q, and the item %+v", found.Files.CAs, first, found.Items[0])
	}
}

func TestAnOldReadingOfTheStoreUndoesNoRenewal(t *testing.T) {
	c := importedController(t, time.Now().Add(-5*time.Minute))
	before := c.roots
	c.renewCAs()
	c.replace(t, rollout.Replacement{CAs: true})
	c.store(before)
	if files := c.observe(t, nil).Files; files.CAs != "" || files.OtherCluster != "" {
		t.Errorf("got %+v", files)
	}
}

func TestACAThatItsOwnerSignedAgainIsRenewedToo(t *testing.T) {
	c := importedController(t, time.Now().Add(-pki.Year))
	ca, _, _ := c.stored.CA.Signer(identity.PurposeServer)
	template := *ca.Cert
	template.NotBefore = time.Now().Add(-time.Minute)
	c.put("ca.crt", pkitest.Block("CERTIFICATE", pkitest.Must(x509.CreateCertificate(rand.Reader, &template, &template, ca.Key.Public(), ca.Key))))
	c.renewCAs()
	c.replace(t, rollout.Replacement{CAs: true})
	if outdated := c.outdatedCAs(); len(outdated) > 0 {
		t.Errorf("%v stayed as they were", outdated)
	}
}

func TestOnlyWhatWasReplacedAwaitsARestart(t *testing.T) {
	for want, replacement := range map[string]rollout.Replacement{
		"":                {Tokens: true},
		"ca":              {CAs: true},
		"service-keys":    {Keys: true},
		"ca service-keys": {CAs: true, Keys: true},
	} {
		c := importedController(t, time.Now().Add(-pki.Year))
		loaded := &rollout.Loaded{Digests: c.observe(t, nil).Files.Disk}
		c.renewCAs()
		c.stored.ServiceKeys = next[*identity.ServiceKeys](keysRequest(2), c.stored.ServiceKeys)
		c.replace(t, replacement)
		var waiting []string
		for _, item := range c.observe(t, loaded).Items {
			if item.Served == "awaits a restart" {
				waiting = append(waiting, item.Name)
			}
		}
		if got := strings.Join(waiting, " "); got != want {
			t.Errorf("after %+v, %q awaits a restart; want %q", replacement, got, want)
		}
	}
}

func TestNewCAKeysAreLeftToTheOperator(t *testing.T) {
	c := importedController(t, time.Now().Add(-pki.Year))
	request := identity.NewCARequest("prod", identity.K0s)
	request.Generation = 2
	request.RootGeneration = 2
	request.AllowOutage = true
	c.store(next[*identity.Roots](request, c.roots))
	files := c.observe(t, nil).Files
	const lastStep = "`kubectl delete configmap -n kube-system extension-apiserver-authentication`"
	if files.CAs != "" || !strings.Contains(files.Refusal, lastStep) {
		t.Errorf("got %+v", files)
	}
}

func TestFilesOfAnotherClusterAreNamed(t *testing.T) {
	for name, text := range map[string]string{
		"ca.crt":      pkitest.Bundle(pkitest.Root("other")),
		"etcd/ca.crt": pkitest.Bundle(pkitest.Root("other")),
		"sa.key":      pkitest.PKCS8(pkitest.NewKey()),
	} {
		c := importedController(t, time.Now().Add(-pki.Year))
		c.put(name, text)
		if got := c.observe(t, nil).Files.OtherCluster; !strings.Contains(got, path.Join("pki", name)) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestTokensAreCurrentOnceTheirManifestsAreWritten(t *testing.T) {
	c := importedController(t, time.Now().Add(-pki.Year))
	want := func(outdated bool, onDisk string) {
		t.Helper()
		found := c.observe(t, nil)
		if agent := found.Items[3]; found.Files.Tokens != outdated || agent.Disk != onDisk {
			t.Errorf("outdated is %v and the item %+v; want %v and %q", found.Files.Tokens, agent, outdated, onDisk)
		}
	}
	want(true, "")
	c.replace(t, rollout.Replacement{Tokens: true})
	want(false, "1")
	c.stored.AgentToken = next[*identity.Token](identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 2}, c.stored.AgentToken)
	want(true, "1")
	c.replace(t, rollout.Replacement{Tokens: true})
	want(false, "2")
}

func TestMembersGoByTheirPeerAddresses(t *testing.T) {
	for answer, want := range map[string][]string{
		`[{"id": 7, "peerURLs": ["https://[fd00::2]:2380"]}, {"name": "c1", "peerURLs": ["https://10.0.0.1:2380"]}]`: {
			"10.0.0.1 https://10.0.0.1:6443", "fd00::2 https://[fd00::2]:6443",
		},
		`[{"peerURLs": ["https://10.0.0.1:2380"]}, {"peerURLs": ["https://c2.example.com:2380"]}]`: nil,
		`[{"name": "c1"}]`: nil,
		`<html>`:           nil,
	} {
		members, err := parseMembers([]byte(answer), "6443")
		var got []string
		for _, member := range members {
			got = append(got, member.Name+" "+member.API)
		}
		if !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %q, %v", answer, got, err)
		}
	}
}
