package etcd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func (c *cluster) refuses(client kube.Client) {
	c.t.Helper()
	for _, h := range c.hosts {
		client.URL, client.Insecure = h.ClientURL, true
		if client.Get(c.t.Context(), "/health", nil) == nil {
			c.t.Errorf("%s still takes a certificate from the retired root", h.Name)
		}
	}
}

func TestNoWriteFailsThroughRenewalsAndARootRotation(t *testing.T) {
	c, app := newCluster(newSite(t, tf.Tofu)), t.TempDir()
	apply := func(generation, retireBefore int, lifetime string) {
		c.Write(fmt.Sprintf(authority, generation, generation, retireBefore), fmt.Sprintf(certificate, lifetime))
		c.Apply()
	}
	// Certificates fall due within seconds, yet outlast any stall of the machine.
	const brief = "validity = \"4m\"\nrenew_between = [11, 12]"
	apply(1, 1, brief)
	for _, h := range c.hosts {
		c.install(h, "--role", "etcd", "--san", h.address(), "--validity", "4m")
	}
	c.run(app, "install", "--role", "etcd-client", "--certificate", "app", "--endpoint", c.hosts[0].ClientURL)
	c.start()
	events := c.eventsOn(c.hosts[0])
	events.start()
	first := credentials(app, "node")
	writers := []*writer{
		c.write("admin", func() kube.Client { return credentials(c.hosts[0].root, "admin") }),
		c.write("client", func() kube.Client { return credentials(app, "node") }),
		c.write("client that read ca.pem once", func() kube.Client { return first.WithCert(credentials(app, "node").Cert) }),
	}
	check := func(during string, mayRetry int) {
		t.Helper()
		for _, w := range writers {
			w.check(t, during, mayRetry)
		}
	}
	c.watch(app)
	var watchers []*rig.Process
	for _, h := range c.hosts {
		watchers = append(watchers, c.watch(h.root, "--renew-between", "11,12"))
	}

	serials := map[string][]string{}
	note := func(name, serial string) {
		if !slices.Contains(serials[name], serial) {
			serials[name] = append(serials[name], serial)
		}
	}
	rig.Eventually(t, "two renewals of every certificate", func() error {
		note("app", leaf(app, "node").SerialNumber.String())
		note("admin", leaf(c.hosts[0].root, "admin").SerialNumber.String())
		for _, h := range c.hosts {
			note(h.Name, must(kube.Client{URL: h.ClientURL}.WithCert(credentials(app, "node").Cert).Served(t.Context()))[0].SerialNumber.String())
		}
		for name, seen := range serials {
			if len(seen) < 3 {
				c.Apply()
				return fmt.Errorf("%s has had %d", name, len(seen)-1)
			}
		}
		return nil
	})
	if check("the renewals", 0); slices.Max(c.restarts()) > 0 {
		t.Fatalf("renewals restarted the members %v times", c.restarts())
	}

	for i, h := range c.hosts {
		watchers[i].Kill()
		c.install(h, "--validity", "1y")
		c.watch(h.root)
	}
	old := credentials(c.hosts[0].root, "admin")
	apply(2, 1, "")
	c.settle(1, app)
	events.settle(1)
	// Each member swaps its key once, and one handshake can come between the two renames.
	check("the root rotation", len(c.hosts))
	if issuer := leaf(app, "node").Issuer.CommonName; !strings.HasPrefix(issuer, "etcd-ca@2") {
		t.Errorf("the client's certificate is from %s", issuer)
	}
	old.URL = c.hosts[1].ClientURL
	if err := old.Get(t.Context(), "/health", nil); err != nil {
		t.Errorf("the old root is not trusted until it is retired: %v", err)
	}

	apply(2, 2, "")
	c.settle(2, app)
	check("the retirement", 0)
	c.refuses(old)
	events.settle(2)
	events.refuses(old)
}

func TestAClusterThatIsBehindCatchesUpAndWaitsForAMemberThatIsDown(t *testing.T) {
	c := newCluster(newSite(t, tf.Tofu))
	witness := c.hosts[2]
	apply := func(generation, retireBefore int) {
		c.Write(fmt.Sprintf(authority, generation, generation, retireBefore), fmt.Sprintf(certificate, ""), fmt.Sprintf(`
			resource "k3spki_certificate" "witness" {
			  cluster       = "prod"
			  ca_generation = k3spki_cluster_ca.this.generation
			  name          = "witness"
			  ca            = "etcd"
			  ip_addresses  = ["127.0.0.1", %q]
			}`, witness.address()))
		c.Apply()
	}
	apply(1, 1)
	for _, h := range c.hosts[:2] {
		c.install(h, "--role", "etcd", "--san", h.address(), "--report")
	}
	c.install(witness, "--role", "etcd-client", "--certificate", "app", "--certificate", "witness")
	c.start()
	old := credentials(c.hosts[0].root, "admin")
	w := c.write("admin", func() kube.Client { return credentials(c.hosts[0].root, "admin") })

	apply(2, 1)
	apply(2, 2)
	// The first member to restart stays down, and the witness has no sync yet.
	for _, h := range c.hosts[:2] {
		h.held.Store(true)
		c.watch(h.root)
	}
	var down, up *host
	rig.Eventually(t, "a member to stop", func() error {
		i := slices.Index(c.restarts(), 1)
		if i < 0 {
			return errors.New("none has")
		}
		down, up = c.hosts[i], c.hosts[1-i]
		return nil
	})
	c.awaitStatus(up.root, `"state": "waiting"`, "the lock is held by "+down.Name)
	up.held.Store(false)
	down.held.Store(false)
	for _, h := range c.hosts[:2] {
		c.awaitStatus(h.root, `"state": "waiting"`, "waits for member etcd2 to serve a certificate from the new CA")
	}
	if early := c.awaitReport(report.Rolling, report.Waiting).Items[report.ClusterCA]; early.Stored != 2 || early.Generation == 2 || early.OldestTrusted == 2 {
		t.Errorf("while the witness lags, the report has %+v", early)
	}

	c.watch(witness.root)
	for _, h := range c.hosts {
		c.awaitStatus(h.root, `"state": "settled"`, `"lag": 0`)
	}
	settled := c.awaitReport(report.Settled)
	if settled.Servers.Current != 3 || len(settled.Items) != 1 || settled.History[0].RetiredAt.IsZero() {
		t.Errorf("the report is %+v", settled)
	}
	w.check(t, "the catching up", len(c.hosts))
	c.refuses(old)
	if _, err := os.Stat(filepath.Join(witness.root, sslDir, "ca-key.pem")); err == nil {
		t.Error("the witness holds the CA's key")
	}
}
