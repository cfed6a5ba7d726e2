package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// oldStoreTimeout bounds the wait for a store that is being left, perhaps
// because its region is down.
const oldStoreTimeout = 30 * time.Second

// Move opens the stores that carrying the founder secret takes.
type Move struct {
	// From opens the store at MoveFrom.
	From func(context.Context) (store.Store, error)
	// To opens Store without its settings. Nodes may not use its KMS key for the
	// founder secret, and no replica may have that secret.
	To func(context.Context) (store.Store, error)
}

// ReplicaOf returns the region of the original if a secret is a replica, and
// otherwise "". It asks only a store that can have replicas.
func (l *Ledger) ReplicaOf(ctx context.Context, kind identity.Kind) (string, error) {
	if _, ok := l.Store.(store.Replicating); !ok {
		return "", nil
	}
	described, err := l.Store.Describe(ctx, l.Name(kind))
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return described.ReplicaOf, err
}

// requireWritable refuses to take on or change a record whose secrets are replicas.
func (l *Ledger) requireWritable(ctx context.Context, kind identity.Kind) error {
	if _, ok := l.Store.(store.Replicating); !ok {
		return nil
	}
	seen, err := l.glanceAt(ctx, kind)
	if err != nil {
		return err
	}
	return seen.refuseReplicas()
}

func (g glances) refuseReplicas() error {
	for _, secret := range g {
		if secret.ReplicaOf == "" {
			continue
		}
		return identity.Refuse("", "The secrets here are replicas",
			"Secret %q is a replica of the one in %s, and takes no writes. Point the provider at %[2]s, or first promote each of the cluster's secrets "+
				"in this region, as in `aws secretsmanager stop-replication-to-replica --secret-id %s`.",
			secret.name, secret.ReplicaOf, secret.ARN)
	}
	return nil
}

// isMove reports whether the record is kept elsewhere than the state last saw it.
func (s survey) isMove(inState *Copy) bool {
	return inState != nil && s.newest != nil && s.newest.Location != inState.Location
}

// prepare does what must come before the first write of an apply.
func (l *Ledger) prepare(ctx context.Context, outcome *Outcome, found survey, inState *Copy) error {
	for i, secret := range found.readings {
		if err := l.unlock(ctx, found.names[i], secret, inState); err != nil {
			return err
		}
	}
	movesCAs := found.isMove(inState) && outcome.Record.Head().Kind == identity.KindRoots
	if !movesCAs || l.Move == nil {
		return nil
	}
	notices, err := l.carryFounder(ctx)
	outcome.Surprises = notices
	return err
}

// carryFounder copies the founder secret to the new store. That comes before the
// CAs, since a server that finds those and no founder starts an empty cluster.
func (l *Ledger) carryFounder(ctx context.Context) ([]identity.Notice, error) {
	to, err := l.Move.To(ctx)
	if err != nil {
		return nil, err
	}
	name := l.Name(identity.KindFounder)
	if err := to.Probe(ctx, name); !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	var notices []identity.Notice
	value, unreadable := l.oldFounder(ctx)
	if unreadable != nil {
		value, err = l.foundedMark()
		if err != nil {
			return nil, err
		}
		notices = append(notices, identity.Notice{
			Title: "The cluster is marked founded",
			Detail: fmt.Sprintf("The old store cannot say whether cluster %q was founded: %v. It is taken to exist, so no new server starts an empty one. "+
				"If it never ran, run `k3spki founder reset`.", l.Cluster, unreadable),
		})
	}
	if value == nil {
		return nil, nil
	}
	_, err = to.Put(ctx, name, store.Write{Value: value})
	if errors.Is(err, store.ErrConflict) {
		return nil, nil // A server has written its own.
	}
	return notices, err
}

// oldFounder returns nil if the old store has the cluster and no founder secret.
func (l *Ledger) oldFounder(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, oldStoreTimeout)
	defer cancel()
	from, err := l.Move.From(ctx)
	if err != nil {
		return nil, err
	}
	secret, err := from.Get(ctx, l.Name(identity.KindFounder))
	if errors.Is(err, store.ErrNotFound) {
		// A store that has lost the cluster may have lost its founder too.
		return nil, from.Probe(ctx, l.Name(identity.KindCA))
	}
	return secret.Value, err
}

// foundedMark is what `k3spki founder mark` writes. Package founder, which the
// provider does not carry, defines the format.
func (l *Ledger) foundedMark() ([]byte, error) {
	return json.Marshal(map[string]string{
		"format":     "1",
		"kind":       string(identity.KindFounder),
		"cluster":    l.Cluster,
		"serial":     "1",
		"state":      "founded",
		"holder":     "terraform",
		"updated_at": l.Now().UTC().Format(time.RFC3339),
	})
}
