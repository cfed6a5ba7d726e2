package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

const nameDropIn = "etc/rancher/k3s/config.yaml.d/40-k3spki-node-name.yaml"

// onInstance points the program at a stand-in for instance metadata that gives id.
func onInstance(t *testing.T, id string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		_, _ = io.WriteString(w, id)
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
}

func TestAutoscalingNamesOnlyANodeThatHasNotRun(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := t.TempDir()
	onInstance(t, "i-0000000000000000a.x: y")
	s.want(1, "install --role agent --autoscaling --root "+root, "no instance id", "nothing was written")
	if files := snapshot(t, root); len(files) > 0 {
		t.Errorf("it wrote %d files", len(files))
	}

	// The second is an instance of an image that was baked on the first.
	for _, id := range []string{"i-0000000000000000a", "i-0000000000000000b"} {
		onInstance(t, id)
		s.want(0, "install --role agent --autoscaling --root "+root)
		if got := read(root, nameDropIn); !strings.HasSuffix(got, "\nnode-name: "+id+"\n") {
			t.Errorf("got %q", got)
		}
	}

	named := t.TempDir()
	write(t, named, map[string]string{"etc/rancher/k3s/config.yaml": "node-name: mine"})
	s.want(0, "install --role agent --autoscaling --root "+named, "node-name is set")
	running := s.puppet("").root
	s.want(0, "install --autoscaling --root "+running)
	for _, root := range []string{named, running} {
		if _, err := os.Stat(filepath.Join(root, nameDropIn)); err == nil {
			t.Error("a node that had a name got another")
		}
	}
}

func TestLeaveRefusesBeforeItChangesAnything(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := s.install("server")
	s.want(exitUsage, "leave --timeout 1m --root "+root, "longer than --drain-timeout")
	s.want(1, "leave --root "+root, "--stop-command")
	s.want(1, "leave --stop-command false --root "+root, "this server does not leave")
	s.want(0, "install --root "+root, "nothing to change")

	k0s := newSite(t, identity.K0s)
	k0s.want(1, "leave --root "+k0s.install("server"), "k0s etcd leave")
	k0s.want(exitUsage, "install --role server --autoscaling --root "+t.TempDir(), "for k3s and RKE2")
}

func TestSyncAndInstallLeaveADepartedNodeAlone(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	s.rotate(identity.KindCA)
	write(t, p.root, map[string]string{"var/lib/k3spki/leave.json": `{"begun_at": "2026-01-01T00:00:00Z"}`})
	s.want(exitUnfinished, "sync --restart-command false --root "+p.root, "this node is leaving its cluster", "or delete /var/lib/k3spki/leave.json to stay")
	s.want(0, "install --root "+p.root) // its member may be needed to agree on its own removal

	write(t, p.root, map[string]string{"var/lib/k3spki/leave.json": `{"begun_at": "2026-01-01T00:00:00Z", "left": true}`})
	s.want(exitUnfinished, "sync --restart-command false --root "+p.root, "this node has left its cluster")
	s.want(1, "install --root "+p.root, "delete /var/lib/k3spki/leave.json", "--join", "kubectl uncordon")
}
