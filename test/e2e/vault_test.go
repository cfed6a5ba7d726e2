package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

// sshStandIn runs a command on the machine whose root is linked beside it. The
// files that Vault's settings name are not below --root, so it moves them there.
const sshStandIn = `#!/bin/sh
root=$(readlink "$(dirname "$0")/$1")
move() { sed -e "s|/etc/k3spki-secret-id|$root&|" -e "s|ca_cert=|&$root|"; }
command=$(printf %s "$2" | move)
move | "$root/enter" sh -c "$command"
`

// systemctlStandIn starts k3s through the harness. The test itself starts sync.
const systemctlStandIn = `#!/bin/sh
[ "$*" != "--no-block start k3s" ] || exec restart-node
`

var shellBlock = regexp.MustCompile("(?s)```shell\n(.*?)```")

// guideCommands returns the shell blocks of one section of the Vault guide.
func guideCommands(t *testing.T, heading string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Repository(t), "templates/guides/vault.md.tmpl"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		script.WriteString(block[1])
	}
	if script.Len() == 0 {
		t.Fatalf("the guide has no commands under %q", heading)
	}
	return script.String()
}

// plainMachine adds a server that has only k3s and k3spki, and that the ssh in bin reaches.
func (s *site) plainMachine(name, bin string) *cluster.Node {
	n := s.AddServer(name)
	n.Configure(kube.Object{"cluster-init": nil, "server": nil})
	n.PreStart = []string{rig.Tool(s.t, "sh"), n.Path("/var/lib/k3spki/before-start")}
	n.ServiceEnv = []string{"K3SPKI_ROOT=" + n.Root}
	enter := fmt.Sprintf("#!/bin/sh\nexec env -i '%s' \"$@\"\n", strings.Join(n.Env(n.ServiceEnv...), "' '"))
	for _, err := range []error{
		os.MkdirAll(n.Path("/run/systemd/system"), 0o700),
		kube.WriteFile(n.Path("/enter"), []byte(enter), 0o700),
		kube.WriteFile(n.Path("/usr/local/bin/systemctl"), []byte(systemctlStandIn), 0o700),
		os.Symlink(s.program, n.Path("/usr/local/bin/k3spki")),
		os.Symlink(n.Root, filepath.Join(bin, "root@"+name)),
	} {
		if err != nil {
			s.t.Fatal(err)
		}
	}
	return n
}

// The machines have only the guide's AppRole, whose policy Vault enforces.
func TestTheVaultGuide(t *testing.T) {
	t.Parallel()
	server := vault.Start(t, vault.Options{TLS: true})
	s := newSite(t, cluster.Options{})
	bin := t.TempDir()
	for _, err := range []error{
		kube.WriteFile(filepath.Join(bin, "ssh"), []byte(sshStandIn), 0o700),
		os.Symlink(s.program, filepath.Join(bin, "k3spki")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	first := s.plainMachine("server1", bin)
	s.plainMachine("server2", bin)
	s.plainMachine("server3", bin)
	path := "PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH")
	s.workspace = tf.New(t, tf.Tofu, append(server.Env(server.RootToken), path)...)
	s.workspace.Copy("examples/vault")
	follow := func(heading string) string {
		t.Helper()
		script := strings.ReplaceAll(guideCommands(t, heading), "192.0.2.11", first.IP)
		log := filepath.Join(t.TempDir(), "log")
		// Nobody is there to answer the CLI's question.
		env := slices.Concat(s.workspace.Env, []string{"TF_CLI_ARGS_apply=-auto-approve"})
		shell := rig.Start(t, rig.Command{Path: rig.Tool(t, "bash"), Args: []string{"-euo", "pipefail", "-c", script}, Env: env, Dir: s.workspace.Dir, Log: log})
		select {
		case <-shell.Done():
		case <-time.After(convergence):
			t.Fatalf("the commands under %q do not end", heading)
		}
		if err := shell.Wait(); err != nil {
			t.Fatalf("the commands under %q: %v", heading, err)
		}
		output, _ := os.ReadFile(log)
		return string(output)
	}

	follow("1. Make the identity")
	follow("2. Give the servers a login")
	// Each server outlives several tokens.
	server.CLI(t, "write", "auth/approle/role/prod-server", "token_ttl=10s", "token_max_ttl=10s")
	follow("3. Start the servers")
	s.watch(s.Nodes()...)
	tf.Says(t, follow("4. Check the cluster"), "settled")

	load := s.StartLoad()
	tf.Says(t, follow("5. Rotate"), "k3spki_rollout.this[0]: Creation complete", "cluster_ca 2 2", "service_keys 2 2", "servers 3 0 0 0")
	for _, n := range s.Nodes() {
		if n.Starts() < 2 {
			t.Errorf("the apply ended before %s had restarted", n.Name)
		}
	}
	s.converge()
	s.check(load)
	for _, n := range s.Nodes() {
		secretID, _ := os.ReadFile(n.Path("/etc/k3spki-secret-id"))
		profile, _ := os.ReadFile(n.Path("/var/lib/k3spki/node.json"))
		kept := s.log(n) + n.Log() + string(profile) + s.workspace.ReadFile(tf.StateFile)
		for _, unwanted := range []string{string(secretID), "hvs.", "access denied"} {
			if strings.Contains(kept, unwanted) {
				t.Errorf("the state, or a log or the profile of %s, holds %q", n.Name, unwanted)
			}
		}
	}

	t.Log("a server that has joined starts while Vault is sealed")
	server.Seal(t)
	first.Restart()
	tf.Says(t, first.Log(), "Vault is sealed")
}
