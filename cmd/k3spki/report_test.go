package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// reportingPuppet is a server that has written a first report.
func (s *site) reportingPuppet() *puppet {
	s.env["K3SPKI_REPORT"] = "true"
	p := s.puppet("")
	delete(s.env, "K3SPKI_REPORT")
	p.sync(0, restartFails)
	return p
}

// wantReport checks the exit status of report, and rows of its tables.
func (s *site) wantReport(code int, args string, rows ...string) {
	s.t.Helper()
	out := s.want(code, "report --root "+s.t.TempDir()+" "+args)
	for _, row := range rows {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), row) {
			s.t.Fatalf("no row %q in:\n%s", row, out)
		}
	}
}

func TestAServerReportsARotationOnlyOnceItIsServed(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.reportingPuppet()
	s.wantReport(0, "", "cluster prod, as puppet reported", "cluster_ca 1 1 ", "agent_token 1 1 ", "servers 1 0 0 0", "settled: every node")

	s.rotate(identity.KindCA)
	s.wantReport(exitUnfinished, "--wait 10ms", "waiting: the cluster has not yet reported that it saw the last change of cluster_ca")
	p.sync(exitFailure, restartFails)
	s.wantReport(exitFailure, "--wait 1h", "cluster_ca 2 1 ", "attention: puppet: ")
	p.sync(exitFailure, restartLoads, "a restart did not renew")
	s.wantReport(exitFailure, "", "cluster_ca 2 1 ", "servers 0 1 0 0")

	p.listener = p.issue("server-ca", 300)
	p.sync(0, restartFails)
	s.wantReport(0, "--wait 1h", "cluster_ca 2 2 ")
	s.wantReport(0, "--history", "not scheduled", "LIVE ON EVERY NODE RETIRED cluster_ca 1 2 ")
	var history report.History
	pkitest.Must(0, json.Unmarshal([]byte(s.want(0, "report --history --json --root "+p.root)), &history))
	rotation := history.Rotations[0]
	if len(history.Items) != 4 || !rotation.StoredAt.Equal(s.trust().UpdatedAt) || rotation.LiveAt.IsZero() || !rotation.RetiredAt.IsZero() {
		t.Errorf("got %+v", history)
	}
}

func TestOnlyAServerThatWasToldToReports(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	p.sync(0, restartFails)
	s.want(0, "install --report --root "+p.root)
	s.want(0, "status --root "+p.root)
	s.want(0, "sync --dry-run --root "+p.root)
	s.wantReport(exitFailure, "", "unknown: the cluster has not reported")
	s.wantReport(exitFailure, "--history", "cluster_ca 1 ", "agent_token 1 ", "not scheduled", "unknown: ")

	s.want(0, "install --root "+p.root)
	p.sync(0, restartFails)
	s.wantReport(0, "")
}

func TestAReportThatCannotBeWrittenHoldsUpNoRotation(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.reportingPuppet()
	pkitest.Must(0, s.ledger.Store.Delete(t.Context(), "prod/status", 7))
	s.rotate(identity.KindServiceKeys)
	p.sync(0, restartLoads)
	p.wantCalls(t, 1, 1)
	s.want(0, "status --root "+p.root, "warning: this server could not write the cluster's report", "scheduled for deletion")
	s.wantReport(exitFailure, "", "unknown: ")

	pkitest.Must(0, s.ledger.Store.Restore(t.Context(), "prod/status"))
	p.sync(0, restartFails)
	s.wantReport(0, "", "service_keys 2 2 ")
	if out := s.want(0, "status --root "+p.root); strings.Contains(out, "could not write") {
		t.Error(out)
	}
}

func TestAReportThatCannotBeReliedOnIsUnknown(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.reportingPuppet()
	good := pkitest.Must(os.ReadFile(s.secret("status")))
	changed := func(change func(*report.Record)) []byte {
		record := pkitest.Must(report.Decode("prod", good))
		change(&record)
		return pkitest.Must(report.Encode(record))
	}
	for reason, value := range map[string][]byte{
		"is damaged":              good[:len(good)/2],
		"the last report is from": changed(func(r *report.Record) { r.ReportedAt = time.Now().Add(-3 * time.Hour) }),
		"in the future":           changed(func(r *report.Record) { r.ReportedAt = time.Now().Add(time.Hour) }),
		`record of cluster "dev"`: changed(func(r *report.Record) { r.Cluster.Cluster = "dev" }),
		"another identity": changed(func(r *report.Record) {
			token := r.Items[report.ServerToken]
			token.Lineage = "other"
			r.Items[report.ServerToken] = token
		}),
	} {
		pkitest.Must(0, os.WriteFile(s.secret("status"), value, 0o600))
		s.wantReport(exitFailure, "", "unknown: ", reason)
		s.wantReport(exitFailure, "--json", `"state": "unknown"`)
		p.sync(0, restartFails)
		s.wantReport(0, "")
	}
}

func TestReportListsTheClustersOfAStore(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.reportingPuppet()
	delete(s.env, "K3SPKI_CLUSTER")
	s.wantReport(0, "", "prod settled 1 of 1 ")
	for _, name := range []string{"prod-2", "old"} {
		other := pkitest.Must(ledger.New(s.ledger.Store, name))
		pkitest.Must(other.Apply(t.Context(), identity.NewCARequest(name, identity.Etcd), nil))
	}
	s.want(0, "purge --yes --cluster old --root "+t.TempDir())
	s.wantReport(exitFailure, "", "REASON prod settled", "prod-2 unknown - - the cluster has not reported")
	var readings []report.Reading
	pkitest.Must(0, json.Unmarshal([]byte(s.want(exitFailure, "report --json --root "+t.TempDir())), &readings))
	if len(readings) != 2 || readings[0].Servers.Current != 1 || readings[1].Exists {
		t.Errorf("got %+v", readings)
	}
	s.want(exitFailure, "report --name-prefix other --root "+t.TempDir(), "there is no cluster in")
}

// publicOnly is a store for a role that may read no key or token.
type publicOnly struct{ store.Store }

func (p publicOnly) Get(ctx context.Context, name string) (store.Secret, error) {
	if kind := path.Base(name); kind != "trust" && kind != "status" {
		return store.Secret{}, store.ErrDenied
	}
	return p.Store.Get(ctx, name)
}

func TestReportNeedsOnlyTrustAndStatus(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.reportingPuppet()
	command := reportCommand{app: &app{}}
	command.Log = slog.New(slog.DiscardHandler)
	wantState := func(want report.State) {
		t.Helper()
		limited := pkitest.Must(ledger.New(publicOnly{s.ledger.Store}, "prod"))
		if got := pkitest.Must(command.read(t.Context(), limited, time.Now().Add(100*time.Millisecond))); got.State != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	wantState(report.Settled)
	s.rotate(identity.KindCA)
	wantState(report.Waiting)
}
