package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/health"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

func TestOnlyAVoterWithAQuorumIsHealthy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kube.Prepare(t, dir)
	files := kube.EtcdClientTLS(dir)
	pair := pkitest.Must(tls.LoadX509KeyPair(files.CertFile, files.KeyFile))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pkitest.Must(os.ReadFile(files.CAFile)))
	newURL := func() string { return "https://" + rig.Loopback(rig.FreePort(t)) }
	await := func(url, want string) {
		t.Helper()
		rig.Eventually(t, "the check to say "+want, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
			defer cancel()
			got := fmt.Sprint(health.EtcdVoter(ctx, strings.TrimPrefix(url, "https://"), roots, pair))
			if !strings.Contains(got, want) {
				return fmt.Errorf("it says %s", got)
			}
			return nil
		})
	}
	first := kube.StartEtcd(t, dir)
	await(first.URLs[0], "<nil>")

	// As under k3s, the second member's client port speaks only gRPC.
	second := kube.EtcdMember{Name: "second", DataDir: filepath.Join(t.TempDir(), "etcd"), ClientURL: newURL(), PeerURL: newURL()}.WithK3sTLS(dir)
	second.Args = []string{"--listen-client-http-urls=" + newURL()}
	second = pkitest.Must(machine.AddMember(t.Context(), first.Client(dir), second, true))
	command := second.Command()
	command.Path = rig.Tool(t, command.Path)
	rig.Start(t, command)
	await(second.ClientURL, "is a learner")

	rig.Eventually(t, "a promotion", func() error { return machine.Promote(t.Context(), first.Client(dir), second.PeerURL) })
	await(second.ClientURL, "<nil>")
	first.Members[0].Kill()
	await(second.ClientURL, "has no quorum")
}
