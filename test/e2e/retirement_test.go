package e2e

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// A real controller manager publishes ca.crt and signs the Secrets. The test
// writes the pod's status, as a kubelet would.
func TestARetirementWaitsForWorkloadsAndThenRevokes(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{}, directoryStore(t))
	s.apply(nil)
	s.Up(1, 0, s.image)
	n := s.Servers()[0]
	manager := s.startControllerManager(n)
	s.must(s.Admin().Create(t.Context(), kube.SecretsPath, kube.TokenSecret("ci", "")))
	oldToken := s.tokenIn("ci")
	s.addRunningPod("dns", n)
	old := s.Credentials()

	t.Log("new roots and keys wait for nothing")
	s.watch(n)
	s.apply(func(g *generations) { g.ca, g.roots, g.keys = 2, 2, 2 })
	s.converge()
	manager.Kill()
	s.startControllerManager(n)
	s.must(s.Admin().Create(t.Context(), kube.SecretsPath, kube.TokenSecret("recent", "")))
	s.tokenIn("recent")
	current := s.Credentials()

	t.Log("their retirement names what it would break")
	starts := n.Starts()
	s.apply(func(g *generations) { g.retireCA, g.retireKeys = 2, 2 })
	const pod, secret = "1 pod (default/dns) started before", "the token in 1 Secret (default/ci)"
	s.awaitLog(n, secret)
	s.run(n, 3, "status", pod, secret)

	t.Log("a token that is signed again no longer holds it")
	s.must(s.Admin().Do(t.Context(), http.MethodPatch, kube.SecretsPath+"/ci", kube.Object{"data": kube.Object{"token": nil}}, nil))
	newToken := s.tokenIn("ci")
	status, err := s.status(n)
	if err != nil || !strings.Contains(status.Next, pod) || strings.Contains(status.Next, "Secret") {
		t.Errorf("status says %q: %v", status.Next, err)
	}
	if n.Starts() != starts || !s.aggregatedServersTrust(old.Person) {
		t.Fatal("the retirement did not wait")
	}

	t.Log("the variable overrides the wait, and the old CAs go from everywhere")
	s.unwatch(n)
	s.env = append(s.env, "K3SPKI_IGNORE_WORKLOADS=true")
	s.watch(n)
	s.converge()
	if s.aggregatedServersTrust(old.Person) || !s.aggregatedServersTrust(current.Person) {
		t.Error("aggregated API servers do not trust the new CAs alone")
	}
	anyone := kube.Client{URL: s.URL, Roots: s.Admin().Roots}
	var notes []byte
	s.must(s.Admin().Get(t.Context(), "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", &notes))
	for token, want := range map[string]int{oldToken: http.StatusUnauthorized, newToken: http.StatusOK} {
		if _, err := anyone.WithToken(token).WhoAmI(t.Context()); kube.Code(err) != want {
			t.Errorf("a Secret's token gets %v, want %d", err, want)
		}
		if strings.Contains(s.log(n)+string(notes), token) {
			t.Error("a token is in the log or in a Lease")
		}
	}
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// startControllerManager starts one on the server's files as they are now, and waits until it has published them.
func (s *site) startControllerManager(n *cluster.Node) *rig.Process {
	s.t.Helper()
	command := kube.ControllerManagerCommand(n.Path("/etc/rancher/k3s/k3s.yaml"), n.DataPath("server/tls"))
	command.Path = rig.Tool(s.t, command.Path)
	manager := rig.Start(s.t, command)
	bundle, err := os.ReadFile(n.DataPath("server/tls/server-ca.crt"))
	s.must(err)
	manager.Await(s.t, "ca.crt to be published", func() error {
		var published struct{ Data map[string]string }
		err := s.Admin().Get(s.t.Context(), kube.RootCAPath, &published)
		if published.Data["ca.crt"] != string(bundle) {
			return errors.Join(errors.New("it is not the server's"), err)
		}
		return nil
	})
	return manager
}

// tokenIn waits until a Secret has a token.
func (s *site) tokenIn(name string) string {
	s.t.Helper()
	var secret struct{ Data struct{ Token []byte } }
	rig.Eventually(s.t, "a token in the Secret "+name, func() error {
		err := s.Admin().Get(s.t.Context(), kube.SecretsPath+"/"+name, &secret)
		if len(secret.Data.Token) == 0 {
			return errors.Join(errors.New("it has none"), err)
		}
		return nil
	})
	return string(secret.Data.Token)
}

func (s *site) addRunningPod(name string, n *cluster.Node) {
	s.t.Helper()
	spec := kube.Object{"nodeName": n.Name, "containers": []kube.Object{{"name": "main", "image": "none"}}}
	s.must(s.Admin().Create(s.t.Context(), kube.PodsPath, kube.Object{"metadata": kube.Object{"name": name}, "spec": spec}))
	running := kube.Object{"running": kube.Object{"startedAt": time.Now().UTC().Format(time.RFC3339)}}
	status := kube.Object{"phase": "Running", "containerStatuses": []kube.Object{{"name": "main", "state": running}}}
	s.must(s.Admin().Do(s.t.Context(), http.MethodPatch, fmt.Sprintf("%s/%s/status", kube.PodsPath, name), kube.Object{"status": status}, nil))
}

// aggregatedServersTrust verifies a client's certificate as they do, against what the API servers publish.
func (s *site) aggregatedServersTrust(client kube.Client) bool {
	s.t.Helper()
	var published struct{ Data map[string]string }
	s.must(s.Admin().Get(s.t.Context(), kube.AuthenticationPath, &published))
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: kube.ForClient}
	options.Roots.AppendCertsFromPEM([]byte(published.Data["client-ca-file"]))
	options.Intermediates.AppendCertsFromPEM(client.Cert.Cert)
	pair, err := client.Cert.TLS()
	s.must(err)
	_, err = pair.Leaf.Verify(options)
	return err == nil
}
