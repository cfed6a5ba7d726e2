package records_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// counted is a store in memory that counts its readings.
type counted struct {
	store.Store

	secrets map[string]store.Secret
	calls   atomic.Int64
	away    bool
}

func (c *counted) Get(_ context.Context, name string) (store.Secret, error) {
	if c.calls.Add(1); c.away {
		return store.Secret{}, store.ErrUnavailable
	}
	return c.secrets[name], nil
}

func TestAServerMakesUnderAThousandCallsADay(t *testing.T) {
	l := pkitest.Must(ledger.New(pkitest.Must(open.Store(t.Context(), open.Config{Spec: "file:" + t.TempDir()})), "prod"))
	for _, request := range []identity.Request{
		identity.NewCARequest("prod", identity.K3s),
		identity.ServiceKeysRequest{Cluster: "prod", Generation: 1, RetireBefore: 1, Algorithm: pki.ECDSAP256},
		identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: 1},
		identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 1},
	} {
		pkitest.Must(l.Apply(t.Context(), request, nil))
	}
	s := &counted{secrets: map[string]store.Secret{}}
	for _, kind := range identity.RoleServer.Reads() {
		s.secrets[l.Name(kind)] = pkitest.Must(l.Store.Get(t.Context(), l.Name(kind)))
	}
	l.Store = s

	for _, day := range []string{"quiet", "hastened in vain", "store away"} {
		synctest.Test(t, func(t *testing.T) {
			p := &records.Poller{Fetcher: records.Fetcher{Ledger: l, Log: slog.Default()}, Kinds: identity.RoleServer.Reads(), Interval: records.DefaultInterval}
			s.away = false
			s.calls.Store(0)
			for end := time.Now().Add(pki.Day); time.Now().Before(end); time.Sleep(2 * time.Second) {
				if latest, err := p.Latest(t.Context()); latest == nil || err != nil && !s.away {
					t.Fatalf("%s: no records: %v", day, err)
				}
				if s.away = day == "store away"; day == "hastened in vain" {
					p.Hasten()
				}
			}
			if calls := s.calls.Load(); calls < 600 || calls >= 1000 {
				t.Errorf("%s: %d calls", day, calls)
			}
		})
	}
}
