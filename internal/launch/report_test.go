package launch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// The first release refuses a flag that it does not know, and passes over a variable.
func TestReportReachesInstallAsAVariable(t *testing.T) {
	path := standIns(t)
	pkitest.Must(0, os.WriteFile(filepath.Join(path, "k3spki"), []byte("#!/bin/sh\n"+`echo "$K3SPKI_REPORT $*" >"$K3SPKI_ROOT/call"`), 0o700))
	for _, node := range everyForm() {
		node.Role = identity.RoleServer
		node.Report = true
		if node.Format == K3os {
			node.Distribution = identity.K3os
		}
		root := t.TempDir()
		for _, script := range commands(t, root, pkitest.Must(node.UserData())) {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
			cmd.Env = []string{"PATH=" + path, "K3SPKI_ROOT=" + root}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
		}
		if call := string(pkitest.Must(os.ReadFile(filepath.Join(root, "call")))); call != "true install --cluster=prod --role=server\n" {
			t.Errorf("%s, version %d: got %q", node.Format, node.UserDataVersion, call)
		}
	}
}

func TestReportChangesNothingForAnAgent(t *testing.T) {
	plain := Node{Cluster: "prod", Role: identity.RoleAgent, Distribution: identity.K3s}
	asked := plain
	asked.Report = true
	if pkitest.Must(asked.UserData()) != pkitest.Must(plain.UserData()) || pkitest.Must(asked.Policy()) != pkitest.Must(plain.Policy()) {
		t.Error("the user data or the policy differs")
	}
	if warnings := fmt.Sprint(asked.Warnings()); !strings.Contains(warnings, "Only servers write the report") {
		t.Errorf("got %s", warnings)
	}
}
