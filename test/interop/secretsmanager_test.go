package interop

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

func TestMain(m *testing.M) { moto.Main(m) }

func TestTheNodeProgramOnSecretsManager(t *testing.T) {
	aws := moto.New(t)
	k3spki := func(root string, args ...string) rig.Result {
		aws.ResetCalls()
		return rig.Run(t, rig.Command{Path: rig.Build(t, rig.K3spki), Args: append(args, "--cluster=prod", "--root="+root), Env: rig.Env(t, aws.Env()...)})
	}
	old, tree := t.TempDir(), pkitest.K3sTree(pkitest.Default)
	for name, text := range tree {
		put(t, filepath.Join(tlsDir(old), name), text)
	}
	put(t, filepath.Join(tlsDir(old), "../cred/passwd"), "s3cret,server,server,k3s:server\nag3nt,node,node,k3s:agent\n")
	if result := k3spki(old, "import"); result.Code != 0 {
		t.Fatal(result)
	}

	for role, want := range map[string]string{"agent": "agent-token trust", "server": "agent-token ca server-token service-keys"} {
		result := k3spki(t.TempDir(), "install", "--role="+role)
		var read []string
		for _, call := range aws.Calls() {
			read = append(read, strings.TrimPrefix(call.Secret, "k3spki/prod/"))
		}
		if slices.Sort(read); result.Code != 0 || strings.Join(read, " ") != want {
			t.Errorf("%s made calls for %v: %v", role, read, result)
		}
	}

	for name, c := range map[string]struct {
		rule    moto.Rule
		timeout string
		refusal []string
	}{
		"throttled":         {rule: moto.Rule{Fault: moto.Throttle, Times: 8}, timeout: "3m"},
		"falsely not found": {rule: moto.Rule{Fault: moto.NotFound, Secret: "k3spki/prod/ca", Times: 4}, timeout: "3m"},
		"unreachable":       {moto.Rule{Fault: moto.Drop}, "3s", []string{"gave up waiting for secret", "--timeout"}},
		"denied":            {moto.Rule{Fault: moto.Deny, Secret: "k3spki/prod/ca"}, "3m", []string{"k3spki/prod/ca", "secretsmanager:GetSecretValue"}},
		"undecryptable":     {moto.Rule{Fault: moto.KMSFailure}, "3m", []string{"kms:Decrypt"}},
	} {
		root, fault := t.TempDir(), aws.Inject(c.rule)
		result := k3spki(root, "install", "--role=server", "--timeout="+c.timeout)
		fault.Remove()
		key, _ := os.ReadFile(filepath.Join(tlsDir(root), "service.key"))
		if c.refusal == nil && (result.Code != 0 || fault.Hits() != c.rule.Times || string(key) != tree["service.key"]) {
			t.Errorf("%s: %v", name, result)
		}
		for _, part := range c.refusal {
			if result.Code != 1 || !strings.Contains(result.Stderr, part) || len(pkitest.Must(os.ReadDir(root))) != 0 {
				t.Errorf("%s: want exit 1, %q and no files: %v", name, part, result)
			}
		}
	}

	for _, c := range []struct {
		args []string
		code int
	}{{[]string{"purge", "--yes"}, 0}, {[]string{"install", "--role=agent"}, 1}, {[]string{"purge", "--undo"}, 0}, {[]string{"install", "--role=agent"}, 0}} {
		if result := k3spki(t.TempDir(), c.args...); result.Code != c.code {
			t.Errorf("%v: %v", c.args, result)
		}
	}
}
