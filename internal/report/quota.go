package report

import (
	"reflect"
	"slices"
	"time"
)

// Secrets Manager keeps 100 versions of a secret, and drops none that is younger
// than a day. So a report is written at most MaxWrites times in any 24 hours.
//
// A write that comes a Heartbeat after the last is always allowed, and there are
// at most 25 of those. The others are "extra". Each kind of news may be written
// only while the day has had fewer extra writes than its limit, so lesser news
// cannot use up what greater news needs.
const (
	MaxWrites = 80
	// quotaPeriod has a margin for writers whose clocks differ.
	quotaPeriod = 24*time.Hour + clockSkew
)

// news is how a report differs from the last, the least pressing first.
type news int

const (
	noNews news = iota
	// newDetail leaves the cluster settled, as when an agent has joined.
	newDetail
	newProgress
	// newRecord means that a settled cluster has seen a change in the store, or
	// that its support for incidents has changed.
	newRecord
	// newAlarm is a call for attention while nothing is being rolled out.
	newAlarm
	// newCalm is a return to settled, with no change rolled out.
	newCalm
	// newTurn is a call for attention during a rollout, a recovery from any, or
	// a step that a wait may be for.
	newTurn
	// newLanding means that every node now runs all stored generations, or has
	// dropped all retired trust.
	newLanding
)

// share says when one kind of news may be written.
type share struct {
	// limit is the number of extra writes in a day from which it waits for a heartbeat.
	limit int
	// pause is the least time since the last write.
	pause time.Duration
}

const (
	progressLimit = 24
	// flapPause slows a node that keeps failing and recovering.
	flapPause = 15 * time.Minute
)

//exhaustive:enforce
var shares = map[news]share{
	noNews:      {pause: Heartbeat},
	newDetail:   {limit: 8, pause: time.Minute},
	newProgress: {limit: progressLimit, pause: time.Minute},
	newRecord:   {limit: 36},
	newAlarm:    {limit: 36},
	newCalm:     {limit: 38},
	newTurn:     {limit: 46},
	newLanding:  {limit: MaxWrites - 25},
}

// newsSince compares a report with the one before it.
func (c Cluster) newsSince(previous Cluster) news {
	advanced, sawRecord := c.movesSince(previous)
	isAlarm := c.State == Attention
	wasAlarm := previous.State == Attention
	otherAlarm := isAlarm && (!wasAlarm || c.Node != previous.Node || sawRecord)
	landed := c.everyItem(Progress.hasLanded)
	becameLive := c.everyItem(Progress.isLive) && !previous.everyItem(Progress.isLive)
	switch {
	case advanced && (landed || becameLive):
		return newLanding
	case advanced, wasAlarm && !isAlarm, otherAlarm && !landed:
		return newTurn
	case otherAlarm:
		return newAlarm
	case c.State == Settled && (previous.State != Settled || sawRecord):
		return newCalm
	case previous.State == Settled && sawRecord, c.SupportsIncidents != previous.SupportsIncidents:
		return newRecord
	case c.saysTheSameAs(previous):
		return noNews
	case c.State == Settled:
		return newDetail
	}
	return newProgress
}

// movesSince reports whether the nodes have come further, and whether the store has.
func (c Cluster) movesSince(previous Cluster) (advanced, sawRecord bool) {
	for subject, progress := range c.Items {
		before := previous.Items[subject]
		if before.Lineage != progress.Lineage {
			before = Progress{}
		}
		if progress.Generation > before.Generation || progress.OldestTrusted > before.OldestTrusted {
			advanced = true
		}
		if progress.Serial > before.Serial {
			sawRecord = true
		}
	}
	return advanced, sawRecord
}

func (c Cluster) everyItem(holds func(Progress) bool) bool {
	for _, progress := range c.Items {
		if !holds(progress) {
			return false
		}
	}
	return true
}

func (c Cluster) saysTheSameAs(other Cluster) bool {
	c.ReportedAt = other.ReportedAt
	c.ReportedBy = other.ReportedBy
	return reflect.DeepEqual(c, other)
}

// Terms are the circumstances of a write.
type Terms struct {
	Turn Turn
	// Limited is set if the store limits a secret's versions.
	Limited bool
	// Last is set if the program is about to end, and so cannot wait out a pause.
	Last bool
}

// affords reports whether news may be written now.
func (r Record) affords(kind news, now time.Time, terms Terms) bool {
	sinceLast := now.Sub(r.ReportedAt)
	if sinceLast >= Heartbeat {
		return true
	}
	share := shares[kind]
	extra := extraWrites(r.recentWrites(now), now)
	if terms.Limited && extra >= share.limit {
		return false
	}
	if terms.Limited && kind == newAlarm && extra >= progressLimit {
		return sinceLast >= flapPause
	}
	return share.pause == 0 || sinceLast >= share.pause || terms.Last && kind != noNews
}

// recentWrites returns the writes that bear on the quota, in order.
func (r Record) recentWrites(now time.Time) []time.Time {
	var recent []time.Time
	for _, at := range r.Writes {
		// One from the future would otherwise count for as long as that clock was wrong.
		at = Earliest(at, now)
		if now.Sub(at) < quotaPeriod+Heartbeat {
			recent = append(recent, at)
		}
	}
	slices.SortFunc(recent, time.Time.Compare)
	// A store without a quota may take any number.
	return recent[max(0, len(recent)-2*MaxWrites):]
}

func extraWrites(writes []time.Time, now time.Time) int {
	extra := 0
	for i := 1; i < len(writes); i++ {
		if now.Sub(writes[i]) < quotaPeriod && writes[i].Sub(writes[i-1]) < Heartbeat {
			extra++
		}
	}
	return extra
}
