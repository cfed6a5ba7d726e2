package rollout

// replaceListener restarts a server whose listener has a certificate that the
// server's own CAs do not verify. Servers share that certificate, and one that starts
// with an old copy can put it back on all of them: see Merge in
// rancher/dynamiclistener, factory/gen.go. A restart by sync has it signed anew.
//
// No client can verify the server meanwhile, so this waits for no maintenance
// window. It takes its turn if any API server can be reached.
func (d *decider) replaceListener() Decision {
	const reason = "the listener's certificate is from a CA that this server does not trust"
	last := d.Memory.Attempt
	if last != nil && last.Cause == causeListener && last.StartID != d.StartID {
		return restartDidNotHelp(reason)
	}
	tokens := d.asRoundServer().tokenFiles()
	if d.Cluster == nil {
		return d.restartNow(causeListener, reason, tokens)
	}
	return d.restartInTurn(causeListener, reason, tokens)
}

// sharesStaleListener reports whether peer seems unhealthy only for the reason that this server does.
func (d *decider) sharesStaleListener(peer Peer) bool { return d.StaleListener && peer.Unverified }
