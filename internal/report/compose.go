package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// maxLaggards is the number of nodes that a report names.
const maxLaggards = 10

// Compose returns the report that follows previous, which may be zero. What the
// server cannot see now stays as previous had it, and never advances.
func Compose(sight Sight, previous Cluster) Cluster {
	now := wholeSeconds(sight.At)
	next := Cluster{
		Cluster:    sight.Cluster,
		ReportedAt: now,
		ReportedBy: sight.Name,
		Items:      map[Subject]Progress{},
		LeafExpiry: wholeSeconds(sight.LeafExpiry),
		CAExpiry:   wholeSeconds(sight.CAExpiry),
	}
	for subject, stored := range sight.Records {
		next.Items[subject] = sight.progress(subject, stored, previous.Items[subject])
	}
	if len(sight.Records) == 0 {
		maps.Copy(next.Items, previous.Items)
	}
	next.History = extendHistory(previous, next.Items, now)
	next.Servers, next.Laggards = sight.countServers(next.Items)
	next.Agents = sight.Agents.Counts
	next.Laggards = append(next.Laggards, sight.Agents.Laggards[:min(maxLaggards, len(sight.Agents.Laggards))]...)
	next.SupportsIncidents = !slices.ContainsFunc(sight.Servers, func(server Member) bool { return !server.SupportsIncidents })
	if sight.Blind {
		next.keepUnseenNodes(previous)
	}
	sight.conclude(&next, previous)
	return next.cleaned(sight.Secrets...)
}

