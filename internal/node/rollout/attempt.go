package rollout

import (
	"cmp"
	"slices"
	"time"
)

// followUpAttempt applies while the last restart is still under way. Once that
// has ended, it notes in the memory how.
func (d *decider) followUpAttempt() (Decision, bool) {
	if d.Memory.Attempt == nil {
		return Decision{}, false
	}
	// Change a copy, so that the memory in the caller's view stays as it was.
	attempt := new(*d.Memory.Attempt)
	d.Memory.Attempt = attempt

	restarted := d.StartID != attempt.StartID
	if restarted && d.Health == Ready {
		return d.finishAttempt(attempt)
	}
	timeout := d.attemptTimeout(attempt)
	commandFailed := attempt.Error != ""
	inTime := d.Now.Sub(attempt.At).Abs() < timeout
	if inTime && !commandFailed {
		return working("the service is restarting: %s", cmp.Or(d.UnhealthyReason, "it has yet to stop")), true
	}

	neverStopped := !restarted && d.Health != Down
	last := d.Memory.LastFailure
	failureNoted := last != nil && !last.At.Before(attempt.At)
	switch {
	case neverStopped:
		d.dropAttempt(attempt)
	case !failureNoted:
		// The attempt stays, as the service may yet come up by itself.
		attempt.Error = cmp.Or(attempt.Error, "the service is not back "+timeout.String()+" after its restart")
		d.Memory.markFailed(attempt.Cause, attempt.Error, d.Now.Add(time.Nanosecond))
	case restarted && d.Now.Sub(attempt.At) > d.Timeout:
		d.markNotRenewed(attempt)
	}
	return Decision{}, false
}

// attemptTimeout is how long to wait for a restart before it counts as failed.
func (d *decider) attemptTimeout(attempt *Attempt) time.Duration {
	switch {
	case d.Health == Ready && !attempt.Issued:
		// sync was killed, perhaps before the command ran.
		return d.shortTimeout() / 4
	case d.Health == Down && d.Memory.Passwords != nil:
		// The start may have failed on its server token, and there is another to try.
		return d.shortTimeout()
	}
	return d.Timeout
}

// dropAttempt ends an attempt that never stopped the service. That is a failure
// only if the command is known to have run.
func (d *decider) dropAttempt(attempt *Attempt) {
	d.Memory.Attempt = nil
	if attempt.Issued || attempt.Error != "" {
		reason := cmp.Or(attempt.Error, "the restart command succeeded, but the service did not restart")
		d.Memory.markFailed(attempt.Cause, reason, d.Now)
	}
}

// finishAttempt ends an attempt whose service is back. It applies while the
// service may still be about to show its new certificates.
func (d *decider) finishAttempt(attempt *Attempt) (Decision, bool) {
	if attempt.UpAt.IsZero() {
		attempt.UpAt = d.Now
	}
	justBack := d.Now.Sub(attempt.UpAt).Abs() < d.shortTimeout()
	for _, leaf := range d.Leaves {
		wasToBeReplaced := slices.Contains(attempt.Leaves, leaf.ID)
		fromEarlierCA := leaf.Superseded && !d.wasNotRenewed(leaf)
		stillOld := wasToBeReplaced || fromEarlierCA
		if justBack && stillOld && !leaf.Optional {
			return working("the service is back, but %s is still the old certificate", leaf.Path), true
		}
	}
	d.markNotRenewed(attempt)
	d.Memory.markRestartedFor(attempt.Cause)
	d.Memory.forgetFailure(attempt.Cause)
	d.Memory.Attempt = nil
	return Decision{}, false
}
