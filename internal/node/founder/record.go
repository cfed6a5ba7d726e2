// Package founder settles which of a cluster's first servers creates its
// datastore, so that all of them can be launched with the same settings.
//
// A server claims the right with a conditional write, starts, and marks the
// cluster founded once it answers. Others join only after that mark. A claim
// can be marked only while it is the stored one, so whatever the clocks say, at
// most one datastore becomes the cluster's. The clocks decide only when a claim
// may be taken over, and its holder stops well before that.
package founder

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// State is how far the founding has come.
type State string

// The states.
const (
	// Absent is that of a cluster with no founder secret. It is never stored.
	Absent State = ""
	// Open follows a reset.
	Open    State = "open"
	Claimed State = "claimed"
	Founded State = "founded"
)

// Record is the content of the founder secret. None of it is confidential.
type Record struct {
	Format  int           `json:"format,string"`
	Kind    identity.Kind `json:"kind"`
	Cluster string        `json:"cluster"`
	// Serial rises with every write.
	Serial int   `json:"serial,string"`
	State  State `json:"state"`
	// Holder is the host name of whoever wrote the record, for people to read.
	Holder string `json:"holder"`
	// Claim is random, and names one datastore: host names repeat.
	Claim     string    `json:"claim,omitempty"`
	UpdatedAt time.Time `json:"updated_at"`
	// StopAt is when a holder that has not marked the cluster stops its server.
	StopAt time.Time `json:"stop_at,omitzero"`
	// ExpiresAt is when another server may take the claim over.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

func (r Record) next(state State, holder, claim string, now time.Time) Record {
	return Record{Serial: r.Serial + 1, State: state, Holder: holder, Claim: claim, UpdatedAt: now.UTC().Truncate(time.Millisecond)}
}

// claimedBy returns the claim that follows r. It expires half a term after its
// holder must stop, which is the margin for clocks that disagree.
func (r Record) claimedBy(holder string, held Record, term time.Duration, now time.Time) Record {
	claim := held.Claim
	if claim == "" {
		claim = strings.ToLower(rand.Text())
	}
	next := r.next(Claimed, holder, claim, now)
	next.StopAt = next.UpdatedAt.Add(term)
	next.ExpiresAt = next.StopAt.Add(term / 2)
	return next
}

func (r Record) margin() time.Duration { return r.ExpiresAt.Sub(r.StopAt) }

// confirmed returns r, a claim, with the cluster marked founded.
func (r Record) confirmed(now time.Time) Record { return r.next(Founded, r.Holder, r.Claim, now) }

// Marked returns the record of a cluster that was founded without a claim.
func (r Record) Marked(by string, now time.Time) Record { return r.next(Founded, by, "", now) }

// Reset returns the record that lets a server found the cluster again.
func (r Record) Reset(by string, now time.Time) Record { return r.next(Open, by, "", now) }

// String describes the record as the end of a sentence about its cluster.
func (r Record) String() string {
	at := stamp(r.UpdatedAt)
	switch {
	case r.State == Absent:
		return "has no founder on record"
	case r.State == Open:
		return fmt.Sprintf("may be founded again: %q reset it at %s", r.Holder, at)
	case r.State == Claimed:
		return fmt.Sprintf("is being founded by %q, whose claim expires at %s", r.Holder, stamp(r.ExpiresAt))
	case r.Claim == "":
		return fmt.Sprintf("was marked founded by %q at %s", r.Holder, at)
	default:
		return fmt.Sprintf("was founded by %q at %s", r.Holder, at)
	}
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (r Record) encode(cluster string) ([]byte, error) {
	r.Format = identity.Format
	r.Kind = identity.KindFounder
	r.Cluster = cluster
	return json.Marshal(r)
}

// decode's errors read as the end of a sentence about the value.
func decode(cluster string, data []byte) (Record, error) {
	var r Record
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &r)
	switch {
	case r.Format > identity.Format:
		return Record{}, fmt.Errorf("%w (%d) than this release of k3spki reads; upgrade k3spki", identity.ErrNewerFormat, r.Format)
	case err != nil || !r.wellFormed():
		return Record{}, fmt.Errorf("%w: it is not a founder record", identity.ErrDamaged)
	case r.Cluster != cluster:
		return Record{}, fmt.Errorf("%w: it is the founder record of cluster %.80q", identity.ErrDamaged, r.Cluster)
	}
	return r, nil
}

func (r Record) wellFormed() bool {
	if r.Format < 1 || r.Kind != identity.KindFounder || r.Serial < 1 {
		return false
	}
	if r.State == Claimed {
		return r.Claim != "" && !r.StopAt.IsZero() && !r.ExpiresAt.Before(r.StopAt)
	}
	return r.State == Open || r.State == Founded
}

// Stored is the founder secret as it was read.
type Stored struct {
	Record

	version store.Version
}

// Read returns the founder secret. A damaged one is an error that wraps
// identity.ErrDamaged, and comes with a Stored that can replace it.
func Read(ctx context.Context, l *ledger.Ledger) (Stored, error) {
	name := l.Name(identity.KindFounder)
	secret, err := l.Store.Get(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return Stored{}, nil
	}
	if err != nil {
		return Stored{}, err
	}
	record, err := decode(l.Cluster, secret.Value)
	if errors.Is(err, identity.ErrDamaged) {
		err = fmt.Errorf("%w; run `k3spki founder mark` if the cluster exists, or `k3spki founder reset` if it does not", err)
	}
	if err != nil {
		err = fmt.Errorf("secret %q %w", name, err)
	}
	return Stored{Record: record, version: secret.Version}, err
}

// Replace writes next if the secret is still s.
func (s Stored) Replace(ctx context.Context, l *ledger.Ledger, next Record) (Stored, error) {
	value, err := next.encode(l.Cluster)
	if err != nil {
		return Stored{}, err
	}
	secret, err := l.Store.Put(ctx, l.Name(identity.KindFounder), store.Write{Value: value, Base: s.version})
	return Stored{Record: next, version: secret.Version}, err
}

// mayPass reports whether reading again may get past err.
func mayPass(err error) bool {
	return errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrRolledBack)
}
