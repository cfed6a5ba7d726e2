package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Record is a report as the store keeps it.
type Record struct {
	Cluster

	// Writes has the times of the last day's writes, so that a store's quota
	// holds across restarts and writers.
	Writes []time.Time `json:"writes"`
}

type wireRecord struct {
	Record

	Kind identity.Kind `json:"kind"`
}

// Encode renders a report as it is stored.
func Encode(record Record) ([]byte, error) {
	return identity.Seal(wireRecord{Record: record, Kind: identity.KindStatus})
}

// Decode reads the stored report of cluster. Errors wrap identity.ErrDamaged or
// identity.ErrNewerFormat, and read as the end of a sentence about the secret.
func Decode(cluster string, data []byte) (Record, error) {
	var wire wireRecord
	if err := identity.Unseal(data, &wire); err != nil {
		return Record{}, err
	}
	written := wire.Cluster
	if written.Cluster != cluster || wire.Kind != identity.KindStatus {
		return Record{}, fmt.Errorf("%w: it holds the %.40q record of cluster %.80q", identity.ErrDamaged, wire.Kind, written.Cluster)
	}
	if !slices.Contains([]State{Settled, Rolling, Waiting, Attention}, written.State) {
		return Record{}, fmt.Errorf("%w: it has the state %.40q", identity.ErrDamaged, written.State)
	}
	return wire.Record, nil
}
