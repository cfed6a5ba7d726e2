package rollout

import (
	"slices"
	"time"
)

// restartNow restarts the service without the lock. If tokens is not nil, the
// token files are written first.
func (d *decider) restartNow(cause, reason string, tokens *TokenFiles) Decision {
	if d.RestartBlocker != "" {
		return attention("%s, but %s", reason, d.RestartBlocker)
	}
	if decision, paused := d.pauseAfterFailure(cause); paused {
		return decision
	}
	attempt := &Attempt{Cause: cause, At: d.Now, StartID: d.StartID}
	if slices.ContainsFunc(d.Leaves, d.isDue) {
		// Those that are not due go too, or each would cost a restart of its own.
		attempt.Leaves = d.renewableLeaves()
	}
	return Decision{Verdict: Act, Reason: "restart: " + reason, Configure: tokens, Restart: attempt}
}

// restartInTurn restarts a server under the lock, if the others can spare it.
func (d *decider) restartInTurn(cause, reason string, tokens *TokenFiles) Decision {
	decision := d.restartNow(cause, reason, tokens)
	if decision.Verdict != Act {
		return decision
	}
	if wait, must := d.awaitTurn(reason); must {
		return wait
	}
	decision.Lock = d.takeLock(d.record)
	decision.Warning = d.downtimeWarning()
	return decision
}

// restartDidNotHelp is the decision for a cause that is still there after its one restart.
func restartDidNotHelp(reason string) Decision {
	return attention("%s, even after a restart; %s", reason, fixAndRetry)
}

// maxDoublings bounds the pause after repeated failures.
const maxDoublings = 5

// pauseAfterFailure applies while the last failure is too recent for a try at cause.
func (d *decider) pauseAfterFailure(cause string) (Decision, bool) {
	last := d.Memory.LastFailure
	if last == nil {
		return Decision{}, false
	}
	// A failed restart also holds back every other cause that can wait. Otherwise
	// two causes would take turns without a pause.
	holdsBackOthers := !isSubmit(last.Cause) && !isEmergency(cause)
	if last.Cause != cause && !holdsBackOthers {
		return Decision{}, false
	}
	doublings := min(last.Count-1, maxDoublings)
	nextTry := last.At.Add(d.shortTimeout() << doublings)
	if d.Now.Before(nextTry) {
		return attention("%s; the next try is at %s", last.Reason, formatTime(nextTry)), true
	}
	return Decision{}, false
}

// awaitWindow applies while the maintenance window is closed. Its reason begins
// with what is waiting.
func (d *decider) awaitWindow(what string) (Decision, bool) {
	if d.NextWindow.IsZero() {
		return Decision{}, false
	}
	return waiting("%s; the maintenance window opens at %s", what, formatTime(d.NextWindow)), true
}

// windowOpensInTime reports whether every server can have its turn between the
// window's opening and deadline.
func (d *decider) windowOpensInTime(deadline time.Time) bool {
	const turns = 6
	return d.NextWindow.Add(turns * d.Timeout).Before(deadline)
}
