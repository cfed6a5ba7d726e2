package report

import (
	"fmt"
	"strings"
)

// Goal is what a wait is for.
type Goal struct {
	// Generations has the generation that every node must run, or pass.
	Generations map[Subject]int
	// RetiredBefore has the lowest generation that anything may still accept.
	RetiredBefore map[Subject]int
}

// Outcome is what a reading means for a wait.
type Outcome int

// The outcomes.
const (
	// Pending means that the wait goes on.
	Pending Outcome = iota
	Reached
	// Stuck means that the cluster has seen the change, and needs a person.
	Stuck
)

// Check says how a wait for the goal stands.
func (g Goal) Check(r Reading) Outcome {
	switch {
	case r.State == Unknown:
		return Pending
	case len(g.unmet(r)) == 0:
		return Reached
	case r.State == Attention && g.seenIn(r):
		return Stuck
	}
	return Pending
}

// seenIn reports whether the reporting server had read all that the goal asks
// for. An earlier call for attention may be what the change is meant to fix.
func (g Goal) seenIn(r Reading) bool {
	for _, subject := range Subjects() {
		progress := r.Items[subject]
		if progress.Stored < g.Generations[subject] {
			return false
		}
		if progress.RetireBefore > 0 && progress.RetireBefore < g.RetiredBefore[subject] {
			return false
		}
	}
	return true
}

// unmet has a line for each part of the goal that is not reached.
func (g Goal) unmet(r Reading) []string {
	var lines []string
	for _, subject := range Subjects() {
		generation := g.Generations[subject]
		retired := g.RetiredBefore[subject]
		progress, reported := r.Items[subject]
		switch {
		case generation == 0 && retired == 0:
		case !reported:
			lines = append(lines, fmt.Sprintf("%s: the cluster reports none; leave it out if the distribution has none", subject))
		case progress.Stored < generation:
			lines = append(lines, fmt.Sprintf("%s: the cluster has seen generation %d in the store, and not yet %d", subject, progress.Stored, generation))
		case progress.Generation < generation:
			lines = append(lines, fmt.Sprintf("%s: not every node runs generation %d", subject, generation))
		case progress.OldestTrusted < retired:
			lines = append(lines, fmt.Sprintf("%s: generations before %d are not yet refused everywhere", subject, retired))
		}
	}
	return lines
}

// Explain says, in lines, what the goal still waits for and which nodes lag.
func (g Goal) Explain(r Reading) string {
	lines := []string{fmt.Sprintf("The state is %s: %s.", r.State, strings.TrimSuffix(r.Reason, "."))}
	if r.State == Unknown {
		return lines[0]
	}
	for _, line := range g.unmet(r) {
		lines = append(lines, "- "+line)
	}
	for _, laggard := range r.Laggards {
		lines = append(lines, fmt.Sprintf("- node %s: %s", laggard.Name, laggard.Reason))
	}
	lagging := r.Servers.Behind + r.Servers.Down + r.Agents.Behind + r.Agents.Down
	if more := lagging - len(r.Laggards); more > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more nodes", more))
	}
	return strings.Join(lines, "\n")
}

// Advise says how to go on after a wait that has ended short of the goal.
func (g Goal) Advise(r Reading) string {
	if g.Check(r) != Stuck {
		return "The store keeps the change, and the cluster goes on by itself. The next apply waits again."
	}
	return "The store keeps the change, but the cluster needs you. Deal with the cause, or delete the Node of a machine that is gone. " +
		"The report can take a minute to show that, and an apply then waits again."
}
