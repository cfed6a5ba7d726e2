package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/etcdmember"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// Newer releases of k3s move etcd's HTTP routes to another port, and leave the client port to gRPC.
func TestTheHealthOfARealEtcdMember(t *testing.T) {
	t.Parallel()
	for _, port := range []string{"shared", "gRPC only"} {
		t.Run(port, func(t *testing.T) {
			dir := t.TempDir()
			pkitest.Must(0, kube.Tree{Dir: dir, Program: "k3s"}.Ensure())
			address := rig.Loopback(rig.FreePort(t))
			freeURL := func() string { return "https://" + rig.Loopback(rig.FreePort(t)) }
			member := kube.EtcdMember{Name: "a", DataDir: t.TempDir(), ClientURL: "https://" + address, PeerURL: freeURL()}.WithK3sTLS(dir)
			if port == "gRPC only" {
				member.Args = []string{"--listen-client-http-urls=" + freeURL()}
			}
			bundle := pkitest.Must(os.ReadFile(filepath.Join(dir, "etcd/server-ca.crt")))
			roots := pki.Pool(pkitest.Must(pki.ParseCertificates(string(bundle)))...)
			health := func(client string) error {
				pair := pkitest.Must(kube.MustReadPair(t, filepath.Join(dir, client)).TLS())
				return etcdmember.Health(t.Context(), address, roots, *pair)
			}

			etcd := rig.Start(t, member.Command())
			etcd.Await(t, "the member to be healthy", func() error { return health("etcd/client") })
			if health("client-admin") == nil {
				t.Error("a certificate from another CA got an answer")
			}
			etcd.Kill()
			if health("etcd/client") == nil {
				t.Error("a stopped member is healthy")
			}
		})
	}
}
