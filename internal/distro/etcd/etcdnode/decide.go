package etcdnode

import (
	"errors"
	"fmt"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// Decision is the next step, or the reason that there is none.
type Decision struct {
	Verdict  rollout.Verdict
	Reason   string
	Warning  string
	PollSoon bool
	Memory   Memory
	// Sibling is the service that the steps are for, unless they are for the host's own member.
	Sibling string
	// The steps, in the order in which they are taken.
	Write, Lock, Unlock, Restart bool
}

// because returns d with a verdict and its reason.
func (d Decision) because(verdict rollout.Verdict, format string, args ...any) Decision {
	d.Verdict = verdict
	d.Reason = fmt.Sprintf(format, args...)
	return d
}

// decide takes the files first: none of them needs a restart to be safe, and a
// member that is restarted by anyone should find the newest. changes has the
// paths that differ from plan, and retirementWaitsFor is from [View.permission].
func (v View) decide(plan Plan, changes []string, retirementWaitsFor string) Decision {
	if len(changes) > 0 {
		write := Decision{Memory: v.Memory, Write: true}
		return write.because(rollout.Act, "write %s", strings.Join(changes, ", "))
	}
	d := v.decideReloads()
	if d.Verdict != rollout.Settled {
		return d
	}
	rotating := plan.Withheld || v.Retiring
	readError := v.allClusters().ReadError
	switch {
	case plan.RenewalError != nil:
		return d.because(rollout.Attention, "%v", plan.RenewalError)
	case rotating && errors.Is(readError, etcd.ErrNoGateway):
		return d.because(rollout.Attention, "the rotation cannot be finished: %v", readError)
	case plan.Withheld:
		return d.because(rollout.Waiting, "new certificates wait for every member to trust the new CA")
	case v.Retiring:
		return d.because(rollout.Waiting, "dropping the retired CAs waits for %s", retirementWaitsFor)
	}
	return d
}

// decideReload gets the bundle on disk into this host's member, which reads it
// only when it starts. See [etcd.Handshake].
func (v View) decideReload() Decision {
	d := Decision{Memory: v.Memory}
	if v.Own == nil {
		return d
	}
	attempt := v.Memory.Attempt
	tried := attempt.Bundle == bundleID(v.Disk)
	down := !v.Own.up()
	loaded := !down && v.Own.runs(v.Disk)
	switch {
	case loaded && (!tried || v.Own.healthy()):
		return v.finishRestart()
	case tried:
		return v.followAttempt(loaded || down)
	case down && v.UsesOtherFiles:
		d.Warning = fmt.Sprintf("etcd does not answer; if it listens elsewhere, give install --endpoint (%v)", v.Own.UnhealthyReason)
		return d
	case down:
		d.Warning = fmt.Sprintf("etcd does not answer, and will read its files when it starts; if it listens elsewhere, give install --endpoint (%v)", v.Own.UnhealthyReason)
		return d
	}
	return v.decideRestart()
}

// finishRestart is for a member that runs the bundle on disk.
func (v View) finishRestart() Decision {
	d := Decision{Memory: v.Memory}
	d.Memory.Attempt = Attempt{}
	holdsLock := v.ReadError == nil && v.Lock.Holder == v.Own.Name
	if !holdsLock {
		return d
	}
	d.Unlock = true
	return d.because(rollout.Act, "give up the restart lock, as etcd is healthy with the new CAs")
}

// followAttempt is for a restart that has yet to end in a healthy member with the
// new CAs. stopped is set if the process that had the old CAs is gone.
func (v View) followAttempt(stopped bool) Decision {
	d := Decision{Memory: v.Memory}
	attempt := v.Memory.Attempt
	failed := attempt.Error != ""
	inTime := v.Now.Before(attempt.At.Add(v.Timeout))
	underWay := attempt.Issued || stopped
	retryAt := attempt.At.Add(v.Timeout / 5)
	switch {
	case underWay && inTime && !failed:
		return d.because(rollout.Working, "etcd is restarting")
	case stopped:
		return d.because(rollout.Attention, "etcd is not healthy after its restart, and no other member restarts until it is; see its log (%v)", v.Own.UnhealthyReason)
	case attempt.Issued:
		return d.because(rollout.Attention, "etcd was restarted but does not trust what ca.pem holds; point its --trusted-ca-file at that file, check the restart command, and restart it")
	case failed && v.Now.Before(retryAt):
		return d.because(rollout.Attention, "%s; it is tried again from %s", attempt.Error, clock(retryAt))
	}
	return v.decideRestart()
}

const (
	restartReason = "restart etcd to load the new CAs"
	mustRestart   = "etcd must restart to load the new CAs, but "
)

// decideRestart is for a member that runs with other CAs than those on disk.
func (v View) decideRestart() Decision {
	d := Decision{Memory: v.Memory}
	lockedOut := !v.Own.accepts(v.Chain)
	switch {
	case v.RestartBlocker != nil:
		return d.because(rollout.Attention, mustRestart+"%v", v.RestartBlocker)
	case lockedOut && v.Change.Outage:
		d.Restart = true
		d.Warning = "etcd trusts no CA that is still of use, so it restarts without the lock"
		return d.because(rollout.Act, restartReason)
	case lockedOut:
		return d.because(rollout.Attention, mustRestart+"it trusts none of this cluster's, so the lock cannot be taken; check its --trusted-ca-file, and restart it yourself")
	case errors.Is(v.ReadError, etcd.ErrNoGateway):
		return d.because(rollout.Attention, mustRestart+"the lock cannot be taken (%v); restart the members yourself, one at a time", v.ReadError)
	case !v.NextWindow.IsZero():
		return d.because(rollout.Waiting, mustRestart+"the maintenance window opens at %s", clock(v.NextWindow))
	}
	return v.restartInTurn()
}

// restartInTurn takes the lock once it is free and every other member is healthy.
func (v View) restartInTurn() Decision {
	d := Decision{Memory: v.Memory, PollSoon: true}
	if v.ReadError != nil {
		return d.because(rollout.Waiting, mustRestart+"the lock cannot be read: %v", v.ReadError)
	}
	if holder := v.Lock.Holder; holder != "" && holder != v.Own.Name {
		return d.because(rollout.Waiting, mustRestart+"the lock is held by %s", holder)
	}
	for _, member := range v.Others {
		if !member.healthy() {
			return d.because(rollout.Waiting, mustRestart+"member %s is not healthy: %v", member.Name, member.UnhealthyReason)
		}
	}
	if len(v.Others) < 2 {
		d.Warning = "with fewer than three members, etcd takes no writes while one restarts"
	}
	d.Lock = true
	d.Restart = true
	return d.because(rollout.Act, restartReason)
}
