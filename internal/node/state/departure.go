package state

import (
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

const (
	// DeparturePath exists from when a node begins to leave its cluster.
	DeparturePath = Dir + "/leave.json"
	// DepartureLockPath is locked for as long as a program works on that.
	DepartureLockPath = Dir + "/leave.lock"
)

// Departure is how far a node has got with leaving. The zero Departure is that of a node that stays.
type Departure struct {
	BegunAt time.Time `json:"begun_at"`
	// Cordoned is set if the Node took pods before.
	Cordoned bool `json:"cordoned,omitempty"`
	// Peers has the URLs of other API servers, as the node's own ends with its etcd member.
	Peers []string `json:"peers,omitempty"`
	// Requested is set before the member's removal is asked for, which cannot be taken back.
	Requested bool `json:"requested,omitempty"`
	// Left is set once the service must not start again.
	Left bool `json:"left,omitempty"`
}

// The errors that [Departure.Err] wraps.
var (
	ErrLeaving = errors.New("this node is leaving its cluster")
	ErrLeft    = errors.New("this node has left its cluster")
)

// LoadDeparture reads the host's departure, if it has one.
func LoadDeparture(h host.Host) (Departure, error) {
	var departure Departure
	err := Read(h, DeparturePath, &departure)
	if errors.Is(err, ErrDamaged) {
		return Departure{}, fmt.Errorf("%w; delete it, and run `k3spki leave` again if this node is to leave", err)
	}
	return departure, err
}

// Save keeps the departure on h.
func (d Departure) Save(h host.Host) error {
	file, err := Render(h, DeparturePath, d, 0o644)
	if err != nil {
		return err
	}
	return h.Update(file)
}

// Err is nil for a node that stays.
func (d Departure) Err() error {
	switch {
	case d.Left:
		// A removed server sets its datastore aside, so the one that founded the cluster has nothing
		// to go back to. See the tombstone in k3s-io/k3s, pkg/etcd/etcd.go.
		return fmt.Errorf("%w; to let it join again, delete %s; then run `kubectl uncordon` for an agent, "+
			"or `k3spki install --join URL` on a server, which could otherwise found a second cluster", ErrLeft, DeparturePath)
	case d.Requested:
		return fmt.Errorf("%w; if that was cut short, run `k3spki leave` again", ErrLeaving)
	case !d.BegunAt.IsZero():
		return fmt.Errorf("%w; if that was cut short, run `k3spki leave` again, or delete %s to stay and run `kubectl uncordon`", ErrLeaving, DeparturePath)
	}
	return nil
}
