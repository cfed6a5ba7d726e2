package rollout

import (
	"fmt"
	"strings"
)

// A cause names what a restart, or a call to the datastore, is for. A failure is
// remembered by its cause, and most causes get only one restart, so that a
// restart which does not help is not repeated for ever.
//
// Causes are kept in [Memory], which another release may read after an upgrade
// or a downgrade. Their text must not change.
const (
	// causeRenew is for leaves that are due.
	causeRenew = "renew"
	// causeExpired is for a leaf that has expired.
	causeExpired = "expired"
	// causeRevive is for a server that went down in the middle of a round.
	causeRevive = "revive"
	// causeListener is for a listener that no client can verify.
	causeListener = "listener"
	// causeLoadFiles is for files that were replaced under a running service.
	causeLoadFiles = "load"
)

// isEmergency reports whether cause is for a server that is as good as down.
func isEmergency(cause string) bool {
	return cause == causeExpired || cause == causeRevive || cause == causeListener
}

// causeRound is for a server's restart into a saved round.
func causeRound(r Round) string { return "round/" + r.ID }

const submitPrefix = "submit/"

// causeSubmit is for the call that changes the datastore. It is no restart.
func causeSubmit(r Round) string { return submitPrefix + r.ID }

func isSubmit(cause string) bool { return strings.HasPrefix(cause, submitPrefix) }

// causeTakeAgentToken is for a server that must run a round's agent token to save it.
func causeTakeAgentToken(r Round) string { return "agent/" + r.ID }

// causeReload is for a server that must read the datastore again after a round's last call.
func causeReload(r Round) string { return "reload/" + r.lastSubmission() }

// causeResolveToken is for a server that a failed call left with two server tokens.
func causeResolveToken(r Round) string { return "resolve/" + r.lastSubmission() }

// causeNewerTokens is for a server that missed a round of tokens.
func causeNewerTokens(serverToken, agentToken int) string {
	return fmt.Sprintf("tokens/%d/%d", serverToken, agentToken)
}

// causeLoadDatastore is for a server whose disk differs from the datastore.
func causeLoadDatastore(datastore Datastore) string { return "load/" + datastore.KeysDigest }

// causeCompare is for a server that differs from a peer, and cannot ask the datastore.
func causeCompare(peer Report) string {
	return "compare/" + peer.Running.KeysDigest + peer.OtherDigest
}

// causeFollowServers is for an agent that takes what its servers accept. Each
// retry is a cause of its own.
func causeFollowServers(accepted Accepted, retries int) string {
	return fmt.Sprintf("follow/%s/%d%s", accepted.Trust, accepted.Tokens.AgentToken, strings.Repeat("+", retries))
}

// causeReplaceFiles is for a server that takes the CAs of a digest, which may be
// empty, and service keys, which may be nil.
func causeReplaceFiles(cas string, keys *Keys) string {
	if keys == nil {
		return "files/" + cas
	}
	return fmt.Sprintf("files/%s{%s %s}", cas, keys.Signer, keys.Trusted)
}
