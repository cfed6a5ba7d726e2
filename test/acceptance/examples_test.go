package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func example(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(rig.Repository(t), "examples", name))
	must(t, err)
	return string(data)
}

func TestTheProviderExample(t *testing.T) {
	eachCLI(t, onMoto, func(t *testing.T, s *stack) {
		s.apply(example(t, "provider/provider.tf"))
		s.Settled()
		tf.Says(t, s.State()[ca].String("secret_arn"), ":eu-west-1:")
	})
}

func TestTheResourceExamples(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		s.Env = append(s.Env, "TF_VAR_agent_password=my-own")
		for _, address := range []string{ca, keys, server, agent} {
			dir := "resources/" + strings.TrimSuffix(address, ".this") + "/"
			config := example(t, dir+"resource.tf")
			s.apply(config)
			checksum := s.State()[address].String("stored", "checksum")

			s.loseState()
			_, command, _ := strings.Cut(example(t, dir+"import.sh"), "\nterraform ")
			s.Must(strings.Fields(command)...)
			equal(t, address+" after import.sh", s.State()[address].String("stored", "checksum"), checksum)

			s.loseState()
			tf.Says(t, s.apply(config, example(t, dir+"import-by-string-id.tf")), "1 imported", "0 destroyed")
			s.loseState()
		}
		equal(t, "the agents' password", s.record("agent-token").String("token"), "my-own")
	})
}

func TestTheOtherExamples(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		c := newCompany(t, nil, nil)
		c.save(s)
		env := s.Env
		s.Env = append(s.Env, "TF_VAR_issuer_key="+c.key)
		s.apply(block(ca), example(t, "resources/k3spki_cluster_ca/issuer.tf"))
		s.Env = env
		s.Settled()
		equal(t, "the hash under the company", s.State()["k3spki_cluster_ca.under_company"].String("ca_hash"), digest(c.root.cert.Raw))

		other := s.another()
		bundle := s.State()[ca].String("files", "server-ca.crt")
		other.WriteFile("server-ca.crt", bundle)
		other.apply(example(t, "data-sources/k3spki_cluster/data-source.tf"), example(t, "functions/ca_hash/function.tf"),
			example(t, "ephemeral-resources/k3spki_secrets/ephemeral-resource.tf"))
		other.Settled()
		equal(t, "server_ca", other.Outputs().String("server_ca"), bundle)
		equal(t, "token_prefix", other.Outputs().String("token_prefix"), "K10"+s.State()[ca].String("ca_hash")+"::")
		equal(t, "the token's file", other.ReadFile("agent-token"), s.record("agent-token").String("token")+"\n")
	})
}
