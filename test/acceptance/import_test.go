package acceptance

import (
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestAMinimalConfigurationAdoptsAnImportedCluster(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		// A server as RKE2 leaves it: self-signed CAs, and no token for agents.
		caFiles := map[string]string{}
		for _, name := range []string{"server-ca", "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca"} {
			a := newAuthority(t, "rke2-"+filepath.Base(name)+"@1700000000", newKey(t), nil, nil)
			caFiles[name+".crt"], caFiles[name+".key"] = a.pem(), sec1(t, a.key)
		}
		const dataDir = "node/var/lib/rancher/rke2/server/"
		for name, content := range caFiles {
			s.WriteFile(dataDir+"tls/"+name, content)
		}
		serviceKey, token := sec1(t, newKey(t)), "K10"+digest([]byte(caFiles["server-ca.crt"]))+"::server:the-old-password"
		s.WriteFile(dataDir+"tls/service.key", serviceKey)
		s.WriteFile(dataDir+"token", token+"\n")
		s.k3spki("import", "--root", filepath.Join(s.Dir, "node"))
		unchanged := s.snapshot()

		s.apply(block(ca), block(keys), block(server, pinned), block(agent, pinned))
		s.Settled()
		unchanged()
		state := s.State()
		equal(t, "the distribution", state[ca].String("distribution"), "rke2")
		equal(t, "the token", state[server].String("secure_token"), token)
		equal(t, "service.key", state[keys].String("files", "service.key"), serviceKey)
		for name, content := range caFiles {
			equal(t, name, state[ca].String("files", name), content)
		}

		s.refuses(block(ca, generation(2)), "This rotation needs new roots", "root_generation = 2")
		s.Write(block(ca, generation(2), "root_generation = 2"), block(keys, generation(2), cheapKeys), block(server, pinned, `owner = "platform"`), block(agent, pinned))
		plan := s.Plan()
		tf.Says(t, plan.Changes[keys].After.String("summary"), "two rounds")
		s.Apply(plan.File)
		s.Settled()
	})
}
