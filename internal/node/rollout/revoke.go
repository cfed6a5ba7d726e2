package rollout

import (
	"cmp"
	"time"
)

// This file ends a retirement. API servers copy their client CAs to a ConfigMap, by
// which aggregated API servers know their clients, and never take one out. Deleted,
// it is written afresh from the files that they have now.

// AuthenticationConfigMap is that ConfigMap, in kube-system.
const AuthenticationConfigMap = "extension-apiserver-authentication"

// DeleteAuthentication is the command that deletes it by hand.
const DeleteAuthentication = "kubectl delete configmap -n kube-system " + AuthenticationConfigMap

// Revocation is how that ConfigMap stands, while it may trust a CA that the store
// has retired and this server has dropped.
type Revocation struct {
	// Unchecked says why it could not be read. Nothing else is then set.
	Unchecked string
	// UID is empty if it has been deleted and not written again.
	UID string
	// Retired is the subject of such a CA, and Foreign that of one which is not k3spki's.
	Retired, Foreign string
	// Digest names all the retired CAs in it.
	Digest string
	// Deletion is the last that a server set out on.
	Deletion Deletion
}

// Deletion is noted before the ConfigMap is deleted, so that this happens once.
// Other releases read it too.
type Deletion struct {
	// For is the [Revocation]'s Digest, and UID its UID.
	For string    `json:"for"`
	UID string    `json:"uid"`
	At  time.Time `json:"at"`
}

// revocationStep is for a Ready server that sees its cluster.
func (d *decider) revocationStep() Decision {
	const configMap = "the ConfigMap kube-system/" + AuthenticationConfigMap
	r := d.Revocation
	if r == nil || d.record.Round != nil {
		return settled()
	}
	switch {
	case r.Unchecked != "":
		return waiting("it is unchecked whether %s still has a retired CA: %s", configMap, r.Unchecked)
	case r.UID == "":
		return waiting("the API servers have yet to write %s again", configMap)
	}
	trusted := "aggregated API servers still trust the retired CA " + r.Retired
	if server := d.serverWithOtherCAs(); server != "" {
		return waiting("%s, until server %s has published that it dropped it", trusted, server)
	}
	cameBack := r.Deletion.For == r.Digest && r.Deletion.UID != r.UID
	switch {
	case cameBack:
		return attention("%s: %s was deleted at %s, and something has put that CA back; "+
			"take it out of every API server's client-ca-file and requestheader-client-ca-file, and run `%s`",
			trusted, configMap, formatTime(r.Deletion.At), DeleteAuthentication)
	case r.Foreign != "":
		return attention("%s, and sync does not delete %s, because it also has your CA %s; "+
			"run `%s`, and then add that CA again unless the API servers' files have it",
			trusted, configMap, r.Foreign, DeleteAuthentication)
	}
	return Decision{Verdict: Act, Reason: "delete " + configMap + ", because " + trusted, Chore: RevokeCAs}
}

// serverWithOtherCAs names a peer that may still run retired CAs, and would put them back.
//
// Servers with [Files] take new CA keys only in an outage of them all, so none is left behind.
func (d *decider) serverWithOtherCAs() string {
	if d.Rounds == nil {
		return ""
	}
	for _, peer := range d.Cluster.Peers {
		report := cmp.Or(peer.Report, &Report{})
		if report.Running.KeysDigest != d.Rounds.Running.KeysDigest {
			return peer.Name
		}
	}
	return ""
}
