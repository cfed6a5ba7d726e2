package rollout

import (
	"fmt"
	"strings"
)

const serverWithoutSync = "a server that does not run `k3spki sync`"

// serverRotationStep is for a Ready server that sees its cluster.
func (f filesNode) serverRotationStep() Decision {
	for _, peer := range f.Cluster.Peers {
		if peer.Report != nil && f.behind(peer.Report.Serials) {
			decision := waiting("server %s has read newer records from the store; %s", peer.Name, storeRolledBack)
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
	decision := f.filesStep()
	note, due := f.startGracePeriod()
	if !due {
		return decision
	}
	// With nothing to do and no other server, nobody waits for the note. It is
	// written in passing, so that a new cluster is settled before sync has run.
	if decision.Verdict == Settled && len(f.Cluster.Peers) == 0 {
		decision.Lock = note.Lock
		return decision
	}
	return note
}

// filesStep is the next step for the CAs and the service keys, or what it waits for.
func (f filesNode) filesStep() Decision {
	decision := f.replaceFiles()
	if decision.Verdict == Settled {
		decision = f.awaitPeersTokens()
	}
	if f.Refusal != "" && decision.Verdict < Attention {
		return attention("%s", f.Refusal)
	}
	return decision
}

// startGracePeriod applies when every server is first seen to sign with the same key.
func (f filesNode) startGracePeriod() (Decision, bool) {
	signer := f.Memory.Loaded.Signer
	noted := f.record.Settled == signer
	allSign := f.serverNotSigningWith(signer) == ""
	lockIsFree := f.otherHolder() == ""
	if noted || !allSign || !lockIsFree {
		return Decision{}, false
	}
	record := f.record
	record.Settled = signer
	record.SettledAt = f.Now
	return f.writeRecord(record, "note that every server signs with the same key"), true
}

// replaceFiles restarts the server with every change that is safe now.
func (f filesNode) replaceFiles() Decision {
	var changes []string
	if f.CAs != "" {
		changes = append(changes, "take the renewed CAs")
	}
	keys, keysVerdict := f.safeKeys()
	if keys != nil {
		changes = append(changes, f.Summary)
	}
	reason := strings.Join(changes, " and ")
	if reason == "" {
		if f.hasUnreadFiles() {
			return f.restartInTurn(causeLoadFiles, unreadFilesReason, nil)
		}
		return keysVerdict
	}

	cause := causeReplaceFiles(f.CAs, keys)
	if f.Memory.restartedFor(cause) {
		return attention("the server restarted to %s, and something has put the old files back; stop that, and run `k3spki sync --retry`", reason)
	}
	if wait, closed := f.awaitWindow("ready to " + reason); closed {
		return wait
	}
	decision := f.restartInTurn(cause, reason, nil)
	if decision.Verdict == Act {
		decision.Replace = &Replacement{CAs: f.CAs != "", Keys: keys != nil}
	}
	return decision
}

// safeKeys returns the next service keys if this server can run them now.
// Otherwise it returns nil, and what they wait for.
func (f filesNode) safeKeys() (*Keys, Decision) {
	if f.Keys == nil {
		return nil, settled()
	}
	if blocker := f.keysBlocker(*f.Keys); blocker != "" {
		return nil, waiting("cannot %s yet: %s", f.Summary, blocker)
	}
	if decision, must := f.awaitWorkloads(f.Summary); must {
		return nil, decision
	}
	return f.Keys, settled()
}

// keysBlocker says why some token would be refused if this server ran next.
func (f filesNode) keysBlocker(next Keys) string {
	if blocker := f.incidentBlocker(); blocker != "" {
		return blocker
	}
	if next.Signer != f.Disk.Signer {
		server := f.serverWithout(func(r Report) bool { return r.Holds.trusts(next.Signer) })
		if server != "" {
			return server + " has not published that it trusts the new key"
		}
	}
	if !next.dropsAnyOf(f.Disk.Keys) {
		return ""
	}
	if server := f.serverNotSigningWith(next.Signer); server != "" {
		return server + " has not published that it signs with the new key"
	}
	graceHasBegun := f.record.Settled == next.Signer && f.Memory.Loaded.Signer == next.Signer
	if !graceHasBegun {
		return "the grace period has yet to begin"
	}
	if end := f.record.SettledAt.Add(f.Grace); f.Now.Before(end) {
		return "the grace period ends at " + formatTime(end)
	}
	return ""
}

// awaitPeersTokens waits until every server has the stored join tokens, because
// whichever one leads applies the manifests on its own disk. See Manager.Start
// in k0sproject/k0s, pkg/applier/manager.go.
func (f filesNode) awaitPeersTokens() Decision {
	neverRotated := max(f.ServerToken, f.AgentToken) <= 1
	if neverRotated {
		return settled()
	}
	server := f.serverWithout(func(r Report) bool { return r.Running == f.storedTokens() })
	if server != "" {
		return waiting("%s may still have earlier join tokens, which work again whenever it leads", server)
	}
	return settled()
}

func (f filesNode) storedTokens() State {
	return State{ServerToken: f.ServerToken, AgentToken: f.AgentToken}
}

func (f filesNode) serverNotSigningWith(key string) string {
	return f.serverWithout(func(r Report) bool { return r.Holds.Signer == key })
}

// serverWithout describes another server that has published no report with a
// property. It returns "" if all have.
func (f filesNode) serverWithout(property func(Report) bool) string {
	for _, peer := range f.Cluster.Peers {
		switch {
		case peer.Report != nil && property(*peer.Report):
		case !peer.healthy():
			return fmt.Sprintf("server %s, which is not healthy (%s; %s),", peer.Name, peer.UnhealthyReason, peer.removalAdvice())
		case peer.Report == nil:
			return serverWithoutSync + " (" + peer.Name + ")"
		default:
			return "server " + peer.Name
		}
	}
	known := len(f.Cluster.Peers) + 1
	if f.Servers > known {
		return serverWithoutSync
	}
	return ""
}

// ownReport is what a Ready server publishes.
func (f filesNode) ownReport() *Report {
	report := Report{Serials: f.Serials, Holds: f.Memory.Loaded.Digests, Problem: f.OtherCluster}
	if !f.runsStoredCAs() {
		report.Unserved = "it has yet to restart with its new files"
	}
	if !f.Tokens {
		report.Running = f.storedTokens()
	}
	return &report
}
