package rollout

// maxStartsAgain bounds the tries, so that sync does not go on starting a
// service that someone has since stopped in order to repair it.
const maxStartsAgain = 3

// startAgain takes the place of a call for attention, if this node's own restart
// has left the service down. A service manager may have given up on it, as
// OpenRC does after a few failed starts. The service is down already, so the
// start needs no lock.
func (d *decider) startAgain(decision Decision) Decision {
	attempt := d.Memory.Attempt
	leftDown := attempt != nil && attempt.Error != "" && d.Health == Down
	if !leftDown || decision.Verdict != Attention || d.mustUpgrade() {
		return decision
	}
	// A revival has its own rule, which also chooses the token.
	if attempt.Cause == causeRevive || !d.Memory.lastFailedFor(attempt.Cause) || d.Memory.LastFailure.Count > maxStartsAgain {
		return decision
	}
	again := d.restartNow(attempt.Cause, "the last restart left the service down", nil)
	if again.Verdict != Act {
		return decision
	}
	again.Restart.Leaves = attempt.Leaves
	return again
}
