package rollout

import (
	"slices"
	"strconv"
	"time"
)

// This file is an agent's side of waves. wave_admit.go is the servers'.

// Admission is what an agent has found out about waves.
type Admission struct {
	Answer Answer
	// Wave is zero unless it was Read.
	Wave Wave
	// KubeletIsBack is set if the kubelet has sent a heartbeat since the service started.
	KubeletIsBack bool
}

// Answer is what came of reading the Wave.
type Answer int

// The answers.
const (
	// NoWaves means that there is no Wave, or that the agent and the API do not
	// accept each other's certificates, so that it has nothing to lose.
	NoWaves Answer = iota
	// Forbidden is what a cluster answers whose servers have never admitted agents. An
	// API server may also answer so in its first moments.
	Forbidden
	// Unanswered is any other failure.
	Unanswered
	Read
)

// Request is what an agent remembers of its turn.
type Request struct {
	Ticket string `json:"ticket"`
	// Heard stands for the last answer, which has been the same since HeardAt. That
	// is by this node's clock, so the servers' clocks do not matter.
	Heard   string    `json:"heard,omitempty"`
	HeardAt time.Time `json:"heard_at,omitzero"`
	// Begun is set once the agent has been admitted. StartID is that of the process
	// that is to end, and OldTrust the CAs that are to go, if any.
	Begun    bool   `json:"begun,omitempty"`
	StartID  string `json:"boot,omitempty"`
	OldTrust string `json:"old_trust,omitempty"`
}

// AdmissionTimeout is how long an agent waits for servers that show no sign of admitting.
// It is well above the time in which one server takes over from another.
const AdmissionTimeout = 5 * time.Minute

// NeedsAdmission reports whether an agent's decision can depend on [View.Admission].
func (v View) NeedsAdmission() bool {
	if !v.IsAgent || v.Health != Ready {
		return false
	}
	v.Admission = nil
	return v.Memory.Request.Begun || Decide(v).Restart != nil
}

// takeTurn holds an agent's restart back until it is admitted, and adds the Turn to publish.
func (d *decider) takeTurn(decision Decision) Decision {
	if !d.IsAgent {
		return decision
	}
	d.endTurn(decision)
	switch {
	case decision.Restart != nil && d.mustAsk():
		decision = d.awaitAdmission(decision)
	case !d.Memory.Request.Begun:
		d.Memory.Request = Request{}
	case decision.Verdict == Settled:
		decision = d.awaitKubelet()
	}
	if d.Health == Ready {
		decision.Turn = d.ownTurn(decision)
	}
	return decision
}

// endTurn gives up the agent's seat once it is back, or if it will not restart after all.
func (d *decider) endTurn(decision Decision) {
	request := d.Memory.Request
	if !request.Begun || d.Health != Ready || d.Memory.Attempt != nil {
		return
	}
	restarted := d.StartID != request.StartID
	kubeletIsBack := d.Admission == nil || d.Admission.KubeletIsBack
	keptOldCAs := request.OldTrust != "" && request.OldTrust == d.asAgentNode().Trust
	wantsNoRestart := decision.Verdict <= Waiting
	switch {
	case !restarted && wantsNoRestart:
		d.Memory.Request = Request{}
	case restarted && kubeletIsBack && (!keptOldCAs || decision.Verdict == Settled):
		d.Memory.Request = Request{}
		d.Memory.LastTicket = request.Ticket
	}
}

// awaitKubelet is for an agent whose service is back, with no sign of it in the cluster.
func (d *decider) awaitKubelet() Decision {
	const reason = "the service has restarted, but its kubelet has sent no heartbeat since"
	if d.Now.Sub(d.Memory.Request.HeardAt).Abs() > d.Timeout {
		return attention(reason)
	}
	return working(reason)
}

// mustAsk is false if the agent is down already, or soon would be.
func (d *decider) mustAsk() bool {
	if d.Admission == nil || d.Admission.Answer == NoWaves || d.Health != Ready {
		return false
	}
	return !slices.ContainsFunc(d.Leaves, func(leaf Leaf) bool { return d.isDue(leaf) && d.isAboutToExpire(leaf) })
}

// isAboutToExpire allows for a few restarts, and up to a day for a leaf that lives long.
func (d *decider) isAboutToExpire(leaf Leaf) bool {
	margin := max(6*d.Timeout, min(24*time.Hour, leaf.NotAfter.Sub(leaf.RenewAt)/10))
	return leaf.NotAfter.Sub(d.Now) < margin
}

// awaitAdmission returns restart if it may go ahead.
func (d *decider) awaitAdmission(restart Decision) Decision {
	wave := d.Admission.Wave
	request := &d.Memory.Request
	seat := wave.Seats[d.Name]
	seated := request.Ticket != "" && seat.Ticket == request.Ticket
	mayBegin := wave.ClosedAt.IsZero() || !seat.BegunAt.IsZero()
	if seated && mayBegin {
		d.beginTurn()
		restart.admitted = true
		return restart
	}

	lostSeat := request.Begun && d.Admission.Answer == Read
	if request.Ticket == "" || lostSeat || wave.Missed[d.Name] == request.Ticket {
		*request = Request{Ticket: strconv.FormatInt(d.Now.UnixMilli(), 10)}
	}
	heard := strconv.Itoa(int(d.Admission.Answer)) + "/" + formatTime(wave.RenewedAt)
	if heard != request.Heard {
		request.Heard = heard
		request.HeardAt = d.Now
	}
	silence := d.Now.Sub(request.HeardAt).Abs()
	switch {
	case d.Admission.Answer == Forbidden && silence < d.shortTimeout()/4:
		return working("%s, once it is certain that no server admits agents in waves", restart.Reason)
	case d.Admission.Answer == Forbidden:
		return restart
	case silence >= AdmissionTimeout && wave.hasStopped():
		return attention("%s, but another agent did not come back from its restart, and no server admits agents now; "+
			"run `k3spki sync --watch` on a server, or delete the Lease kube-system/k3spki-waves", restart.Reason)
	case silence >= AdmissionTimeout:
		restart.Warning = "no server has admitted agents for " + AdmissionTimeout.String() + ", so this one restarts without waiting for a wave"
		return restart
	}
	wait := waiting("%s, once a server admits this agent to a wave", restart.Reason)
	wait.AwaitsTurn = true
	return wait
}

func (d *decider) beginTurn() {
	request := Request{Ticket: d.Memory.Request.Ticket, HeardAt: d.Now, Begun: true, StartID: d.StartID}
	agent := d.asAgentNode()
	if agent.Desired != nil && agent.Accepted != nil && agent.Accepted.Trust != agent.Trust {
		request.OldTrust = agent.Trust
	}
	d.Memory.Request = request
}

func (d *decider) ownTurn(decision Decision) *Turn {
	turn := Turn{Ticket: d.Memory.Request.Ticket, Begun: d.Memory.Request.Begun, Done: d.Memory.LastTicket}
	turn.AwaitsWindow = decision.Verdict == Waiting && !d.NextWindow.IsZero() && turn.Ticket == ""
	if decision.Verdict == Attention {
		turn.Problem = decision.Reason
	}
	restarting := decision.Restart != nil || d.Memory.Attempt != nil
	turn.Unseated = restarting && !turn.Begun
	for _, leaf := range d.Leaves {
		if !leaf.Optional {
			turn.LeafExpiry = earliest(turn.LeafExpiry, leaf.NotAfter.UTC())
		}
	}
	return &turn
}
