package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// backend is what all of a provider's resources share. They get it when they
// are constructed, and the provider's Configure fills it in.
type backend struct {
	// store is nil while the provider's arguments named in unknown are not known.
	store   store.Store
	unknown []string
	// settings is nil during a plan in which any of the provider's arguments is unknown.
	settings *store.Settings
	moveFrom string
	absences *ledger.Absences
	// arguments are the provider's as they were written, known or not.
	arguments providerModel

	memory memory
}

// ready reports whether the store can be used. It always can during an apply.
func (b *backend) ready() bool { return b.store != nil }

// ledger returns a cluster's records, or a refusal if the backend is not ready.
func (b *backend) ledger(cluster string) (*ledger.Ledger, error) {
	if !b.ready() {
		return nil, identity.Refuse("", "The store is not known yet",
			"This needs the store while planning, but the provider's %s will be known only after apply. Use a value that is known, or first apply what it depends on with -target.",
			strings.Join(b.unknown, " and "))
	}
	l, err := ledger.New(b.store, cluster)
	if err == nil {
		l.MoveFrom, l.Absences = b.moveFrom, b.absences
	}
	return l, err
}

// logWriter passes the store's notes on retries to the CLI's log.
type logWriter struct{ ctx context.Context }

func (w logWriter) Write(line []byte) (int, error) {
	tflog.Info(w.ctx, strings.TrimSpace(string(line)))
	return len(line), nil
}
