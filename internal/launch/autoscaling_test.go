package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// The first release refuses a flag that it does not know, and passes over a variable.
func TestAutoscalingAndTheHealthPortArriveAsVariables(t *testing.T) {
	path := standIns(t)
	pkitest.Must(0, os.WriteFile(filepath.Join(path, "k3spki"), []byte("#!/bin/sh\n"+`echo "$K3SPKI_AUTOSCALING $*" >"$K3SPKI_ROOT/call"`), 0o700))
	node := server()
	node.JoinURL, node.ElectFounder = "", false
	node.UserDataVersion, node.Autoscaling, node.HealthPort = 2, true, 9479
	for manager, files := range map[string]map[string]string{
		"systemd": {
			"etc/systemd/system/k3spki-sync.service.d/50-k3spki-health.conf": "Environment=K3SPKI_HEALTH_ADDRESS=:9479\n",
			"etc/systemd/system/leave-cluster.service.d/50-k3spki.conf":      "ConditionPathExists=!ROOT/etc/rancher/k3s/config.yaml.d/40-k3spki-node-name.yaml\n",
		},
		"openrc": {"etc/conf.d/k3spki-sync": "export K3SPKI_HEALTH_ADDRESS=:9479\n"},
	} {
		root := t.TempDir()
		pkitest.Must(0, os.MkdirAll(filepath.Join(root, "run", manager, "system"), 0o700))
		pkitest.Must(0, os.MkdirAll(filepath.Join(root, "etc/systemd/system"), 0o700))
		pkitest.Must(0, os.WriteFile(filepath.Join(root, "etc/systemd/system/leave-cluster.service"), nil, 0o600))
		for _, name := range []string{"rc-service", "rc-update"} {
			pkitest.Must(0, os.WriteFile(filepath.Join(path, name), []byte("#!/bin/sh\n"), 0o700))
		}
		scripts := commands(t, root, pkitest.Must(node.UserData()))
		for _, script := range append(scripts, scripts...) { // as at a second boot
			cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
			cmd.Env = []string{"PATH=" + path, "K3SPKI_ROOT=" + root}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", manager, err, out)
			}
		}
		files["call"] = "true install --cluster=prod --role=server\n"
		for name, want := range files {
			got := string(pkitest.Must(os.ReadFile(filepath.Join(root, name))))
			if strings.Count(strings.ReplaceAll(got, root, "ROOT"), want) != 1 {
				t.Errorf("%s: %s is %q, want %q once", manager, name, got, want)
			}
		}
	}
}

func TestOnVaultThePolicyHasOnlyAutoscaling(t *testing.T) {
	node := server()
	node.Store, node.Vault.Address, node.Vault.AWSRole = "vault:secret", "https://vault:8200", "server"
	node.UserDataVersion, node.Autoscaling = 2, true
	policy := pkitest.Must(node.Policy())
	if strings.Contains(policy, "secretsmanager") || !strings.Contains(policy, "autoScalingGroupName/prod-server") {
		t.Errorf("got %s", policy)
	}
}