func wholeSeconds(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// progress says how far one subject has come.
func (s Sight) progress(subject Subject, stored Stored, before Progress) Progress {
	if before.Lineage != stored.Lineage {
		before = Progress{}
	}
	progress := Progress{
		Lineage:      stored.Lineage,
		Serial:       stored.Serial,
		Stored:       stored.Generation,
		RetireBefore: stored.RetireBefore,
		RotatedAt:    stored.RotatedAt(),
		RotateAt:     stored.RotateAt(),
	}

	running, trusting := s.holdings(subject, stored)
	known := s.reached(subject, stored, before, slices.ContainsFunc(running, Holding.isUnplaced))
	generation := func(holding Holding) int { return holding.Generation }
	progress.Generation = lowest(running, generation, known.Generation, progress.Stored)
	oldest := func(holding Holding) int { return holding.OldestTrusted }
	progress.OldestTrusted = lowest(trusting, oldest, known.OldestTrusted, progress.retirementTarget())
	if progress.OldestTrusted == progress.retirementTarget() && slices.ContainsFunc(trusting, Holding.trustsRetired) {
		progress.OldestTrusted = 0 // it has gone back, and nothing says how far
	}
	if stored.RetireBefore == 1 {
		progress.OldestTrusted = 1 // there is nothing older
	}

	switch {
	case progress.Generation == 0:
	case progress.Generation == before.Generation && !before.Since.IsZero():
		progress.Since = before.Since
	default:
		progress.Since = wholeSeconds(s.At)
	}
	return progress
}

// reached returns what holds of a node that is not seen, or runs what the server cannot place.
func (s Sight) reached(subject Subject, stored Stored, before Progress, someUnplaced bool) Holding {
	allHadLanded := before.Serial == stored.Serial && before.hasLanded()
	switch {
	case someUnplaced && allHadLanded:
		// No change is under way, so that node has gone back.
		return Holding{}
	case !someUnplaced && stored.Generation == 1 && !stored.Pending && s.someServerRuns(subject):
		// Whatever has joined a cluster runs at least what that started with.
		return Holding{Generation: 1, OldestTrusted: 1}
	}
	return Holding{Generation: before.Generation, OldestTrusted: before.OldestTrusted}
}

func (s Sight) someServerRuns(subject Subject) bool {
	return slices.ContainsFunc(s.Servers, func(server Member) bool { return server.Holdings[subject].Generation > 0 })
}

// holdings returns those that decide which generation runs, and which is still accepted.
func (s Sight) holdings(subject Subject, stored Stored) (running, trusting []Holding) {
	var servers []Holding
	for _, server := range s.Servers {
		servers = append(servers, server.Holdings[subject])
	}
	if s.Blind || len(servers) == 0 {
		servers = append(servers, Holding{})
	}
	running = slices.Concat(servers, s.Agents.Holdings[subject])
	isToken := stored.RetireBefore == 0
	switch {
	case isToken:
		return running, servers
	case subject == ClusterCA && s.RetiredCAsLinger:
		return running, slices.Concat(running, []Holding{{Seen: true, Generation: stored.Generation}})
	}
	return running, running
}

// lowest returns the lowest value among holdings, and at most target. known is
// what all had reached before.
func lowest(holdings []Holding, value func(Holding) int, known, target int) int {
	result := target
	for _, holding := range holdings {
		result = min(result, cmp.Or(value(holding), known))
	}
	return result
}

// countServers also returns those that lag, the ones that are down first.
func (s Sight) countServers(items map[Subject]Progress) (Counts, []Laggard) {
	var counts Counts
	var down, behind []Laggard
	for _, server := range s.Servers {
		lag := cmp.Or(s.troubleOf(server.Name), server.lag(items))
		switch {
		case server.Down:
			counts.Down++
			down = append(down, Laggard{Name: server.Name, Reason: cmp.Or(lag, server.Note)})
		case lag != "":
			counts.Behind++
			behind = append(behind, Laggard{Name: server.Name, Reason: lag})
		default:
			counts.Current++
		}
	}
	return counts, slices.Concat(down, behind)
}

// troubleOf returns the reason of a node's first trouble, or "".
func (s Sight) troubleOf(node string) string {
	for _, trouble := range s.Troubles {
		if trouble.Node == node {
			return trouble.Reason
		}
	}
	return ""
}

// lag says what the server has yet to take, or is empty.
func (m Member) lag(items map[Subject]Progress) string {
	for _, subject := range Subjects() {
		progress, reported := items[subject]
		holding := m.Holdings[subject]
		switch {
		case !reported:
		case !holding.Seen && progress.Stored == 1 && progress.isLive():
			// There has been nothing to miss.
		case !holding.Seen:
			return cmp.Or(m.Note, fmt.Sprintf("it is not known which %s it runs", subject))
		case holding.Generation < progress.Stored:
			return fmt.Sprintf("it does not run generation %d of %s yet", progress.Stored, subject)
		case progress.RetireBefore > 1 && holding.OldestTrusted < progress.RetireBefore:
			return fmt.Sprintf("it still trusts %s from before generation %d", subject, progress.RetireBefore)
		}
	}
	return m.Note
}

// keepUnseenNodes counts the nodes that a blind server knows only from the last report.
func (c *Cluster) keepUnseenNodes(previous Cluster) {
	c.Agents = previous.Agents
	c.SupportsIncidents = c.SupportsIncidents && previous.SupportsIncidents
	others := max(0, previous.Servers.Total()-c.Servers.Total())
	c.Servers.Behind += others // they are not known to be current
	c.LeafExpiry = Earliest(c.LeafExpiry, previous.LeafExpiry)
}

// conclude sets the state and its reason.
func (s Sight) conclude(next *Cluster, previous Cluster) {
	if trouble, found := s.alarm(); found {
		next.State = Attention
		next.Node = trouble.Node
		next.Reason = trouble.Node + ": " + trouble.Reason
		return
	}
	// Patience is for a trouble's start. A server that has just taken over must
	// not call off an alarm because it has yet to see that for as long.
	stillTroubled := s.Blind || s.troubleOf(previous.Node) != ""
	if previous.State == Attention && stillTroubled {
		next.State = Attention
		next.Node = previous.Node
		next.Reason = previous.Reason
		return
	}
	next.Reason = s.unfinished(*next)
	switch {
	case next.Reason == "":
		next.State = Settled
		next.Reason = "every node runs what the store holds"
		if s.Unseen != "" {
			next.Reason = "every server runs what the store holds; " + s.Unseen
		}
	case s.Busy, s.Blind && previous.State == Rolling:
		next.State = Rolling
	default:
		next.State = Waiting
	}
}

// unfinished says why the cluster is not settled, or is empty.
func (s Sight) unfinished(next Cluster) string {
	lagging := next.Agents.Behind + next.Agents.Down
	switch {
	case s.Next != "":
		return s.Name + ": " + s.Next
	case len(s.Troubles) > 0:
		return s.Troubles[0].Node + ": " + s.Troubles[0].Reason
	case s.Blind:
		return s.Name + " cannot see the other nodes"
	case len(s.Records) == 0:
		return s.Name + " has yet to read the store"
	case next.Servers.Current < next.Servers.Total(), lagging > 0 && len(next.Laggards) > 0:
		return next.Laggards[0].Name + ": " + next.Laggards[0].Reason
	case lagging > 0:
		return fmt.Sprintf("%d agents have yet to take a change", lagging)
	case s.RetiredCAsLinger:
		return "aggregated API servers may still trust a retired CA"
	}
	for _, subject := range Subjects() {
		if progress, reported := next.Items[subject]; reported && !progress.hasLanded() {
			return fmt.Sprintf("the last change of %s is not known to have reached every node", subject)
		}
	}
	if s.Busy {
		return "a server is finishing a step"
	}
	return ""
}
