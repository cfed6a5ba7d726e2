package etcdnode

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Memory is what sync must know after it has been killed.
type Memory struct {
	// Moved is when every member was first seen to serve under the bundle whose
	// id is MovedTo. The grace period starts then.
	MovedTo string    `json:"moved_to,omitempty"`
	Moved   time.Time `json:"moved,omitzero"`
	Attempt Attempt   `json:"attempt,omitzero"`
}

// Attempt is a restart that has not been seen to load its bundle.
type Attempt struct {
	Bundle string    `json:"bundle"`
	At     time.Time `json:"at"`
	// Issued is set once the service manager has taken it, and Error if it refused.
	Issued bool   `json:"issued,omitempty"`
	Error  string `json:"error,omitempty"`
}

func bundleID(bundle []*x509.Certificate) string {
	ids := make([]string, len(bundle))
	for i, cert := range bundle {
		ids[i] = pki.Fingerprint(cert)[:8]
	}
	return strings.Join(ids, ",")
}

// View is all that a decision depends on.
type View struct {
	rollout.Policy
	Cluster

	Now    time.Time
	Memory Memory
	// Store is the store's bundle, and Change what led to it at Changed. They are
	// zero while the store is away.
	Store   []*x509.Certificate
	Change  identity.Change
	Changed time.Time
	// Disk is the bundle on disk, and Retiring is set if it trusts more than Store.
	Disk     []*x509.Certificate
	Retiring bool
	// Chain is the certificate with which this node calls etcd.
	Chain []*x509.Certificate
	// Hazard says why etcd cannot be restarted, or is nil.
	Hazard error
}

// Decision is the next step, or the reason that there is none.
type Decision struct {
	Verdict  rollout.Verdict
	Reason   string
	Warning  string
	PollSoon bool
	Memory   Memory
	// The steps, in the order in which they are taken.
	Write, Lock, Unlock, Restart bool
}

// leave returns what the node may do to its files, and if old trust has to stay,
// what that waits for. It notes in Memory when the grace period starts.
func (v *View) leave() (leave Leave, waiting string) {
	leave.Accepted = func(chain []*x509.Certificate) bool {
		if v.unseen() {
			return !v.Now.Before(v.Changed.Add(v.Grace))
		}
		return v.Fault == nil && !slices.ContainsFunc(v.members(), func(m Member) bool { return !m.accepts(chain) })
	}
	if !v.Retiring {
		return leave, ""
	}
	if v.Fault != nil {
		return leave, fmt.Sprintf("a sight of the members (%v)", v.Fault)
	}
	for _, m := range v.members() {
		if !verifies(m.Chain, v.Store, v.Now) {
			if m.up() {
				v.Memory.MovedTo = ""
			}
			return leave, fmt.Sprintf("member %s to serve a certificate from the new CA", m.Name)
		}
	}
	if id := bundleID(v.Store); v.Memory.MovedTo != id {
		v.Memory.MovedTo, v.Memory.Moved = id, v.Now
	}
	end := v.Memory.Moved.Add(v.Grace)
	if leave.DropTrust = !v.Now.Before(end); leave.DropTrust {
		return leave, ""
	}
	return leave, "the grace period, in which clients get new certificates, to end at " + end.UTC().Format(time.RFC3339)
}

// decide takes the files first: none of them needs a restart to be safe, and
// a member that is restarted by anyone should find the newest. changes has the
// paths that differ from plan, and retirement is what leave waits for.
func (v View) decide(plan Plan, changes []string, retirement string) Decision {
	if len(changes) > 0 {
		return Decision{Verdict: rollout.Act, Reason: "write " + strings.Join(changes, ", "), Memory: v.Memory, Write: true}
	}
	d := v.reload()
	switch {
	case d.Verdict != rollout.Settled:
	case plan.Fault != nil:
		d.Verdict, d.Reason = rollout.Attention, plan.Fault.Error()
	case (plan.Withheld || v.Retiring) && errors.Is(v.Fault, etcd.ErrNoGateway):
		d.Verdict, d.Reason = rollout.Attention, fmt.Sprintf("the rotation cannot be finished: %v", v.Fault)
	case plan.Withheld:
		d.Verdict, d.Reason = rollout.Waiting, "new certificates wait for every member to trust the new CA"
	case v.Retiring:
		d.Verdict, d.Reason = rollout.Waiting, "dropping the retired CAs waits for "+retirement
	}
	return d
}

