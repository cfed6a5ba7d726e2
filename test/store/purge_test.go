package store_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// A tenant is a cluster in a shared store, and the secrets that were made for it.
type tenant struct {
	*ledger.Ledger

	t     *testing.T
	names []string
}

// newTenant stores a cluster's CAs, its server token and the named certificates.
func newTenant(t *testing.T, b backend, prefix, cluster string, certificates ...string) *tenant {
	t.Helper()
	c := &tenant{Ledger: pkitest.Must(ledger.New(b.open(prefix), cluster)), t: t}
	token := identity.TokenRequest{Kind: identity.KindServerToken, Cluster: cluster, Generation: 1}
	for _, request := range []identity.Request{identity.NewCARequest(cluster, identity.K3s), token} {
		pkitest.Must(c.Apply(t.Context(), request, nil))
		for _, kind := range request.Target().Kind.Family() {
			c.names = append(c.names, c.Name(kind))
		}
	}
	for _, name := range certificates {
		request := identity.CertificateRequest{
			Cluster:    cluster,
			Name:       name,
			Generation: 1,
			CA:         identity.PurposeServer,
			Algorithm:  pki.ECDSAP256,
			Window:     pki.DefaultRenewalWindow(),
			Leaf:       identity.Leaf{CommonName: name, Usages: identity.Usages()},
		}
		request.Validity = identity.DefaultLeafValidity
		pkitest.Must(c.IssueCertificate(t.Context(), request, 0))
		c.names = append(c.names, c.Name(request.Kind()))
	}
	slices.Sort(c.names)
	return c
}

// overwrite replaces each of the cluster's secrets with what edit makes of it.
func (c *tenant) overwrite(edit func(string) string) {
	for _, name := range c.names {
		secret := pkitest.Must(c.Store.Get(c.t.Context(), name))
		put(c.t, c.Store, name, secret.Version, edit(string(secret.Value)))
	}
}

func (c *tenant) schedule() {
	for _, name := range c.names {
		must(c.t, c.Store.Delete(c.t.Context(), name, store.MinRecoveryDays))
	}
}

func (c *tenant) wantOwnSecrets() {
	c.t.Helper()
	if got := pkitest.Must(c.Secrets(c.t.Context())); !slices.Equal(got, c.names) {
		c.t.Errorf("cluster %q has the secrets\n%q, want\n%q", c.Cluster, got, c.names)
	}
}

// conditions are what can have become of a cluster's secrets.
var conditions = map[string]func(*tenant){
	"intact":    func(*tenant) {},
	"scheduled": (*tenant).schedule,
	"illegible": func(c *tenant) { c.overwrite(func(string) string { return "not JSON" }) },
	"edited": func(c *tenant) {
		c.overwrite(func(value string) string {
			return "\ufeff" + strings.Replace(value, `"checksum":"`, `"checksum":"0`, 1)
		})
	},
}

func TestPurgeTakesOnlyTheNamedCluster(t *testing.T) {
	// Each layout stores cluster "a" first, and returns it and a cluster below it.
	layouts := map[string]func(*testing.T, backend) (outer, inner *tenant){
		"a prefix below the cluster": func(t *testing.T, b backend) (outer, inner *tenant) {
			// Its certificates have the names of records.
			return newTenant(t, b, "k3spki", "a", "web", "ca", "trust"), newTenant(t, b, "k3spki/a", "b", "web")
		},
		"a prefix that ends in certificates": func(t *testing.T, b backend) (outer, inner *tenant) {
			return newTenant(t, b, "k3spki", "a", "b"), newTenant(t, b, "k3spki/a/certificates", "b")
		},
		"a cluster called certificates": func(t *testing.T, b backend) (outer, inner *tenant) {
			return newTenant(t, b, "k3spki", "a", "web"), newTenant(t, b, "k3spki/a", "certificates", "web", "ca")
		},
	}
	for kind, newBackend := range backends {
		for layout, build := range layouts {
			for condition, befall := range conditions {
				t.Run(kind+"/"+layout+"/"+condition, func(t *testing.T) {
					outer, inner := build(t, newBackend(t))
					for _, affected := range []*tenant{inner, outer} {
						befall(affected)
						outer.wantOwnSecrets()
						inner.wantOwnSecrets()
					}
				})
			}
		}
	}
}

func TestPurgeTellsACertificateFromARecordOfTheSameName(t *testing.T) {
	for kind, newBackend := range backends {
		t.Run(kind, func(t *testing.T) {
			b := newBackend(t)
			outer := newTenant(t, b, "k3spki", "a", "agent-token", "founder")
			inner := newTenant(t, b, "k3spki/a", "certificates")
			outer.wantOwnSecrets()
			inner.wantOwnSecrets()
			conditions["edited"](outer)
			outer.wantOwnSecrets()
			inner.wantOwnSecrets()
		})
	}
}

func TestPurgeOfAMissingClusterLeavesCertificatesAlone(t *testing.T) {
	for kind, newBackend := range backends {
		t.Run(kind, func(t *testing.T) {
			b := newBackend(t)
			outer := newTenant(t, b, "k3spki", "a", "web", "ca")
			missing := &tenant{Ledger: pkitest.Must(ledger.New(b.open("k3spki/a"), "certificates")), t: t}
			missing.wantOwnSecrets()

			secret := pkitest.Must(outer.Store.Get(t.Context(), "a/certificates/ca"))
			put(t, outer.Store, "a/certificates/ca", secret.Version, "not JSON")
			missing.wantOwnSecrets()
			outer.wantOwnSecrets()
		})
	}
}

func TestPurgeTakesARecordOfALaterRelease(t *testing.T) {
	for kind, newBackend := range backends {
		t.Run(kind, func(t *testing.T) {
			c := newTenant(t, newBackend(t), "k3spki", "a")
			put(t, c.Store, "a/zz-later", "", `{"format":"2"}`)
			c.names = append(c.names, "a/zz-later")
			c.wantOwnSecrets()
		})
	}
}
