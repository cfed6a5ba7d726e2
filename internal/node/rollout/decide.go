package rollout

import "time"

// decider holds a view while its memory is brought up to date. It has the rules
// that all nodes share. roundServer, agentNode and filesNode each add their own.
//
// A method that returns a Decision and a bool is a rule that may not apply. If
// the bool is false, the Decision is empty and the next rule gets its turn.
type decider struct {
	View

	// record is the cluster's, or zero if that is unknown or about another identity.
	record Record
	// problem is why this server is not prepared for the open round.
	problem string
}

func newDecider(v View) *decider {
	d := &decider{View: v}
	if v.Cluster == nil {
		return d
	}
	desired := d.asRoundServer().Desired
	if desired == nil || desired.Lineage == v.Cluster.Lock.Lineage {
		d.record = v.Cluster.Lock.Record
	}
	return d
}

// Decide returns a node's next step.
func Decide(v View) Decision {
	d := newDecider(v)
	d.updateMemory()
	decision := d.takeTurn(d.startAgain(d.nextStep()))

	restarting := d.Memory.Attempt != nil
	wasRestarting := v.Memory.Attempt != nil
	decision.RestoreFiles = !restarting && (wasRestarting || d.Health == Ready)
	decision.Memory = d.Memory
	decision.Report = d.report()
	decision.Excuse = d.excuse()
	decision.now = v.Now
	return decision
}

// updateMemory notes what the view alone proves, before anything is decided.
func (d *decider) updateMemory() {
	d.forgetReplacedLeaves()
	d.noteOutage()
	if d.Memory.Outdated != nil && *d.Memory.Outdated != d.StartID {
		d.Memory.Outdated = nil
		d.Memory.OutdatedToken = 0
	}
	if d.Files != nil {
		d.asFilesNode().noteLoaded()
	}
	if d.Health != Ready {
		if d.Memory.DownSince.IsZero() {
			d.Memory.DownSince = d.Now
		}
		return
	}
	d.Memory.DownSince = time.Time{}
	d.Memory.Planned = 0
	d.Memory.Tried = 0
	d.Memory.forgetFailure(causeRevive)
	d.asRoundServer().noteCluster()
}

// nextStep tries the rules, the most urgent first.
func (d *decider) nextStep() Decision {
	if decision, restarting := d.followUpAttempt(); restarting {
		return decision
	}
	if d.Files != nil {
		if decision, needed := d.asFilesNode().rescue(); needed {
			return decision
		}
	}
	// A server with an expired certificate is as good as down, and may be unable
	// to ask for the lock.
	if leaf, found := d.expiredLeaf(); found {
		reason := leaf.Path + " expired at " + formatTime(leaf.NotAfter)
		return d.restartNow(causeExpired, reason, d.asRoundServer().tokenFiles())
	}
	switch {
	case d.mustUpgrade():
		return d.awaitUpgrade()
	case d.IsAgent && d.Files != nil:
		return d.asFilesNode().agentStep()
	case d.IsAgent:
		return d.asAgentNode().step()
	case d.StaleListener:
		return d.replaceListener()
	case d.Health != Ready:
		return d.asRoundServer().revive()
	case d.Cluster == nil:
		return attention("no API server answers this server, so it cannot agree on anything with the others")
	}
	return d.withRootDates(d.serverStep())
}

// serverStep is for a Ready server that sees its cluster. Rotation goes before
// renewal, because its restarts renew too.
func (d *decider) serverStep() Decision {
	rotation := d.rotationStep()
	if rotation.Verdict == Act {
		return rotation
	}
	renewal := d.renewalStep()
	switch {
	case renewal.Verdict == Act:
		return renewal
	case d.holdsLock():
		return d.writeRecord(d.record, "give the lease back")
	}
	// Of equally pressing ones, the first is given.
	pressing := rotation
	for _, other := range []Decision{renewal, d.revocationStep()} {
		if other.Verdict > pressing.Verdict {
			pressing = other
		}
	}
	return pressing
}

func (d *decider) rotationStep() Decision {
	if d.Files != nil {
		return d.asFilesNode().serverRotationStep()
	}
	return d.asRoundServer().step()
}

// report returns what the node publishes, or nil.
func (d *decider) report() *Report {
	report := d.reportOfRole()
	if report != nil && d.mustUpgrade() {
		report.Problem = d.upgradeReason()
		report.Prepared = ""
		report.Moved = ""
	}
	return report
}

func (d *decider) reportOfRole() *Report {
	switch {
	case d.Health != Ready:
		return nil
	case d.IsAgent && d.Files != nil:
		return d.asFilesNode().agentReport()
	case d.IsAgent:
		return d.asAgentNode().ownReport()
	case d.Cluster == nil:
		return nil
	case d.Files != nil:
		return d.asFilesNode().ownReport()
	}
	return d.asRoundServer().ownReport()
}

func (d *decider) notReady() Decision {
	return attention("the service is not ready: %s", d.UnhealthyReason)
}

// mayBeStarting reports whether a service that is not Ready went down only a moment ago.
func (d *decider) mayBeStarting() bool { return d.Now.Sub(d.Memory.DownSince) < d.shortTimeout() }
