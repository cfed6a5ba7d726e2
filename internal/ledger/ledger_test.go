package ledger_test

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

func newLedger() (*ledger.Ledger, *memory) {
	m := newMemory()
	l := pkitest.Must(ledger.New(m, "prod"))
	l.RetryDelays = make([]time.Duration, len(l.RetryDelays))
	return l, m
}

func cas(generation int) identity.CARequest {
	request := identity.NewCARequest("prod", identity.K3s)
	request.Generation = generation
	return request
}

func token(generation int) identity.TokenRequest {
	return identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: generation}
}

func apply(t *testing.T, l *ledger.Ledger, request identity.Request, held *ledger.Copy) ledger.Outcome {
	t.Helper()
	outcome, err := l.Apply(t.Context(), request, held)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func wantRefused(t *testing.T, l *ledger.Ledger, m *memory, request identity.Request, held *ledger.Copy, parts ...string) {
	t.Helper()
	puts := m.puts
	_, err := l.Plan(t.Context(), request, held)
	pkitest.WantError(t, err, parts...)
	_, err = l.Apply(t.Context(), request, held)
	if pkitest.WantError(t, err, parts...); m.puts != puts {
		t.Error("a refused apply wrote to the store")
	}
}

func TestAQuietRefreshReadsEachSecretOnce(t *testing.T) {
	l, m := newLedger()
	first := apply(t, l, cas(1), nil)
	m.gets = 0
	status, err := l.Refresh(t.Context(), identity.KindRoots, first.Copy)
	if err != nil || status.Drift != nil || m.gets != 3 || status.Entry.ARN != "arn:prod/ca" {
		t.Errorf("%d reads, %+v, %v", m.gets, status, err)
	}
}

func TestStateHealsEachKindOfDamage(t *testing.T) {
	for _, name := range []string{"prod/roots", "prod/ca", "prod/trust"} {
		for damage, value := range map[string]func(old, current []byte) []byte{
			"deleted":     func(_, _ []byte) []byte { return nil },
			"overwritten": func(_, _ []byte) []byte { return []byte("oops") },
			"rolled back": func(old, _ []byte) []byte { return old },
			"edited":      func(_, current []byte) []byte { return bytes.Replace(current, []byte("rotated"), []byte("created"), 1) },
		} {
			l, m := newLedger()
			apply(t, l, cas(1), nil)
			old := m.value(name)
			held, want := apply(t, l, cas(2), nil).Copy, m.value(name)
			m.set(name, value(old, want))
			if status, err := l.Refresh(t.Context(), identity.KindRoots, held); err != nil || status.Drift == nil || status.Entry.Stamp != held.Stamp {
				t.Errorf("%s %s: %+v, %v", name, damage, status, err)
			}
			if err := l.Release(t.Context(), identity.KindRoots, held); (err != nil) != (name == "prod/roots") {
				t.Errorf("%s %s: releasing gives %v", name, damage, err)
			}
			if apply(t, l, cas(2), &held); !bytes.Equal(m.value(name), want) {
				t.Errorf("%s %s: not restored", name, damage)
			}
		}
	}
}

func TestWhatIsNeverOverwritten(t *testing.T) {
	const name = "prod/server-token"
	other, otherStore := newLedger()
	apply(t, other, token(1), nil)

	l, m := newLedger()
	held := apply(t, l, token(1), nil).Copy
	first := m.value(name)
	m.set(name, otherStore.value(name))
	wantRefused(t, l, m, token(1), &held, "lineage", "state rm")
	m.set(name, []byte(`{"format":"3"}`))
	wantRefused(t, l, m, token(1), &held, "newer format", "upgrade")
	m.set(name, []byte("oops"))
	wantRefused(t, l, m, token(1), nil, "no new identity is made", "not a JSON object")
	wantRefused(t, l, m, token(2), &held, "Apply with generation = 1")
	wantRefused(t, l, m, token(1), &ledger.Copy{Stamp: held.Stamp, Location: held.Location}, "holds no keys")

	m.set(name, first)
	second := apply(t, l, token(2), nil).Copy
	m.set(name, first)
	apply(t, l, token(2), nil)
	wantRefused(t, l, m, token(2), &second, "different records at serial 2")

	for _, fault := range []error{store.ErrDenied, store.ErrUnavailable, store.ErrScheduled} {
		m.fault = fault
		wantRefused(t, l, m, token(1), nil, fault.Error())
		if err := l.Release(t.Context(), identity.KindServerToken, held); (err == nil) != errors.Is(fault, store.ErrScheduled) {
			t.Errorf("releasing under %q gives %v", fault, err)
		}
	}
}

func TestRootsBehindWhatNodesReadAreNotBuiltOn(t *testing.T) {
	l, m := newLedger()
	apply(t, l, cas(1), nil)
	old := m.value("prod/roots")
	apply(t, l, cas(2), nil)
	m.set("prod/roots", old)
	wantRefused(t, l, m, cas(2), nil, "has seen serial 2")
	m.set("prod/roots", nil)
	wantRefused(t, l, m, cas(1), nil, "no new identity is made")
}

func TestMovingTakesConsent(t *testing.T) {
	old, _ := newLedger()
	held := apply(t, old, cas(1), nil).Copy
	l, m := newLedger()
	m.location = "there"
	wantRefused(t, l, m, cas(1), &held, `move_from = "here"`)
	l.MoveFrom = "here"
	if moved := apply(t, l, cas(1), &held); moved.Stamp != held.Stamp || moved.Location != "there" || m.puts != 3 {
		t.Errorf("moved to %+v in %d writes", moved.Copy, m.puts)
	}
}

func TestOnlyTheOwnersStateNamesAnotherOwner(t *testing.T) {
	l, m := newLedger()
	held, renamed := apply(t, l, token(1), nil), token(1)
	renamed.Owner = "b"
	wantRefused(t, l, m, renamed, nil, "remove owner")
	if got := apply(t, l, renamed, &held.Copy); got.Owner != "b" || !pkitest.Must(identity.As[*identity.Token](got.Record)).Current().Equal(pkitest.Must(identity.As[*identity.Token](held.Record)).Current()) {
		t.Errorf("owner %q, or another password", got.Owner)
	}
	if status, err := l.Refresh(t.Context(), identity.KindServerToken, held.Copy); err != nil || status.Drift == nil {
		t.Errorf("the former owner sees %+v, %v", status, err)
	}
	wantRefused(t, l, m, token(1), &held.Copy, `set owner = "b"`)
}

func TestRacingAppliesAgreeOnOneWinner(t *testing.T) {
	l, m := newLedger()
	for generation := 1; generation <= 3; generation++ {
		outcomes, errs := make([]ledger.Outcome, 4), make([]error, 4)
		var group sync.WaitGroup
		for i := range outcomes {
			group.Go(func() { outcomes[i], errs[i] = l.Apply(t.Context(), cas(generation), nil) })
		}
		group.Wait()
		winners := 0
		for i, outcome := range outcomes {
			if errs[i] != nil || outcome.Stamp != outcomes[0].Stamp {
				t.Fatalf("racer %d: %+v, %v", i, outcome.Stamp, errs[i])
			}
			if outcome.Action != identity.Adopt {
				winners++
			}
		}
		if winners != 1 || len(m.versions["prod/roots"]) != generation {
			t.Errorf("%d winners, %d versions", winners, len(m.versions["prod/roots"]))
		}
	}
}

func TestNewMaterialInAnOldClusterIsNotSilent(t *testing.T) {
	l, m := newLedger()
	l.Absences = &ledger.Absences{}
	apply(t, l, cas(1), nil)
	m.gets = 0
	if plan := pkitest.Must(l.Plan(t.Context(), token(1), nil)); len(plan.Warnings) != 0 || m.gets != 1 {
		t.Errorf("in the first apply, after %d reads: %v", m.gets, plan.Warnings)
	}
	l.Absences = &ledger.Absences{}
	if plan := pkitest.Must(l.Plan(t.Context(), token(1), nil)); len(plan.Warnings) != 1 || !strings.Contains(plan.Warnings[0].Detail, "made anew") {
		t.Errorf("in a later run: %v", plan.Warnings)
	}
}

func TestK3osRefusesEveryRotation(t *testing.T) {
	l, m := newLedger()
	apply(t, l, identity.NewCARequest("prod", identity.K3os), nil)
	apply(t, l, token(1), nil)
	wantRefused(t, l, m, token(2), nil, "k3os", "token rotate")
}

func TestARememberedAbsenceSavesReadsAndOverwritesNothing(t *testing.T) {
	l, m := newLedger()
	l.Absences = &ledger.Absences{}
	pkitest.Must(l.Plan(t.Context(), cas(1), nil))
	m.gets = 0
	if pkitest.Must(l.Plan(t.Context(), cas(1), nil)); m.gets != 0 {
		t.Errorf("a second plan read %d times", m.gets)
	}
	first := apply(t, pkitest.Must(ledger.New(m, "prod")), cas(1), nil)
	if second := apply(t, l, cas(1), nil); second.Action != identity.Adopt || second.Stamp != first.Stamp {
		t.Errorf("got %s of %+v after another writer's %+v", second.Action, second.Stamp, first.Stamp)
	}
}

func TestAgentsNeverGetAPasswordOfTheServers(t *testing.T) {
	l, m := newLedger()
	server := token(1)
	server.Password = pki.NewSecret("a password of one's own")
	apply(t, l, server, nil)
	apply(t, l, token(2), nil)
	agent := server
	agent.Kind = identity.KindAgentToken
	wantRefused(t, l, m, agent, nil, "also a password of the server-token")
}

func TestARollbackIsNotWrittenOverAgainAndAgain(t *testing.T) {
	l, m := newLedger()
	m.refusal = errors.Join(store.ErrConflict, store.ErrRolledBack)
	if _, err := l.Apply(t.Context(), token(1), nil); !errors.Is(err, store.ErrRolledBack) || m.gets != 1 {
		t.Errorf("got %v after %d reads", err, m.gets)
	}
}

// Neither package may import the other.
func TestRecordsAndStoresHaveOneLimit(t *testing.T) {
	if identity.MaxSize != store.MaxSize {
		t.Errorf("a record may have %d bytes, and a secret %d", identity.MaxSize, store.MaxSize)
	}
}

func TestAMissingReportSaysWhetherTheClusterExists(t *testing.T) {
	l, _ := newLedger()
	wantReason := func(want string) {
		t.Helper()
		reading, err := l.CheckedReport(t.Context(), ledger.ReportedKinds()...)
		if err != nil || reading.Exists || !strings.Contains(reading.Reason, want) {
			t.Errorf("got %+v and %v, want no report and %q", reading, err, want)
		}
	}
	wantReason("check its name")
	apply(t, l, cas(1), nil)
	wantReason("installed with --report")
}
