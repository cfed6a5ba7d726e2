package etcdnode

import (
	"crypto/x509"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// rotate gives n the CA after stored, with new roots.
func rotate(n *Node, stored identity.Primary) identity.Primary {
	request := identity.NewCARequest("prod", identity.Etcd)
	if stored != nil {
		request.Generation, request.RootGeneration, request.AllowOutage = 2, 2, true
	}
	_, next, err := identity.Next(request, stored, identity.Attempt{Now: n.Now})
	hold(n, pkitest.Must(identity.As[*identity.Roots](pkitest.Must(next, err))))
	return next
}

func hold(n *Node, roots *identity.Roots) {
	n.Stored = records.Records{CA: roots.CA(), Trust: roots.Trust()}
}

func etcdHost(t *testing.T) Node {
	p := state.Profile{Role: identity.RoleEtcd, Etcd: state.Etcd{NodeName: "a"}, Seen: map[identity.Kind]identity.Mark{identity.KindCA: {}}}
	return pkitest.Must(NewNode(host.New(t.TempDir()), p, records.Records{}, time.Now()))
}

// applyPlan writes n's plan, and returns the names of the files that changed.
func applyPlan(n Node, permission Permission) string {
	changed := pkitest.Must(n.Host.Changed(pkitest.Must(n.Plan(permission)).Files))
	pkitest.Must(0, n.Host.Write(changed))
	var names []string
	for _, file := range changed {
		names = append(names, path.Base(file.Path))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestRenewalSwapsOnlyCertificatesWithOrWithoutTheStore(t *testing.T) {
	for _, store := range []string{"there", "away", "never known"} {
		n := etcdHost(t)
		n.Profile.Etcd.Calico = true
		rotate(&n, nil)
		applyPlan(n, Permission{})
		if store != "there" {
			n.Stored = records.Records{}
		}
		if store == "never known" {
			n.Profile = state.Profile{}
		}
		start := n.Now
		for _, step := range []struct {
			days int
			want string
		}{{180, ""}, {293, "admin.pem cert.crt member.pem node.pem"}, {294, ""}} {
			n.Now = start.AddDate(0, 0, step.days)
			if got := applyPlan(n, Permission{}); got != step.want {
				t.Errorf("with the store %s, day %d changes %q, want %q", store, step.days, got, step.want)
			}
		}
		if member := n.load(n.Layout().Paths(etcd.Member)); !member.validUnder(n.diskBundle(), start.Add(600*pki.Day)) || member.chain[0].VerifyHostname("a") != nil {
			t.Errorf("with the store %s, the renewed certificate is unusable", store)
		}
	}
}

func TestALeafThatEndsWithItsCAIsLeftAlone(t *testing.T) {
	n := etcdHost(t)
	rotate(&n, nil)
	n.Now = n.Now.Add(identity.DefaultValidity - 10*pki.Day)
	applyPlan(n, Permission{})
	n.Now = n.Now.Add(9 * pki.Day)
	if got := applyPlan(n, Permission{}); got != "" {
		t.Errorf("changed %s", got)
	}
	_, status := (&step{node: n, view: View{Disk: n.diskBundle()}}).status(Decision{})
	if warnings := status.Warnings; len(warnings) != 3 || !strings.Contains(warnings[0], "rotate the CA") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestPermissionsWaitForTrustWhereTheOldCACannotCrossSign(t *testing.T) {
	n, old := etcdHost(t), pkitest.Root("etcd-ca", pkitest.PathLength(0))
	n.Profile.Etcd.Validity = 10 * time.Minute
	imported := pkitest.Must(identity.ImportCAs("prod", identity.Etcd,
		map[identity.Purpose]string{identity.PurposeEtcd: pkitest.Bundle(old)},
		map[identity.Purpose]pki.Secret{identity.PurposeEtcd: pki.NewSecret(pkitest.SEC1(old.Key))}, n.Now))
	hold(&n, imported)
	applyPlan(n, Permission{})
	rotate(&n, imported)
	for _, want := range []string{"ca-key.pem ca.pem", ""} {
		if got := applyPlan(n, Permission{}); got != want || !pkitest.Must(n.Plan(Permission{})).Withheld {
			t.Fatalf("changed %q before the members trust the new CA, want %q", got, want)
		}
	}
	if got := applyPlan(n, Permission{Accepted: func([]*x509.Certificate) bool { return true }}); !strings.Contains(got, "member-key.pem member.pem") {
		t.Errorf("changed only %q", got)
	}
}

func TestADamagedPairIsMadeAnew(t *testing.T) {
	n := etcdHost(t)
	rotate(&n, nil)
	applyPlan(n, Permission{})
	paths := n.Layout().Paths(etcd.Admin)
	pkitest.Must(0, n.Host.Write([]host.File{{Path: paths.Key, Content: pki.NewSecret(pkitest.SEC1(pkitest.NewKey())), Mode: 0o600}}))
	if got := applyPlan(n, Permission{}); got != "admin-key.pem admin.pem" || !n.Established() {
		t.Errorf("changed %q", got)
	}
}
