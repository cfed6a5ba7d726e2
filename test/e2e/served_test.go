package e2e

import (
	"path/filepath"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// checkOwnSigningKey restarts a server with a signing key of the user's. The flag is
// in no file, so only a token from the real API server can give it away.
func (s *site) checkOwnSigningKey(server *cluster.Node) {
	s.t.Helper()
	key := filepath.Join(s.t.TempDir(), "signer.key")
	if err := kube.WriteFile(key, []byte(pkitest.SEC1(pkitest.NewKey())), 0o600); err != nil {
		s.t.Fatal(err)
	}
	server.Args = append(server.Args,
		"--kube-apiserver-arg=service-account-signing-key-file="+key,
		"--kube-apiserver-arg=service-account-key-file="+key)
	address := rig.Loopback(rig.FreePort(s.t))
	server.Stop()
	s.watchWith(server, "--health-address", address)
	rig.AwaitHealth(s.t, address, "503 the service does not listen")
	server.Start()

	s.awaitLog(server, "signs tokens with a key that is not")
	rig.AwaitHealth(s.t, address, "200 ok")
	checkMemory(s.t, "sync --watch with a health check", peakMemory(s.syncs[server].PID()))
	s.run(server, 1, "status", "attention: the API server signs tokens", "accepts tokens from a key", "--user-managed service-keys")
	s.run(server, 0, "status --user-managed service-keys", "other", "settled")
}
