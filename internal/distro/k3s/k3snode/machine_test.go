package k3snode

import (
	"crypto/x509"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// files are named by their path below the data directory.
type files = map[string]string

func openServer(t *testing.T, d identity.Distribution, config string, data files) *Machine {
	t.Helper()
	h := host.New(t.TempDir())
	all := []host.File{{Path: "/etc/rancher/" + string(d) + "/config.yaml", Content: pki.NewSecret(config), Mode: 0o600}}
	for name, text := range data {
		all = append(all, host.File{Path: "/var/lib/rancher/" + string(d) + "/" + name, Content: pki.NewSecret(text), Mode: 0o600})
	}
	pkitest.Must(0, h.Write(all))
	return pkitest.Must(Open(h, service.NewFinder(h, "", ""), state.Profile{Distribution: d, Role: identity.RoleServer}, "a"))
}

func TestAComponentsOwnCertificateGoesByItsDates(t *testing.T) {
	own := pkitest.Bundle(pkitest.Root("localhost", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(pki.Year) }))
	m := openServer(t, identity.K3s, "", files{
		"server/tls/server-ca.crt":                                       pkitest.Bundle(pkitest.Root("cluster")),
		"server/tls/kube-scheduler/kube-scheduler.crt":                   own,
		"server/tls/kube-controller-manager/kube-controller-manager.crt": own,
	})
	wanted := m.Facts().Leaves
	for i := range wanted {
		wanted[i].Address = ""
	}
	found := leaves.Reader{Host: m.host}.Read(t.Context(), wanted, time.Now()).Leaves
	if len(found) != 2 {
		t.Fatal("found", len(found))
	}
	for _, leaf := range found {
		if leaf.Superseded || leaf.Watched || leaf.Remove == nil {
			t.Errorf("%s: superseded %t, watched %t, renewed by removing %v", leaf.Path, leaf.Superseded, leaf.Watched, leaf.Remove)
		}
	}
}

func TestWhatRKE2sOwnAPIServerServesCounts(t *testing.T) {
	for config, want := range map[string]bool{"": true, "disable-apiserver: true": false} {
		got := slices.ContainsFunc(openServer(t, identity.RKE2, config, nil).Facts().Leaves, func(leaf distro.Leaf) bool {
			return leaf.Address == "127.0.0.1:6443" && leaf.Cached
		})
		if got != want {
			t.Errorf("with %q: %t", config, got)
		}
	}
}

func TestEveryReleaseHasAStartMark(t *testing.T) {
	for want, data := range map[string]files{
		"old": {"server/token": "old"},
		"new": {"server/token": "also written by a rotation", "server/tls/server-ca.nochain.crt": "new"},
	} {
		m := openServer(t, identity.K3s, "", data)
		if got, err := m.host.Read(m.Facts().StartMark); got != want {
			t.Errorf("the mark of the %s release holds %q: %v", want, got, err)
		}
	}
}

func TestAFounderWithoutAnAPIServerUsesItsKubelets(t *testing.T) {
	const balancer = "https://127.0.0.1:6444"
	m := openServer(t, identity.K3s, "cluster-init: true\ndisable-apiserver: true", files{
		"agent/kubelet.kubeconfig": "clusters: [{cluster: {server: '" + balancer + "'}}]",
	})
	if apis := m.Facts().APIs; !slices.Contains(apis, balancer) {
		t.Error(apis)
	}
}

func TestAServerWithoutANodePublishesItsAddress(t *testing.T) {
	original := defaultAddress
	defer func() { defaultAddress = original }()
	defaultAddress = func() (net.IP, error) { return net.IPv4(127, 0, 0, 9), nil }
	for config, want := range map[string][2]string{
		"":                        {},
		"bind-address: 127.0.0.2": {"https://127.0.0.2:6443"},
		"disable-agent: true":     {"https://127.0.0.9:6443"},
		"disable-agent: true\nnode-ip: 127.0.0.3,::1":  {"https://127.0.0.3:6443"},
		"disable-agent: true\ndisable-apiserver: true": {"", "https://127.0.0.9:9345"},
	} {
		if facts := openServer(t, identity.RKE2, config, nil).Facts(); [2]string{facts.API, facts.Supervisor} != want {
			t.Errorf("with %q: API %q, supervisor %q", config, facts.API, facts.Supervisor)
		}
	}
}
