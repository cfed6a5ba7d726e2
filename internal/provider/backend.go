package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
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

	move     *ledger.Move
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
	l.Move = b.move
	l.KMSKeyID = b.arguments.KMSKeyID.ValueString()
	if b.arguments.KMSKeyID.IsUnknown() {
		l.KMSKeyID = ledger.UnknownKey
	}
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

// hasSettings reports whether the provider has a key, a tag or a replica.
func (b *backend) hasSettings() bool { return b.settingsChanged(noSettings()) }

// checksSettings reports whether a refresh should ask the store for the settings
// of a resource's secrets. A change of the provider's is planned without that.
func (b *backend) checksSettings(applied types.Object) bool {
	return b.hasSettings() && !b.settingsChanged(applied)
}

// configure gives a resource's secrets the provider's settings unless they are
// known to have them, and updates the versions in written. prior is nil in a create.
func (b *backend) configure(ctx context.Context, l *ledger.Ledger, kind identity.Kind, prior *recordModel, written *ledger.Copy) (err error) {
	needed := b.hasSettings()
	var previous *store.Settings
	if prior != nil {
		previous = new(recordedSettings(prior.appliedSettings()))
		mayLack := b.hasSettings() && !prior.InSync.ValueBool()
		moved := storedOf(prior.Stored).Location.ValueString() != written.Location
		needed = mayLack || moved || b.settingsChanged(prior.appliedSettings())
	}
	if needed {
		written.Versions, err = l.Configure(ctx, kind, previous, written.Versions)
	}
	return err
}

// warnOfNewKey is for the plan of a resource whose secrets are to get another KMS key.
func (b *backend) warnOfNewKey(prior *recordModel, diags *diag.Diagnostics) {
	_, usesKMS := b.store.(store.Replicating)
	sameKey := !b.arguments.KMSKeyID.IsUnknown() && b.arguments.KMSKeyID.ValueString() == recordedSettings(prior.appliedSettings()).KMSKeyID
	if !usesKMS || sameKey {
		return
	}
	diags.AddWarning("The secrets get another KMS key",
		"The apply writes each secret again under the new key, and nodes cannot read it until their policy allows that key. "+
			"To leave no gap, first apply with both keys in other_kms_key_ids of k3spki_node.")
}
