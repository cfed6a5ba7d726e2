package report

import (
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

const (
	// Heartbeat is how often a report that has not changed is written again.
	Heartbeat = time.Hour
	// maxAge is not part of the report, so that no writer can make its own last longer.
	maxAge = 2 * Heartbeat
	// clockSkew is how far a server's clock may be ahead of a reader's.
	clockSkew = 5 * time.Minute
)

// Reading is a cluster's report as a reader may rely on it.
type Reading struct {
	Cluster

	// Exists is false if the cluster has never reported.
	Exists bool `json:"exists"`
}

// NoReport is the reading of a cluster that has never reported.
func NoReport(cluster string) Reading {
	const reason = "the cluster has not reported; its servers do so if they are installed with --report (report = true on k3spki_node)"
	return Reading{Cluster: unknown(cluster, reason)}
}

// NoCluster is NoReport for a name that has no CAs in the store either, such as a misspelt one.
func NoCluster(cluster string) Reading {
	const reason = "the cluster has not reported, and the store holds no CAs for it; unless it is new, check its name, the store and the name prefix"
	return Reading{Cluster: unknown(cluster, reason)}
}

// Unusable is the reading of a report that exists but says nothing that can be relied on.
func Unusable(cluster, reason string) Reading {
	return Reading{Cluster: unknown(cluster, reason), Exists: true}
}

func unknown(cluster, reason string) Cluster {
	return Cluster{
		Cluster:  cluster,
		State:    Unknown,
		Reason:   reason,
		Items:    map[Subject]Progress{},
		Laggards: []Laggard{},
		History:  []Rotation{},
	}
}

// Judge holds a report against the clock and against the records that the reader knows.
func Judge(written Cluster, now time.Time, stored ...identity.Header) Reading {
	return Reading{Cluster: written, Exists: true}.aged(now).Against(stored...)
}

// aged keeps the history of an old report, since what it says of the past still holds.
func (r Reading) aged(now time.Time) Reading {
	date := r.ReportedAt.UTC().Format(time.RFC3339)
	if r.ReportedAt.After(now.Add(clockSkew)) {
		return Unusable(r.Cluster.Cluster, fmt.Sprintf("the report is dated %s, which is in the future; check the clocks of this machine and of %s", date, r.ReportedBy))
	}
	if now.Sub(r.ReportedAt) <= maxAge {
		return r
	}
	stale := Unusable(r.Cluster.Cluster, fmt.Sprintf("the last report is from %s; check that `k3spki sync` runs on the servers and may write to the store", date))
	stale.ReportedAt = r.ReportedAt
	stale.ReportedBy = r.ReportedBy
	stale.History = r.History
	return stale
}

// Against makes a report about another identity unknown. One that has not seen
// the newest records is no longer settled.
func (r Reading) Against(stored ...identity.Header) Reading {
	if r.State == Unknown {
		return r
	}
	for _, record := range stored {
		subject := SubjectOf(record.Kind)
		progress, reported := r.Items[subject]
		if !reported {
			continue
		}
		if progress.Lineage != record.Lineage {
			return Unusable(r.Cluster.Cluster, fmt.Sprintf("the report is about another identity: its %s has lineage %.40s, and the store's has %s", subject, progress.Lineage, record.Lineage))
		}
		if r.State == Settled && progress.Serial < record.Serial {
			r.State = Waiting
			r.Reason = fmt.Sprintf("the cluster has not yet reported that it saw the last change of %s", subject)
		}
	}
	return r
}
