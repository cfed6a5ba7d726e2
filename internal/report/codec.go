package report

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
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

// The stored form is flat, as that of other records is: every value but a list
// is a string at the top level. The fields of an item or of the counts go there
// behind a prefix, as in cluster_ca_generation and agents_down.

// wireRecord has the fields that need no prefix.
type wireRecord struct {
	Kind              identity.Kind `json:"kind"`
	Cluster           string        `json:"cluster"`
	State             State         `json:"state"`
	Reason            string        `json:"reason"`
	Node              string        `json:"node,omitempty"`
	ReportedAt        time.Time     `json:"reported_at"`
	ReportedBy        string        `json:"reported_by"`
	LeafExpiry        time.Time     `json:"leaf_expiry,omitzero"`
	CAExpiry          time.Time     `json:"ca_expiry,omitzero"`
	SupportsIncidents bool          `json:"supports_incidents,string"`
	Laggards          []Laggard     `json:"laggards"`
	History           []Rotation    `json:"history"`
	Writes            []time.Time   `json:"writes"`
}

// wireProgress is converted from Progress, so it cannot lack one of its fields.
type wireProgress struct {
	Lineage       string    `json:"lineage"`
	Serial        int       `json:"serial,string"`
	Stored        int       `json:"stored,string"`
	RetireBefore  int       `json:"retire_before,string,omitempty"`
	RotatedAt     time.Time `json:"rotated_at,omitzero"`
	RotateAt      time.Time `json:"rotate_at,omitzero"`
	Generation    int       `json:"generation,string"`
	Since         time.Time `json:"since,omitzero"`
	OldestTrusted int       `json:"oldest_trusted,string"`
}

type wireCounts struct {
	Current   int `json:"current,string"`
	Behind    int `json:"behind,string"`
	Down      int `json:"down,string"`
	Ignored   int `json:"ignored,string"`
	Unbounded int `json:"unbounded,string"`
}

const (
	serversPrefix = "servers_"
	agentsPrefix  = "agents_"
)

func (s Subject) prefix() string { return string(s) + "_" }

// flat is the top level of the stored form.
type flat map[string]json.RawMessage

// add puts the fields of part behind prefix.
func (f flat) add(prefix string, part any) error {
	data, err := json.Marshal(part)
	if err != nil {
		return err
	}
	var fields flat
	err = json.Unmarshal(data, &fields)
	for name, value := range fields {
		f[prefix+name] = value
	}
	return err
}

// fill is the reverse of add.
func (f flat) fill(prefix string, part any) error {
	fields := flat{}
	for name, value := range f {
		if rest, found := strings.CutPrefix(name, prefix); found {
			fields[rest] = value
		}
	}
	data, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, part)
}

// Encode renders a report as it is stored.
func Encode(record Record) ([]byte, error) {
	parts := map[string]any{
		"": wireRecord{
			Kind:              identity.KindStatus,
			Cluster:           record.Cluster.Cluster,
			State:             record.State,
			Reason:            record.Reason,
			Node:              record.Node,
			ReportedAt:        record.ReportedAt,
			ReportedBy:        record.ReportedBy,
			LeafExpiry:        record.LeafExpiry,
			CAExpiry:          record.CAExpiry,
			SupportsIncidents: record.SupportsIncidents,
			Laggards:          record.Laggards,
			History:           record.History,
			Writes:            record.Writes,
		},
		serversPrefix: wireCounts(record.Servers),
		agentsPrefix:  wireCounts(record.Agents),
	}
	for subject, progress := range record.Items {
		parts[subject.prefix()] = wireProgress(progress)
	}
	fields := flat{}
	for prefix, part := range parts {
		if err := fields.add(prefix, part); err != nil {
			return nil, fmt.Errorf("encoding the report: %w", err)
		}
	}
	return identity.Seal(fields)
}

// Decode reads the stored report of cluster, and makes its text fit to print.
// Errors wrap identity.ErrDamaged or identity.ErrNewerFormat, and read as the end
// of a sentence about the secret.
func Decode(cluster string, data []byte) (Record, error) {
	var fields flat
	if err := identity.Unseal(data, &fields); err != nil {
		return Record{}, err
	}
	record, kind, err := fields.record()
	if err != nil {
		// The decoder's own errors quote the input.
		return Record{}, fmt.Errorf("%w: a field has the wrong type", identity.ErrDamaged)
	}
	if record.Cluster.Cluster != cluster || kind != identity.KindStatus {
		return Record{}, fmt.Errorf("%w: it holds the %.40q record of cluster %.80q", identity.ErrDamaged, kind, record.Cluster.Cluster)
	}
	if err := record.check(); err != nil {
		return Record{}, fmt.Errorf("%w: %w", identity.ErrDamaged, err)
	}
	record.Cluster = record.cleaned()
	return record, nil
}

func (f flat) record() (Record, identity.Kind, error) {
	var wire wireRecord
	var servers, agents wireCounts
	for prefix, part := range map[string]any{"": &wire, serversPrefix: &servers, agentsPrefix: &agents} {
		if err := f.fill(prefix, part); err != nil {
			return Record{}, "", err
		}
	}
	items := map[Subject]Progress{}
	for _, subject := range Subjects() {
		var progress wireProgress
		if err := f.fill(subject.prefix(), &progress); err != nil {
			return Record{}, "", err
		}
		if progress.Lineage != "" {
			items[subject] = Progress(progress)
		}
	}
	written := Cluster{
		Cluster:           wire.Cluster,
		State:             wire.State,
		Reason:            wire.Reason,
		Node:              wire.Node,
		ReportedAt:        wire.ReportedAt,
		ReportedBy:        wire.ReportedBy,
		Items:             items,
		Servers:           Counts(servers),
		Agents:            Counts(agents),
		Laggards:          wire.Laggards,
		LeafExpiry:        wire.LeafExpiry,
		CAExpiry:          wire.CAExpiry,
		SupportsIncidents: wire.SupportsIncidents,
		History:           wire.History,
	}
	return Record{Cluster: written, Writes: wire.Writes}, wire.Kind, nil
}

// check fails for what no server writes.
func (c Cluster) check() error {
	if !slices.Contains([]State{Settled, Rolling, Waiting, Attention}, c.State) {
		return fmt.Errorf("it has the state %.40q", c.State)
	}
	// Without the CAs, a reader would have nothing to hold the report against.
	if _, hasCA := c.Items[ClusterCA]; c.State == Settled && !hasCA {
		return fmt.Errorf("it is settled, but says nothing of %s", ClusterCA)
	}
	return nil
}
