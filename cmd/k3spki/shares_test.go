package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// TestWhatEachRoleGets states all that install writes and all that it reads.
// Files are listed by directory, each with its mode.
func TestWhatEachRoleGets(t *testing.T) {
	const (
		tls = "client-ca.crt:644 client-ca.key:600 client-kubelet.key:600 " +
			"etcd/peer-ca.crt:644 etcd/peer-ca.key:600 etcd/server-ca.crt:644 etcd/server-ca.key:600 " +
			"request-header-ca.crt:644 request-header-ca.key:600 server-ca.crt:644 server-ca.key:600 service.key:600 serving-kubelet.key:600"
		k0sPKI = "ca.crt:644 ca.key:640 etcd/ca.crt:644 etcd/ca.key:640 front-proxy-ca.crt:644 front-proxy-ca.key:640 sa.key:640 sa.pub:644"

		server = "ca service-keys server-token agent-token"
		agent  = "trust agent-token"
	)
	type files = map[string]string
	table := []struct {
		distribution identity.Distribution
		role         identity.Role
		flags        string
		secrets      string
		files        files
	}{
		{identity.K3s, identity.RoleServer, "", server, files{
			"var/lib/rancher/k3s/server/tls": tls,
			"etc/rancher/k3s":                "config.yaml.d/90-k3spki.yaml:600 k3spki/agent-token:600 k3spki/token:600",
			"var/lib/k3spki":                 "node.json:644",
		}},
		{identity.K3s, identity.RoleAgent, "", agent, files{
			"etc/rancher/k3s": "config.yaml.d/90-k3spki.yaml:600 k3spki/token:600",
			"var/lib/k3spki":  "node.json:644",
		}},
		{identity.RKE2, identity.RoleServer, "", server, files{
			"var/lib/rancher/rke2/server/tls": tls,
			"etc/rancher/rke2":                "config.yaml.d/90-k3spki.yaml:600 k3spki/agent-token:600 k3spki/token:600",
			"var/lib/k3spki":                  "node.json:644",
		}},
		{identity.RKE2, identity.RoleAgent, "", agent, files{
			"etc/rancher/rke2": "config.yaml.d/90-k3spki.yaml:600 k3spki/token:600",
			"var/lib/k3spki":   "node.json:644",
		}},
		{identity.K3os, identity.RoleServer, "", server, files{
			"var/lib/rancher/k3s/server/tls": tls,
			"etc/rancher/k3s":                "config.yaml.d/90-k3spki.yaml:600",
			"var/lib/k3spki":                 "90-k3spki.yaml:600 agent-token:600 node.json:644 token:600",
		}},
		{identity.K3os, identity.RoleAgent, "", agent, files{
			"etc/rancher/k3s": "config.yaml.d/90-k3spki.yaml:600",
			"var/lib/k3spki":  "90-k3spki.yaml:600 node.json:644 token:600",
		}},
		{identity.K0s, identity.RoleServer, "", server, files{
			"var/lib/k0s/pki":       k0sPKI,
			"var/lib/k0s/manifests": "k3spki/controller-token.yaml:600 k3spki/worker-token.yaml:600",
			"var/lib/k3spki":        "node.json:644",
		}},
		{identity.K0s, identity.RoleServer, "--join " + nowhere(t), server, files{
			"var/lib/k0s/pki":       k0sPKI,
			"var/lib/k0s/manifests": "k3spki/controller-token.yaml:600 k3spki/worker-token.yaml:600",
			"etc/k0s":               "k3spki/token:600",
			"var/lib/k3spki":        "node.json:644",
		}},
		{identity.K0s, identity.RoleAgent, "--join " + nowhere(t), agent, files{
			"var/lib/k0s":    "kubelet-bootstrap.conf:600",
			"etc/k0s":        "k3spki/token:600",
			"var/lib/k3spki": "node.json:644",
		}},
		{identity.Etcd, identity.RoleEtcd, "--node-name a", "ca", files{
			"etc/ssl/etcd/ssl": "admin-key.pem:600 admin.pem:644 ca-key.pem:600 ca.pem:644 member-key.pem:600 member.pem:644 node-key.pem:600 node.pem:644",
			"var/lib/k3spki":   "etcd.json:644",
		}},
		{identity.Etcd, identity.RoleEtcdClient, "--certificate app", "trust certificates/app", files{
			"etc/ssl/etcd/ssl": "ca.pem:644 node-key.pem:600 node.pem:644",
			"var/lib/k3spki":   "etcd.json:644",
		}},
	}

	missing := map[string]bool{}
	for _, d := range identity.Distributions() {
		for _, role := range d.Roles() {
			missing[string(d)+"/"+string(role)] = true
		}
	}
	for _, row := range table {
		name := string(row.distribution) + "/" + string(row.role)
		delete(missing, name)
		t.Run(name, func(t *testing.T) {
			s, certificates := newSite(t, row.distribution), []string(nil)
			if row.role == identity.RoleEtcdClient {
				certificates = []string{"app"}
				s.certificate("app", identity.UsageClient)
			}
			secrets := strings.Fields(row.secrets)
			var granted []string
			for _, kind := range row.role.Reads(certificates...) {
				granted = append(granted, string(kind))
			}
			if !slices.Equal(granted, secrets) {
				t.Errorf("its IAM policy grants %v, want %v", granted, secrets)
			}

			// It does without every other secret, and without none of its own.
			install := "install --role " + string(row.role) + " " + row.flags + " --root "
			for _, kind := range identity.Kinds() {
				if !slices.Contains(secrets, string(kind)) {
					write(t, "/", files{s.secret(string(kind)): "unreadable"})
				}
			}
			for _, secret := range secrets {
				kept := read("/", s.secret(secret))
				write(t, "/", files{s.secret(secret): "unreadable"})
				s.want(exitFailure, install+t.TempDir(), secret)
				pkitest.Must(0, os.WriteFile(s.secret(secret), []byte(kept), 0o600))
			}

			root := t.TempDir()
			s.want(0, install+root)
			var want []string
			for dir, names := range row.files {
				for name := range strings.FieldsSeq(names) {
					want = append(want, filepath.Join(dir, name))
				}
			}
			slices.Sort(want)
			if got := strings.Fields(listing(t, root)); !slices.Equal(got, want) {
				t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
	if len(missing) > 0 {
		t.Errorf("the table lacks %v", slices.Sorted(maps.Keys(missing)))
	}
}
