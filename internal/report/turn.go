package report

import (
	"slices"
	"time"
)

// Turn is a server's right to write the report.
type Turn int

// The turns.
const (
	// OnDuty means that the servers have agreed on this one.
	OnDuty Turn = iota + 1
	// OffDuty means that they have agreed on another.
	OffDuty
	// Unagreed means that there is nowhere to agree. The last writer then goes
	// on, and others add only what it lacks.
	Unagreed
)

// overdue is the age of a report from which its writer counts as gone.
const overdue = Heartbeat + 10*time.Minute

// Successor returns the report as the server sees it, and whether to write that
// in place of r now. r is zero if the store has no report that can be read.
func (r Record) Successor(sight Sight, terms Terms) (Record, bool) {
	now := wholeSeconds(sight.At)
	next := Record{Cluster: Compose(sight, r.Cluster), Writes: append(r.recentWrites(now), now)}
	if r.ReportedAt.After(now.Add(clockSkew)) {
		// Readers refuse it. It is replaced as news, lest two clocks fight without limit.
		return next, terms.Turn != OffDuty && r.affords(newAlarm, now, terms)
	}
	if now.Sub(r.ReportedAt) >= overdue {
		return next, terms.Turn != OffDuty
	}
	kind := next.newsSince(r.Cluster)
	return next, !r.hasNewerRecordsThan(sight) && r.yieldsTo(sight, terms.Turn, kind) && r.affords(kind, now, terms)
}

// hasNewerRecordsThan reports whether the report's writer had read more of the store.
func (r Record) hasNewerRecordsThan(sight Sight) bool {
	for subject, stored := range sight.Records {
		if before := r.Items[subject]; before.Lineage == stored.Lineage && before.Serial > stored.Serial {
			return true
		}
	}
	return false
}

// yieldsTo reports whether the server may replace a report whose writer is not overdue.
func (r Record) yieldsTo(sight Sight, turn Turn, kind news) bool {
	isOwn := r.ReportedBy == sight.Name
	alarm, isAlarm := sight.alarm()
	switch {
	case turn == OnDuty:
		return true
	case turn == OffDuty:
		// The server on duty may not know of an alarm that this one raised alone.
		return isOwn && r.State == Attention && len(sight.Troubles) == 0
	case isOwn:
		return true
	case r.State == Attention:
		// Only its writer may know what the matter is.
		writerIsMember := slices.ContainsFunc(sight.Servers, func(server Member) bool { return server.Name == r.ReportedBy })
		return !sight.Blind && !writerIsMember
	case sight.Blind:
		// A report from after the trouble shows that another server sees more.
		return isAlarm && r.ReportedAt.Before(alarm.countsFrom())
	}
	return kind >= newRecord
}