// reload gets the bundle on disk into this host's member, which reads it only at start.
func (v View) reload() Decision {
	d := Decision{Memory: v.Memory}
	say := func(verdict rollout.Verdict, format string, args ...any) Decision {
		d.Verdict, d.Reason = verdict, fmt.Sprintf(format, args...)
		return d
	}
	if v.Own == nil {
		return d
	}
	attempt, loaded := v.Memory.Attempt, v.Own.up() && v.Own.runs(v.Disk)
	tried, age := attempt.Bundle == bundleID(v.Disk), v.Now.Sub(attempt.At)
	switch {
	case loaded && (!tried || v.Own.Trouble == nil):
		d.Memory.Attempt = Attempt{}
		if d.Unlock = v.Fault == nil && v.Lock.Holder == v.Own.Name; d.Unlock {
			return say(rollout.Act, "give up the restart lock, as etcd is healthy with the new CAs")
		}
		return d
	case tried && age < v.Timeout && attempt.Error == "" && (attempt.Issued || loaded || !v.Own.up()):
		return say(rollout.Working, "etcd is restarting")
	case tried && (loaded || !v.Own.up()):
		return say(rollout.Attention, "etcd is not healthy after its restart, and no other member restarts until it is; see its log (%v)", v.Own.Trouble)
	case !v.Own.up():
		d.Warning = fmt.Sprintf("etcd does not answer, and will read its files when it starts; if it listens elsewhere, give install --endpoint (%v)", v.Own.Trouble)
		return d
	case tried && attempt.Issued:
		return say(rollout.Attention, "etcd was restarted but does not trust what ca.pem holds; point its --trusted-ca-file at that file, check the restart command, and restart it")
	case tried && attempt.Error != "" && age < v.Timeout/5:
		return say(rollout.Attention, "%s; it is tried again from %s", attempt.Error, attempt.At.Add(v.Timeout/5).UTC().Format(time.RFC3339))
	}
	return v.restart(d)
}

// restart decides whether it is this member's turn.
func (v View) restart(d Decision) Decision {
	const goal = "restart etcd to load the new CAs"
	hold := func(verdict rollout.Verdict, format string, args ...any) Decision {
		d.Verdict, d.Reason = verdict, "etcd must restart to load the new CAs, but "+fmt.Sprintf(format, args...)
		return d
	}
	lockedOut := !v.Own.accepts(v.Chain)
	switch {
	case v.Hazard != nil:
		return hold(rollout.Attention, "%v", v.Hazard)
	case lockedOut && v.Change.Outage:
		d.Verdict, d.Reason, d.Restart = rollout.Act, goal, true
		d.Warning = "etcd trusts no CA that is still of use, so it restarts without the lock"
		return d
	case lockedOut:
		return hold(rollout.Attention, "it trusts none of this cluster's, so the lock cannot be taken; check its --trusted-ca-file, and restart it yourself")
	case errors.Is(v.Fault, etcd.ErrNoGateway):
		return hold(rollout.Attention, "the lock cannot be taken (%v); restart the members yourself, one at a time", v.Fault)
	case !v.NextWindow.IsZero():
		return hold(rollout.Waiting, "the maintenance window opens at %s", v.NextWindow.UTC().Format(time.RFC3339))
	}
	d.PollSoon = true
	switch i := slices.IndexFunc(v.Others, func(m Member) bool { return m.Trouble != nil }); {
	case v.Fault != nil:
		return hold(rollout.Waiting, "the lock cannot be read: %v", v.Fault)
	case v.Lock.Holder != "" && v.Lock.Holder != v.Own.Name:
		return hold(rollout.Waiting, "the lock is held by %s", v.Lock.Holder)
	case i >= 0:
		return hold(rollout.Waiting, "member %s is not healthy: %v", v.Others[i].Name, v.Others[i].Trouble)
	case len(v.Others) < 2:
		d.Warning = "with fewer than three members, etcd takes no writes while one restarts"
	}
	d.Verdict, d.Reason, d.Lock, d.Restart = rollout.Act, goal, true, true
	return d
}
