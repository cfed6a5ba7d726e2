package e2e

import (
	"crypto"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// resources declares the four, each with the same arguments.
func resources(arguments ...string) string {
	var config strings.Builder
	for _, kind := range []string{"cluster_ca", "service_keys", "server_token", "agent_token"} {
		fmt.Fprintf(&config, "resource \"k3spki_%s\" \"this\" {\ncluster = \"prod\"\n%s\n}\n", kind, strings.Join(arguments, "\n"))
	}
	return config.String()
}

// leaked is what a thief of the state and of the nodes' disks has.
type leaked struct {
	cluster.Credentials

	server, agent string
	kubelet       kube.Pair
	// serviceKeys has the key that signs and, if there is one, the next.
	serviceKeys []crypto.PublicKey
	// etcdClient is the path of a pair, less its suffix. It is empty on an external datastore.
	etcdClient string
}

func (s *site) leak() leaked {
	s.t.Helper()
	server, agent := s.Servers()[0], s.Nodes()[len(s.Servers())]
	stolen := leaked{
		Credentials: s.Credentials(),
		kubelet:     kube.MustReadPair(s.t, agent.DataPath("agent/client-kubelet")),
		serviceKeys: pkitest.Must(pki.ParsePublicKeys(string(pkitest.Must(os.ReadFile(server.DataPath("server/tls/service.key")))))),
	}
	stolen.server, stolen.agent = s.passwords()
	if s.Datastore == "" {
		stolen.etcdClient = filepath.Join(s.t.TempDir(), "client")
		pkitest.Must(0, kube.MustReadPair(s.t, server.DataPath("server/tls/etcd/client")).Write(stolen.etcdClient))
	}
	return stolen
}

// refuseAll tries each leaked credential on every server.
func (s *site) refuseAll(stolen leaked) {
	s.t.Helper()
	s.refuse("server", stolen.server)
	s.refuse("node", stolen.server)
	s.refuse("node", stolen.agent)
	s.refuseClients(stolen.Pod, stolen.Person, stolen.Person.WithCert(stolen.kubelet))
	for _, n := range s.Servers() {
		var served struct{ Keys []struct{ Kid string } }
		if err := n.Admin().Get(s.t.Context(), "/openid/v1/jwks", &served); err != nil || len(served.Keys) == 0 {
			s.t.Fatalf("the keys of %s: %v", n.Name, err)
		}
		for _, key := range stolen.serviceKeys {
			if strings.Contains(fmt.Sprint(served), pkitest.Must(pki.KeyID(key))) {
				s.t.Errorf("%s still trusts a leaked service key", n.Name)
			}
		}
		if stolen.etcdClient != "" {
			s.refuseEtcdClient(n, stolen.etcdClient)
		}
	}
}

func (s *site) refuseClients(clients ...kube.Client) {
	s.t.Helper()
	for _, n := range s.Servers() {
		for i, client := range clients {
			client.URL = "https://" + n.Address(cluster.APIPort)
			client.Roots = n.Admin().Roots
			if _, err := client.WhoAmI(s.t.Context()); kube.Code(err) != http.StatusUnauthorized {
				s.t.Errorf("on %s, the old client %d gets %v", n.Name, i, err)
			}
		}
	}
}

func (s *site) refuseEtcdClient(n *cluster.Node, pair string) {
	s.t.Helper()
	etcd := kube.EtcdClient{URLs: []string{"https://" + n.Address(cluster.EtcdPort)}, TLS: kube.EtcdClientTLS(n.DataPath("server/tls"))}
	if err := etcd.Ping(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	etcd.TLS.CertFile, etcd.TLS.KeyFile = pair+".crt", pair+".key"
	if etcd.Ping(s.t.Context()) == nil {
		s.t.Errorf("etcd on %s accepts a leaked certificate", n.Name)
	}
}

// The agents of an imported cluster use the server token, which is the one that has leaked.
func TestAnIncidentOnAnImportedCluster(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{Token: "the-one-password-for-all"}, directoryStore(t), reports)
	s.Up(1, 1, func(*cluster.Node) {})
	server, agent := s.Nodes()[0], s.Nodes()[1]
	s.run(server, 0, "import")
	s.apply(nil)
	s.run(server, 0, "install --role server")
	s.run(agent, 0, "install --role agent")
	for _, n := range s.Nodes() {
		s.watchWith(n, "--grace", "24h", "--maintenance-window", closedWindow())
	}
	s.awaitReport(`"supports_incidents": true`)
	stolen := s.leak()

	t.Log("the apply dies before the server token is written, and nothing new reaches the cluster")
	s.workspace.Write(resources(`incident = "leak"`, "generation = 2"), rollout(t))
	tf.Says(t, s.workspace.Apply("-target", "k3spki_cluster_ca.this", "-target", "k3spki_agent_token.this"), "rotate that once more")
	s.awaitReport("k3spki_server_token")
	s.run(server, 1, "status", "the old server token could download", "apply the same label on k3spki_server_token, k3spki_service_keys")
	late := s.AddAgent("late")
	late.Configure(kube.Object{"token": nil})
	s.run(late, 1, "install --role agent --timeout 2s --join "+s.JoinURL, "the store has retired")
	if server.Starts() != 1 {
		t.Fatal("the server has restarted")
	}

	t.Log("the next apply ends with everything refused, and asks for one more agent token")
	tf.Says(t, s.workspace.Apply(), "An incident revokes")
	s.refuseAll(stolen)
	s.checkServed()
	s.checkAgents([]*cluster.Node{agent})
	s.awaitReport("rotate k3spki_agent_token once more")
	s.image(late)
	late.Start()
	s.Remove(late)

	_, exposed := s.passwords()
	s.rewatch(s.Nodes())
	s.apply(func(g *generations) { *g = generations{2, 2, 2, 2, 2, 2, 3} })
	s.converge()
	s.refuse("node", exposed)
}
