package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Secrets returns the sorted names of all the cluster's secrets, those
// scheduled for deletion included.
func (l *Ledger) Secrets(ctx context.Context) ([]string, error) {
	names, err := l.Store.List(ctx, l.Cluster)
	if err != nil {
		return nil, err
	}
	// A listing lags, so ask after the usual ones by name.
	for _, kind := range append(identity.Kinds(), identity.KindFounder) {
		name := l.Name(kind)
		if slices.Contains(names, name) {
			continue
		}
		switch _, err := l.Store.Get(ctx, name); {
		case err == nil || errors.Is(err, store.ErrScheduled):
			names = append(names, name)
		case !errors.Is(err, store.ErrNotFound):
			return nil, err
		}
	}
	slices.Sort(names)
	return names, nil
}
