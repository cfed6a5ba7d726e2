// Package interop tries what k3spki installs on a real etcd and real
// kube-apiservers, started with k3s's flags.
package interop

import (
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// site is one cluster in a directory store.
type site struct {
	store  string
	ledger *ledger.Ledger
}

func newSite(t *testing.T) site {
	spec := "file:" + t.TempDir()
	return site{spec, pkitest.Must(ledger.New(pkitest.Must(open.Store(t.Context(), open.Config{Spec: spec})), "prod"))}
}

// generation is the configuration of all four resources.
type generation struct {
	number, roots, retireBefore int
	issuer                      *identity.Issuer
}

func (s site) apply(t *testing.T, g generation) {
	t.Helper()
	cas, keys := identity.NewCARequest("prod", identity.K3s), identity.NewServiceKeysRequest("prod")
	cas.Generation, cas.RootGeneration, cas.RetireBefore, cas.Issuer = g.number, g.roots, g.retireBefore, g.issuer
	keys.Generation, keys.RetireBefore = g.number, g.retireBefore
	for _, request := range []identity.Request{
		cas, keys,
		identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: 1},
		identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 1},
	} {
		if _, err := s.ledger.Apply(t.Context(), request, nil); err != nil {
			t.Fatal(err)
		}
	}
}

func (s site) k3spki(t *testing.T, root string, args ...string) {
	t.Helper()
	rig.MustRun(t, rig.Command{Path: rig.Build(t, rig.K3spki), Args: append(args, "--cluster=prod", "--store="+s.store, "--root="+root)})
}

func tlsDir(root string) string { return filepath.Join(root, "var/lib/rancher/k3s/server/tls") }

// install installs a new server, issues its leaves as k3s would, and returns its tls directory.
func (s site) install(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	s.k3spki(t, root, "install", "--role=server")
	kube.Prepare(t, tlsDir(root))
	return tlsDir(root)
}
