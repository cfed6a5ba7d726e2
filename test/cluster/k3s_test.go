package cluster_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func wantStatus(t *testing.T, client kube.Client, path string, want int) {
	t.Helper()
	if err := client.Get(t.Context(), path, nil); kube.Code(err) != want {
		t.Errorf("%s: %v, want %d", path, err, want)
	}
}

func wantNoStart(t *testing.T, n *cluster.Node, reason string) {
	t.Helper()
	logged := len(n.Log())
	if err := n.TryRestart(); err == nil || !strings.Contains(n.Log()[logged:], reason) {
		t.Fatalf("want %s to fail with %q, got: %v", n.Name, reason, err)
	}
}

func awaitLog(t *testing.T, n *cluster.Node, text string) {
	t.Helper()
	rig.Eventually(t, n.Name+" to log "+text, func() error {
		if !strings.Contains(n.Log(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

func mustRun(t *testing.T, n *cluster.Node, args ...string) {
	t.Helper()
	if result := n.Run(args...); result.Code != 0 {
		t.Fatal(result)
	}
}

// stageServiceKey stages a new signing key, followed by more, for rotate-ca.
func stageServiceKey(t *testing.T, n *cluster.Node, more []byte) (content []byte, rotateCA []string) {
	_, key := kube.NewKey()
	content = slices.Concat(key, more)
	must(t, kube.WriteFile(n.Path("/staged/tls/service.key"), content, 0o600))
	return content, []string{"certificate", "rotate-ca", "--path", "/staged", "--server", n.JoinURL()}
}

// The steps share one server, and each leaves it running.
func TestK3sIsUnforgiving(t *testing.T) {
	c := cluster.New(t, cluster.Options{Token: "one", AgentToken: "agents", Env: []string{"STANDIN_NODE_GRACE=5s"}})
	c.Up(1, 0, nil)
	s := c.Servers()[0]
	anyone, serviceKey := s.Supervisor(), s.DataPath("server/tls/service.key")
	wrongHash := "K10" + strings.Repeat("0", 64)

	t.Log("roles")
	wantStatus(t, anyone, "/v1-k3s/readyz", http.StatusForbidden)
	wantStatus(t, anyone.WithPassword("node", "one"), "/v1-k3s/readyz", http.StatusUnauthorized)
	wantStatus(t, anyone.WithPassword("server", "one"), "/v1-k3s/readyz", http.StatusForbidden)
	wantStatus(t, anyone.WithPassword("node", "agents"), "/v1-k3s/readyz", http.StatusOK)
	wantStatus(t, anyone.WithPassword("node", "agents"), "/v1-k3s/server-bootstrap", http.StatusForbidden)
	wantStatus(t, anyone.WithPassword("server", "one"), "/v1-k3s/token", http.StatusMethodNotAllowed)
	wantStatus(t, anyone.WithHeader("X-Remote-User", "system:admin"), "/api", http.StatusUnauthorized)

	t.Log("joining")
	joiner := c.AddServer("joiner")
	joiner.Configure(kube.Object{"token": wrongHash + "::server:one"})
	wantNoStart(t, joiner, "token CA hash does not match")
	joiner.Configure(kube.Object{"token": "one", "agent-token": wrongHash + "::node:agents"})
	wantNoStart(t, joiner, "token CA hash does not match")
	joiner.Configure(kube.Object{"token": "another", "agent-token": "agents"})
	wantNoStart(t, joiner, "not authorized")
	twin := c.AddAgent(s.Name)
	twin.Launch()
	awaitLog(t, twin, "Node password rejected")
	twin.Kill()

	t.Log("an agent's rights and readiness")
	agent := c.AddAgent("agent")
	agent.Start()
	kubelet, err := kube.ReadKubeconfig(agent.DataPath("agent/kubelet.kubeconfig"))
	must(t, err)
	promotion := kube.Object{"metadata": kube.Object{"labels": kube.Object{kube.ControlPlaneLabel: "true"}}}
	if err := kubelet.Do(t.Context(), http.MethodPatch, kube.NodesPath+"/agent", promotion, nil); kube.Code(err) != http.StatusForbidden {
		t.Errorf("a kubelet set its own role: %v", err)
	}
	agent.Configure(kube.Object{"token": "stale"})
	agent.Restart() // its certificate still lets it in
	agent.Kill()
	rig.Eventually(t, "the agent not to be Ready", func() error {
		if node, err := s.Admin().Node(t.Context(), "agent"); err != nil || node.Ready() {
			return fmt.Errorf("%+v: %w", node.Status, err)
		}
		return nil
	})

	t.Log("rotate-ca")
	original := read(t, serviceKey)
	_, rotateCA := stageServiceKey(t, s, nil)
	if result := s.Run(rotateCA...); !strings.Contains(result.Stderr, "certificate error ID") || strings.Contains(result.Stderr, "signing key") {
		t.Errorf("want an opaque error, got %v", result)
	}
	awaitLog(t, s, "old ServiceAccount signing key not in new")
	stageServiceKey(t, s, original)
	must(t, os.Chtimes(s.Path("/staged/tls/service.key"), time.Unix(1, 0), time.Unix(1, 0)))
	mustRun(t, s, rotateCA...)
	if !bytes.Equal(read(t, serviceKey), original) {
		t.Error("rotate-ca changed a live file")
	}
	wantNoStart(t, s, "service.key newer than datastore")
	must(t, os.Remove(serviceKey))
	s.Start()
	live := read(t, serviceKey)
	if bytes.Equal(live, original) {
		t.Error("the start did not take the stored key")
	}

	t.Log("token rotate, which also undoes a pending rotate-ca")
	stageServiceKey(t, s, live)
	mustRun(t, s, rotateCA...)
	mustRun(t, s, "token", "rotate", "--new-token", "two", "--server", s.JoinURL())
	wantStatus(t, anyone.WithPassword("server", "two"), "/v1-k3s/token", http.StatusUnauthorized)
	wantStatus(t, anyone.WithPassword("server", "one"), "/v1-k3s/token", http.StatusMethodNotAllowed)
	wantNoStart(t, s, "encrypted with different token")

	t.Log("a changed agent token, and certificate rotate")
	admin := s.Admin().Cert.Cert
	mustRun(t, s, "certificate", "rotate", "--service", "admin")
	s.Configure(kube.Object{"token": "two", "agent-token": "changed"})
	s.Start()
	if !bytes.Equal(read(t, serviceKey), live) || bytes.Equal(s.Admin().Cert.Cert, admin) {
		t.Error("want the service key from before the undone rotation, and a new admin certificate")
	}
	later := time.Now().Add(time.Minute) // k3s forgives three seconds, and the steps above may be quicker
	must(t, os.Chtimes(s.DataPath("server/cred/passwd"), later, later))
	wantNoStart(t, s, "cred/passwd newer than datastore")
}

func TestRKE2OnAnExternalDatastore(t *testing.T) {
	c := cluster.New(t, cluster.Options{
		Distribution: "rke2", ExternalDatastore: true, Token: "one", Env: []string{"STANDIN_VERSION=v1.31.1+rke2r1"},
	})
	c.Up(1, 1, nil)
	s := c.Servers()[0]
	wantStatus(t, s.Supervisor().WithPassword("server", "one"), "/v1-rke2/server-bootstrap", http.StatusBadRequest)
	if user, err := c.Credentials().Person.WhoAmI(t.Context()); user.Username != "load" {
		t.Errorf("got user %v, error %v", user, err)
	}

	stranger := c.AddServer("stranger")
	stranger.Configure(kube.Object{"token": "another"})
	wantNoStart(t, stranger, "encrypted with different token")

	_, rotateCA := stageServiceKey(t, s, read(t, s.DataPath("server/tls/service.key")))
	mustRun(t, s, rotateCA...)
	wantNoStart(t, s, "cred/passwd newer than datastore") // this release's fault
}

func TestTheLoadSeesFailuresAndExpiry(t *testing.T) {
	c := cluster.New(t, cluster.Options{}) // with no token, and as if on SQLite
	c.Up(1, 0, func(n *cluster.Node) { n.Configure(kube.Object{"cluster-init": nil}) })
	s, load := c.Servers()[0], c.StartLoad()
	load.AddClient("forged", c.Credentials().Pod.WithToken("forged"))
	rig.Eventually(t, "a request of each kind", func() error {
		if r := load.Report(); len(r.Succeeded) < 2 || len(r.Failures) == 0 {
			return fmt.Errorf("%+v", r)
		}
		return nil
	})
	if first := load.Report().Failures[0]; first.Client != "forged" || kube.Code(first.Err) != http.StatusUnauthorized {
		t.Errorf("the first failure: %+v", first)
	}

	// A listener certificate that is marked static is served even when expired.
	ca, err := kube.LoadCA(s.DataPath("server/tls/server-ca"))
	must(t, err)
	pair, err := ca.Issue(kube.Leaf{CN: "k3s", Names: []string{s.IP}, Usages: kube.ForServer}, kube.Validity{Lifetime: -time.Second})
	must(t, err)
	must(t, s.Admin().Do(t.Context(), http.MethodPatch, "/api/v1/namespaces/kube-system/secrets/k3s-serving", kube.Object{
		"metadata": kube.Object{"annotations": kube.Object{"listener.cattle.io/static": "true"}},
		"data":     kube.Object{"tls.crt": pair.Cert, "tls.key": pair.Key},
	}, nil))
	rig.Eventually(t, "the expired certificate to be seen", func() error {
		if r := load.Report(); r.Expired["server-1:6443"].IsZero() {
			return fmt.Errorf("%v", r.Expired)
		}
		return nil
	})
}

func TestARegeneratedListenerCertificateSpreads(t *testing.T) {
	c := cluster.New(t, cluster.Options{ExternalDatastore: true, Token: "one"})
	c.Up(2, 0, nil)
	first, second := c.Servers()[0], c.Servers()[1]
	before, err := second.Supervisor().Served(t.Context())
	must(t, err)
	must(t, kube.WriteFile(first.DataPath("server/tls/dynamic-cert-regenerate"), nil, 0o600))
	first.Restart()
	rig.Eventually(t, "the other server to serve a new certificate", func() error {
		after, err := second.Supervisor().Served(t.Context())
		if err == nil && after[0].Equal(before[0]) {
			return errors.New("it serves the old one")
		}
		return err
	})
}
