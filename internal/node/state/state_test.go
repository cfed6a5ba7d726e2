package state_test

import (
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func hostWith(t *testing.T, profiles ...state.Profile) host.Host {
	h := host.New(t.TempDir())
	for _, profile := range profiles {
		pkitest.Must(0, h.Update(pkitest.Must(profile.File(h))))
	}
	return h
}

func TestWhichProfileACommandIsAbout(t *testing.T) {
	server := state.Profile{Source: state.Source{Cluster: "prod"}, Role: identity.RoleServer, Distribution: identity.K3s}
	client := state.Profile{Source: state.Source{Cluster: "db"}, Role: identity.RoleEtcdClient, Distribution: identity.Etcd}
	both := hostWith(t, server, client)
	for name, c := range map[string]struct {
		host          host.Host
		role          identity.Role
		cluster, want string
	}{
		"the only one":          {host: hostWith(t, client), want: "db"},
		"Kubernetes of two":     {host: both, want: "prod"},
		"by cluster":            {host: both, cluster: "db", want: "db"},
		"of an unknown cluster": {host: both, cluster: "other", want: "prod"},
		"by role":               {host: both, role: identity.RoleEtcd, cluster: "prod", want: "db"},
		"a role not installed":  {host: hostWith(t, client), role: identity.RoleAgent},
	} {
		if got, err := state.LoadProfile(c.host, c.role, c.cluster); got.Cluster != c.want || err != nil {
			t.Errorf("%s: got %q, want %q (%v)", name, got.Cluster, c.want, err)
		}
	}
}

func TestTheJournalKeepsOnlyThePasswordsThatAreInDoubt(t *testing.T) {
	h := hostWith(t)
	token := &identity.Token{Passwords: []identity.Password{{Text: pki.NewSecret("one")}, {Text: pki.NewSecret("two")}, {Text: pki.NewSecret("three")}}}
	token.Generation = 3
	remember := func(token *identity.Token, generations ...int) state.Journal {
		pkitest.Must(0, state.UpdateJournal(h, func(j *state.Journal) { j.Remember(rollout.Memory{Passwords: generations}, token) }))
		return pkitest.Must(state.LoadJournal(h))
	}
	remember(token, 2, 3)
	// The store is away now.
	journal := remember(nil, 2, 3)
	if journal.Password(2, nil).Reveal() != "two" || journal.GenerationOf(pki.NewSecret("three"), nil) != 3 || !journal.Password(1, nil).IsZero() {
		t.Errorf("it has the spares of %d generations", len(journal.Spares))
	}
	if mode := pkitest.Must(h.Stat(state.JournalPath)).Mode(); mode != 0o600 {
		t.Errorf("its mode is %o", mode)
	}
	remember(nil)
	if text := pkitest.Must(h.Read(state.JournalPath)); strings.Contains(text, "two") {
		t.Error("a password outlived the doubt")
	}
}

func TestADamagedJournalIsNotQuoted(t *testing.T) {
	h := hostWith(t)
	pkitest.Must(0, h.Update(host.File{Path: state.JournalPath, Content: pki.NewSecret(`{"spares": {"sesame": "x"}}`), Mode: 0o600}))
	if _, err := state.LoadJournal(h); err == nil || strings.Contains(err.Error(), "sesame") {
		t.Error(err)
	}
}
