package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// restart restarts the service without asking anyone.
func (d *decider) restart(goal, reason string, config *TokenFiles) Decision {
	if d.RestartBlocker != "" {
		return attention("%s, but %s", reason, d.RestartBlocker)
	}
	if decision, held := d.heldBack(goal); held {
		return decision
	}
	attempt := &Attempt{Cause: goal, At: d.Now, StartID: d.StartID}
	if slices.ContainsFunc(d.Leaves, d.due) {
		// Those that are not due go too, or each would cost a restart of its own.
		attempt.Leaves = d.renewable()
	}
	return Decision{Verdict: Act, Reason: "restart: " + reason, Configure: config, Restart: attempt}
}

// heldBack reports whether goal failed too recently for another try. A failed
// restart holds back all that can wait, or two goals would take turns without a pause.
func (d *decider) heldBack(goal string) (Decision, bool) {
	s := d.Memory.LastFailure
	if s == nil || s.Cause != goal && (goal == expiredGoal || goal == reviveGoal || strings.HasPrefix(s.Cause, submitPrefix)) {
		return Decision{}, false
	}
	next := s.At.Add(d.patience() << min(s.Count-1, 5))
	return attention("%s; the next try is at %s", s.Reason, clock(next)), d.Now.Before(next)
}

// restartInTurn restarts a server under the lock, if the others can spare it.
func (d *decider) restartInTurn(goal, reason string, config *TokenFiles) Decision {
	decision := d.restart(goal, reason, config)
	if decision.Verdict != Act {
		return decision
	}
	if wait, must := d.awaitTurn(); must {
		wait.Reason = reason + "; " + wait.Reason
		return wait
	}
	decision.Lock, decision.Warning = d.hold(d.record), d.cost()
	return decision
}

func (d *decider) awaitTurn() (Decision, bool) {
	if holder := d.holder(); holder != "" {
		return waiting("%s holds the lease", holder), true
	}
	begun := d.record.Round != nil && d.record.Round.Phase != Announced
	for _, peer := range d.Cluster.Peers {
		// A follower that restarted too early can only start once another has moved.
		if peer.UnhealthyReason != "" && (!begun || d.Follower || peer.Report == nil || !peer.Report.Follower) {
			return waiting("server %s is not healthy (%s); if it is gone for good, remove it from the cluster", peer.Name, peer.UnhealthyReason), true
		}
	}
	// A time in the future is another machine's clock.
	if since := d.Now.Sub(d.record.ReleasedAt); len(d.Cluster.Peers) > 0 && d.Cluster.Lock.Holder != d.Name && since.Abs() < d.Pause {
		return working("balancers get %s to notice the last server's return", d.Pause), true
	}
	return Decision{}, false
}

func (d *decider) cost() string {
	switch len(d.Cluster.Peers) {
	case 0:
		return "this is the only server, so the API is down until it is back; running pods are not affected"
	case 1:
		return "there are only two servers: if both are etcd members, there is no quorum and the API is down until this one is back"
	}
	return ""
}

// outsideWindow reports whether something that can wait until deadline must.
func (d *decider) outsideWindow(what string, deadline time.Time) (Decision, bool) {
	// The margin lets every server have its turn before the deadline.
	closed := !d.NextWindow.IsZero() && (deadline.IsZero() || d.NextWindow.Add(6*d.Timeout).Before(deadline))
	return waiting("%s; the maintenance window opens at %s", what, clock(d.NextWindow)), closed
}

// followUp sees the last restart to its end, and reports whether that is still to come.
func (d *decider) followUp() (Decision, bool) {
	if d.Memory.Attempt == nil {
		return Decision{}, false
	}
	a := *d.Memory.Attempt
	d.Memory.Attempt = &a
	restarted := d.StartID != a.StartID
	if restarted && d.Health == Ready {
		return d.conclude(&a)
	}
	limit := d.Timeout
	switch {
	case d.Health == Ready && !a.Issued:
		limit = d.patience() / 4 // killed, perhaps before the command ran
	case d.Health == Down && d.Memory.Passwords != nil:
		limit = d.patience() // refused, perhaps for its password
	}
	if a.Error == "" && d.Now.Sub(a.At).Abs() < limit {
		return working("the service is restarting: %s", cmp.Or(d.UnhealthyReason, "it has yet to stop")), true
	}
	switch {
	case !restarted && d.Health != Down:
		d.Memory.Attempt = nil
		if a.Issued || a.Error != "" {
			d.Memory.fail(a.Cause, cmp.Or(a.Error, "the restart command succeeded, but the service did not restart"), d.Now)
		}
	case d.Memory.LastFailure == nil || d.Memory.LastFailure.At.Before(a.At):
		// The attempt stays, as the service may yet come up by itself.
		a.Error = cmp.Or(a.Error, "the service is not back "+limit.String()+" after its restart")
		d.Memory.fail(a.Cause, a.Error, d.Now.Add(time.Nanosecond))
	case restarted && d.Now.Sub(a.At) > d.Timeout:
		d.markStubborn(a)
	}
	return Decision{}, false
}

// conclude ends an attempt once the service is back and shows its new certificates.
func (d *decider) conclude(a *Attempt) (Decision, bool) {
	if a.UpAt.IsZero() {
		a.UpAt = d.Now
	}
	for _, leaf := range d.Leaves {
		old := slices.Contains(a.Leaves, leaf.ID) || leaf.Superseded && !d.stubborn(leaf)
		if old && !leaf.Optional && d.Now.Sub(a.UpAt).Abs() < d.patience() {
			return working("the service is back, but %s is still the old certificate", leaf.Path), true
		}
	}
	d.markStubborn(*a)
	d.Memory.spend(a.Cause)
	if d.Memory.Attempt = nil; d.Memory.LastFailure != nil && d.Memory.LastFailure.Cause == a.Cause {
		d.Memory.LastFailure = nil
	}
	return Decision{}, false
}

// The goals of a server that is as good as down.
const (
	expiredGoal = "expired"
	reviveGoal  = "revive"
)

// revive helps a server that went down in the middle of a round. It is down
// already, so it needs nobody's leave.
func (d *decider) revive() Decision {
	sick := attention("the service is not ready: %s", d.UnhealthyReason)
	if s := d.Memory.LastFailure; s != nil && d.Memory.Attempt != nil {
		sick.Reason = s.Reason + "; " + sick.Reason
	}
	config := d.config()
	if config == nil || d.Health != Down {
		return sick
	}
	start := Start{Configured: d.Configured.ServerToken, Written: d.Disk.ServerToken}
	if d.Cluster != nil {
		start.Record = &d.record
	}
	memory := d.Memory
	memory.Planned = 0
	config.ServerToken, memory = memory.ChoosePassword(start)
	behind := config.AgentToken != d.Configured.AgentToken
	if memory.Passwords == nil && memory.Round == "" && !behind || config.ServerToken == 0 {
		return sick
	}
	if d.Now.Sub(d.Memory.DownSince) < d.patience() {
		return waiting("the service is down in the middle of a rotation: %s", d.UnhealthyReason)
	}
	decision := d.restart(reviveGoal, "the service is down in the middle of a rotation", config)
	if decision.Verdict == Act {
		d.Memory.Passwords = memory.Passwords
	}
	return decision
}
