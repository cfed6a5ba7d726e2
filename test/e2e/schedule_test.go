package e2e

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	clusterreport "github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/dir"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// The roots fall due a little after the rest, so that their rotation is usually one of its own.
const scheduled = `
variable "incident" { default = null }

resource "k3spki_cluster_ca" "this" {
  cluster            = "prod"
  must_exist         = true
  incident           = var.incident
  rotate_every       = "15m"
  rotate_roots_every = "16m"
  retire_after       = "2s"
}
resource "k3spki_service_keys" "this" {
  cluster      = "prod"
  must_exist   = true
  incident     = var.incident
  rotate_every = "15m"
  retire_after = "2s"
}
resource "k3spki_server_token" "this" {
  cluster      = "prod"
  must_exist   = true
  incident     = var.incident
  rotate_every = "15m"
}
resource "k3spki_agent_token" "this" {
  cluster      = "prod"
  must_exist   = true
  incident     = var.incident
  rotate_every = "15m"
}`

// storeMadeAgo returns the setting for a store whose identity is of the given age.
func storeMadeAgo(t *testing.T, age time.Duration) string {
	t.Helper()
	path := t.TempDir()
	l := pkitest.Must(ledger.New(pkitest.Must(dir.New(path, "k3spki")), "prod"))
	l.Now = func() time.Time { return time.Now().Add(-age) }
	for _, request := range []identity.Request{
		identity.NewCARequest("prod", identity.K3s),
		identity.NewServiceKeysRequest("prod"),
		identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: 1},
		identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 1},
	} {
		pkitest.Must(l.Apply(t.Context(), request, nil))
	}
	return "K3SPKI_STORE=file:" + path
}

func TestAScheduleNeedsNobodyUntilAnIncident(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{ExternalDatastore: true}, storeMadeAgo(t, 15*time.Minute), reports)
	s.Up(2, 1, s.image)
	s.watch(s.Nodes()...)
	s.awaitReport(`"state": "settled"`)
	load := s.StartLoad()
	first := s.Credentials()

	s.workspace.Write(scheduled, rollout(t))
	rig.EventuallyWithin(t, 2*convergence, "the schedule to retire the first roots and service key", func() error {
		s.workspace.Apply()
		s.checkServed()
		// Clients take new credentials before a retirement, as pods do.
		load.Add("first", s.Credentials())
		state := s.workspace.State()
		if state["k3spki_cluster_ca.this"].String("retire_before") == "1" || state["k3spki_service_keys.this"].String("retire_before") == "1" {
			time.Sleep(2 * time.Second) // each apply costs the servers time that they need
			return errors.New("it has not")
		}
		return nil
	})
	s.checkAgents(s.Nodes()[2:])
	s.refuseClients(first.Pod, first.Person)
	load.Stop().Check(t)

	var history clusterreport.History
	pkitest.Must(0, json.Unmarshal([]byte(s.clusterReport("--history")), &history))
	retired := map[clusterreport.Subject]bool{}
	for _, rotation := range history.Rotations {
		inOrder := !rotation.LiveAt.Before(rotation.StoredAt) && !rotation.RetiredAt.Before(rotation.StoredAt)
		retired[rotation.Subject] = retired[rotation.Subject] || rotation.From == 1 && inOrder
	}
	for _, subject := range clusterreport.Subjects() {
		if !retired[subject] {
			t.Errorf("the history lacks the end of the first %s: %+v", subject, history.Rotations)
		}
	}

	t.Log("an incident waits for neither the window nor the grace period")
	s.rewatch(s.Nodes(), "--grace", "24h", "--maintenance-window", closedWindow())
	leaked := s.leak()
	s.workspace.Apply("-var", "incident=leak")
	s.refuseAll(leaked)
	s.checkServed()
	s.checkAgents(s.Nodes()[2:])
	if down := s.MostServersDown(); down > 1 {
		t.Errorf("%d servers were down at once", down)
	}
}
