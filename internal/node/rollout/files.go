package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Files is what the store asks of a node whose distribution reads the shared
// material from each server's own disk, as k0s does. With no datastore to agree
// with, there are no rounds: a server takes a step whenever what the others run
// makes it safe, and restarts in its turn.
type Files struct {
	Serials

	Disk Digests
	// Tokens is set if the manifests are not those of the stored tokens.
	Tokens bool
	// CAs is the digest of the renewed CAs, or empty if the node has them.
	// Expired is set if one that they replace has ended.
	CAs     string
	Expired bool
	// Keys is the next state of the service keys, or nil. Summary describes it.
	Keys    *Keys
	Summary string
	// Servers is the number of running servers, with k3spki or without.
	Servers int
	// Refusal says what sync will not carry, and OtherCluster why this does not look
	// like the store's cluster.
	Refusal, OtherCluster string
}

func (f *Files) tokens() State { return State{ServerToken: f.ServerToken, AgentToken: f.AgentToken} }

// Digests names a node's CAs and service keys by digests of their public halves.
type Digests struct {
	Keys

	CAs string `json:"cas"`
}

// Keys is a state of the service keys.
type Keys struct {
	Signer string `json:"signer,omitempty"`
	// Trusted has spaces between its digests.
	Trusted string `json:"trusted,omitempty"`
}

func (k Keys) trusts(key string) bool { return slices.Contains(strings.Fields(k.Trusted), key) }

func (k Keys) drops(held Keys) bool {
	return slices.ContainsFunc(strings.Fields(held.Trusted), func(key string) bool { return !k.trusts(key) })
}

// Loaded is what a service read when it started.
type Loaded struct {
	Digests

	StartID string `json:"boot"`
}

// noteLoaded takes the disk for what the service runs, once for each start. The
// note is kept before any file is replaced.
func (d *decider) noteLoaded() {
	if d.Files != nil && (d.Memory.Loaded == nil || d.Memory.Loaded.StartID != d.StartID || d.StartID == "") {
		d.Memory.Loaded = &Loaded{Digests: d.Files.Disk, StartID: d.StartID}
	}
}

func (d *decider) awaitsRestart() bool { return d.Memory.Loaded.Digests != d.Files.Disk }

const loadReason = "the service has not read its new files yet"

// mendFiles helps a server that cannot ask the others for leave.
func (d *decider) mendFiles() (Decision, bool) {
	switch f := d.Files; {
	case f == nil || f.OtherCluster != "" || d.IsAgent:
	case f.Expired:
		return Decision{Verdict: Act, Reason: "replace the expired CA certificates", Replace: &Replacement{CAs: true}}, true
	case d.Health != Ready && d.awaitsRestart():
		return d.restart("load", loadReason, nil), true
	}
	return Decision{}, false
}

// followFiles takes an agent's next step. A CA on the same key verifies the
// same certificates, so the agent need not wait for the servers.
func (d *decider) followFiles() Decision {
	switch f := d.Files; {
	case f.OtherCluster != "":
		return attention("%s", f.OtherCluster)
	case f.CAs != "":
		return Decision{Verdict: Act, Reason: "give the kubelet the renewed CA", Replace: &Replacement{CAs: true}}
	case d.awaitsRestart():
		if wait, closed := d.outsideWindow(loadReason, time.Time{}); closed {
			return wait
		}
		return d.restart("load", loadReason, nil)
	case f.Refusal != "":
		return attention("%s", f.Refusal)
	}
	return Decision{}
}

