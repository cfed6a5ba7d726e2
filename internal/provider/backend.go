package provider

import (
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// backend is what all of a provider's resources share. They get it when they
// are constructed, and the provider's Configure fills it in.
type backend struct {
	// arguments are the provider's, as they were written. Some may be unknown.
	arguments providerModel
	// waitingFor names the unknown arguments without which the store cannot be opened.
	waitingFor []string
	// store is nil while waitingFor is not empty.
	store store.Store
	// settings is nil during a plan in which any of the provider's arguments is unknown.
	settings *store.Settings

	absences *ledger.Absences
	shared   *ledger.SharedReads
	memory   memory
}

// ready reports whether the store can be used. During an apply it always can.
func (b *backend) ready() bool { return b.store != nil }

// ledger returns a cluster's records, or a refusal if the backend is not ready.
func (b *backend) ledger(cluster string) (*ledger.Ledger, error) {
	if !b.ready() {
		return nil, identity.Refuse("", "The store is not known yet",
			"This needs the store while planning, but the provider's %s will be known only after apply. "+
				"Use a value that is known, or first apply what it depends on with -target.",
			strings.Join(b.waitingFor, " and "))
	}
	l, err := ledger.New(b.store, cluster)
	if err != nil {
		return nil, err
	}
	l.MoveFrom = b.arguments.MoveFrom.ValueString()
	l.Absences = b.absences
	l.Shared = b.shared
	l.WithoutKeys = b.withoutKeys()
	return l, nil
}

// settingsChanged reports whether the provider's settings may differ from those
// last applied to a resource's secrets. It is false while the store is not known.
func (b *backend) settingsChanged(applied types.Object) bool {
	return b.ready() && !settingsValue(b.settings).Equal(applied)
}

// settingsRemoved reports whether the provider is known to have lost a tag, a
// replica or a key that was last applied to a resource's secrets.
func (b *backend) settingsRemoved(applied types.Object) bool {
	return b.settings != nil && dropsSettings(recordedSettings(applied), *b.settings)
}
