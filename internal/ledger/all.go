package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// All returns the ledgers of the clusters that have CAs in a store, by name. It
// leaves out those that were purged, and fails if none is left.
func All(ctx context.Context, s store.Store) ([]*Ledger, error) {
	names, err := s.List(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("%w; to ask about one cluster, give --cluster", err)
	}
	var ledgers []*Ledger
	for _, name := range names {
		cluster, isTrust := strings.CutSuffix(name, "/"+string(identity.KindTrust))
		l, err := New(s, cluster)
		if !isTrust || err != nil {
			continue // a name with a slash is below another prefix
		}
		if _, err := s.Get(ctx, name); !errors.Is(err, store.ErrScheduled) {
			ledgers = append(ledgers, l)
		}
	}
	slices.SortFunc(ledgers, func(a, b *Ledger) int { return strings.Compare(a.Cluster, b.Cluster) })
	if len(ledgers) > 0 {
		return ledgers, nil
	}
	location, err := s.Location(ctx)
	if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("there is no cluster in %s; check the store, the name prefix and the region", location)
}