// rotateFiles takes a Ready server's next step.
func (d *decider) rotateFiles() Decision {
	f := d.Files
	for _, peer := range d.Cluster.Peers {
		if peer.Report != nil && !f.covers(peer.Report.Serials) {
			decision := waiting("server %s has read newer records from the store; if that lasts, the store was rolled back, and `terraform apply` restores it", peer.Name)
			decision.Refresh = true
			return decision
		}
	}
	switch {
	case f.OtherCluster != "":
		return attention("%s", f.OtherCluster)
	case f.Tokens:
		return Decision{Verdict: Act, Reason: "write the manifests of the stored join tokens", Replace: &Replacement{Tokens: true}}
	}
	signer := d.Memory.Loaded.Signer
	if d.record.Settled != signer && d.lagging(func(r Report) bool { return r.Holds.Signer == signer }) == "" {
		record := d.record
		record.Settled, record.SettledAt = signer, d.Now
		if decision := d.write(record, "note that every server signs with the same key"); decision.Verdict == Act {
			return decision
		}
	}
	decision := d.replaceFiles()
	if rotated := max(f.ServerToken, f.AgentToken) > 1; rotated && decision.Verdict == Settled {
		// Whichever server leads applies its own manifests.
		if who := d.lagging(func(r Report) bool { return r.Running == f.tokens() }); who != "" {
			decision = waiting("%s may still have earlier join tokens, which work again whenever it leads", who)
		}
	}
	if f.Refusal != "" && decision.Verdict < Attention {
		return attention("%s", f.Refusal)
	}
	return decision
}

// replaceFiles restarts the server with every change that is safe now.
func (d *decider) replaceFiles() Decision {
	f := d.Files
	var reasons []string
	var otherwise Decision
	config, goal := Replacement{CAs: f.CAs != ""}, "files/"+f.CAs
	if config.CAs {
		reasons = append(reasons, "take the renewed CAs")
	}
	if f.Keys != nil {
		if obstacle := d.keysObstacle(*f.Keys); obstacle != "" {
			otherwise = waiting("cannot %s yet: %s", f.Summary, obstacle)
		} else {
			config.Keys, goal, reasons = true, fmt.Sprint(goal, *f.Keys), append(reasons, f.Summary)
		}
	}
	reason, change := strings.Join(reasons, " and "), &config
	switch {
	case reason == "" && d.awaitsRestart():
		return d.restartInTurn("load", loadReason, nil)
	case reason == "":
		return otherwise
	case d.Memory.spent(goal):
		return attention("the server restarted to %s, and something has put the old files back; stop that, and run `k3spki sync --retry`", reason)
	}
	if wait, closed := d.outsideWindow("ready to "+reason, time.Time{}); closed {
		return wait
	}
	decision := d.restartInTurn(goal, reason, nil)
	if decision.Verdict == Act {
		decision.Replace = change
	}
	return decision
}

// keysObstacle says why some token would be refused if this server ran next.
func (d *decider) keysObstacle(next Keys) string {
	if next.Signer != d.Files.Disk.Signer {
		if who := d.lagging(func(r Report) bool { return r.Holds.trusts(next.Signer) }); who != "" {
			return who + " has not published that it trusts the new key"
		}
	}
	if !next.drops(d.Files.Disk.Keys) {
		return ""
	}
	if who := d.lagging(func(r Report) bool { return r.Holds.Signer == next.Signer }); who != "" {
		return who + " has not published that it signs with the new key"
	}
	switch end := d.record.SettledAt.Add(d.Grace); {
	case d.record.Settled != next.Signer || d.Memory.Loaded.Signer != next.Signer:
		return "the grace period has yet to begin"
	case d.Now.Before(end):
		return "the grace period ends at " + clock(end)
	}
	return ""
}

// lagging describes another server whose report fails test, or returns "".
func (d *decider) lagging(test func(Report) bool) string {
	for _, peer := range d.Cluster.Peers {
		if peer.Report == nil || !test(*peer.Report) {
			return "server " + peer.Name
		}
	}
	if d.Files.Servers > len(d.Cluster.Peers)+1 {
		return "a server that does not run `k3spki sync`"
	}
	return ""
}

// filesReport is what a Ready server publishes.
func (d *decider) filesReport() *Report {
	report := Report{Serials: d.Files.Serials, Holds: d.Memory.Loaded.Digests, Problem: d.Files.OtherCluster}
	if !d.Files.Tokens {
		report.Running = d.Files.tokens()
	}
	return &report
}
