package kube

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// Prepare makes a tls directory ready for [StartEtcd] and [StartAPIServers] as
// a k3s start would: see [Tree.Ensure]. An empty directory gets k3s's default CAs.
func Prepare(t testing.TB, tlsDir string) {
	t.Helper()
	if err := (Tree{Dir: tlsDir}).Ensure(); err != nil {
		t.Fatalf("issuing leaves in %s: %v", tlsDir, err)
	}
}

// Issue returns a leaf from one of a tls directory's CAs, such as [ClientCA].
func Issue(t testing.TB, tlsDir, ca string, leaf Leaf) Pair {
	t.Helper()
	signer, err := LoadCA(filepath.Join(tlsDir, ca))
	if err != nil {
		t.Fatal(err)
	}
	pair, err := signer.Issue(leaf, Validity{})
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

// KubeletClient describes the client certificate of a node.
func KubeletClient(node string) Leaf {
	return Leaf{CN: "system:node:" + node, O: []string{"system:nodes"}, Usages: ForClient}
}

// MustReadPair is [ReadPair] for a test.
func MustReadPair(t testing.TB, base string) Pair {
	t.Helper()
	pair, err := ReadPair(base)
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

// PodToken is [Client.RequestToken] for a test.
func (c Client) PodToken(t testing.TB, account string) (token string) {
	t.Helper()
	rig.Eventually(t, "a service-account token", func() (err error) {
		token, err = c.RequestToken(t.Context(), account)
		return err
	})
	return token
}

// An Etcd is a running etcd cluster.
type Etcd struct {
	URLs    []string // for clients, one for each member
	Members []*rig.Process
}

// StartEtcd starts one member on each prepared tls directory, and waits until
// every member has a quorum.
func StartEtcd(t testing.TB, tlsDirs ...string) *Etcd {
	t.Helper()
	members := make([]EtcdMember, len(tlsDirs))
	var cluster []string
	for i, dir := range tlsDirs {
		members[i] = EtcdMember{
			Name:      fmt.Sprintf("member-%d", i),
			DataDir:   filepath.Join(t.TempDir(), "etcd"),
			ClientURL: "https://" + rig.Loopback(rig.FreePort(t)),
			PeerURL:   "https://" + rig.Loopback(rig.FreePort(t)),
		}.WithK3sTLS(dir)
		cluster = append(cluster, members[i].Name+"="+members[i].PeerURL)
	}
	etcd := &Etcd{}
	for _, m := range members {
		m.Cluster = cluster
		if len(members) == 1 {
			m.Args = QuickElection
		}
		command := m.Command()
		command.Path = rig.Tool(t, command.Path)
		etcd.URLs, etcd.Members = append(etcd.URLs, m.ClientURL), append(etcd.Members, rig.Start(t, command))
	}
	for i, p := range etcd.Members {
		p.Await(t, "etcd to have a quorum", func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			return EtcdClient{etcd.URLs[i : i+1], EtcdClientTLS(tlsDirs[i])}.Ping(ctx)
		})
	}
	return etcd
}

// Client returns a client with a tls directory's etcd/client pair. To try any
// other certificate, get "/health" with a [Client].
func (e *Etcd) Client(tlsDir string) EtcdClient { return EtcdClient{e.URLs, EtcdClientTLS(tlsDir)} }

// An APIServer is a running kube-apiserver. Its Kill is the quick way to stop it.
type APIServer struct {
	*rig.Process
	URL, TLSDir string
}

// StartAPIServers starts one kube-apiserver on each prepared tls directory,
// and waits until all are ready.
func StartAPIServers(t testing.TB, etcd *Etcd, tlsDirs ...string) []*APIServer {
	t.Helper()
	var servers []*APIServer
	for _, dir := range tlsDirs {
		port := rig.FreePort(t)
		command := APIServerCommand("127.0.0.1", port, etcd.Client(dir), K3sFlags(dir, ""))
		command.Path = rig.Tool(t, command.Path)
		s := &APIServer{rig.Start(t, command), "https://" + rig.Loopback(port), dir}
		// One at a time: two that fill an empty etcd at once can stop each other.
		admin := s.Admin(t)
		s.Await(t, "kube-apiserver to be ready", func() error { return admin.Ready(t.Context()) })
		servers = append(servers, s)
	}
	return servers
}

// StartAPIServer is [StartAPIServers] for one.
func StartAPIServer(t testing.TB, etcd *Etcd, tlsDir string) *APIServer {
	t.Helper()
	return StartAPIServers(t, etcd, tlsDir)[0]
}

// Anonymous returns a client without credentials that trusts the server's own
// server-ca.crt.
func (s *APIServer) Anonymous(t testing.TB) Client {
	t.Helper()
	roots, err := os.ReadFile(filepath.Join(s.TLSDir, ServerCA+".crt"))
	if err != nil {
		t.Fatal(err)
	}
	return Client{URL: s.URL, Roots: roots}
}

// Admin returns a client with the server's own client-admin certificate.
func (s *APIServer) Admin(t testing.TB) Client {
	t.Helper()
	return s.Anonymous(t).WithCert(MustReadPair(t, filepath.Join(s.TLSDir, "client-admin")))
}
