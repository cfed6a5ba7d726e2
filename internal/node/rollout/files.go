package rollout

import (
	"slices"
	"strings"
)

// Files is what the store asks of a node that reads its CAs and keys from its
// own disk, as k0s does. See Certificates.Init in k0sproject/k0s,
// cmd/controller/certificates.go.
//
// With no datastore to agree with, there are no rounds. A server takes a step
// whenever what the others run makes it safe, and restarts in its turn.
type Files struct {
	Serials

	Disk Digests
	// Trust is a digest of the stored cluster CA.
	Trust string
	// Tokens is set if the manifests are not those of the stored tokens.
	Tokens bool
	// CAs is the digest of the renewed CAs, or empty if the node has them.
	CAs string
	// Expired is set if a CA that they replace has ended.
	Expired bool
	// Keys is the next state of the service keys, or nil. Summary describes it.
	Keys    *Keys
	Summary string
	// Servers is the number of running servers, with k3spki or without.
	Servers int
	// Refusal says what sync will not roll out.
	Refusal string
	// OtherCluster says why this does not look like the store's cluster.
	OtherCluster string
}

// Replacement says which of the files that [Files] offers are to be written.
type Replacement struct {
	Tokens bool
	CAs    bool
	Keys   bool
}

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

// dropsAnyOf reports whether before trusts a key that k does not.
func (k Keys) dropsAnyOf(before Keys) bool {
	return slices.ContainsFunc(strings.Fields(before.Trusted), func(key string) bool { return !k.trusts(key) })
}

// Loaded is what a service read when it started.
type Loaded struct {
	Digests

	StartID string `json:"boot"`
}

// filesNode has the rules of a node with [Files]. Those of a Ready server are in
// files_server.go.
type filesNode struct {
	*decider
	Files
}

// asFilesNode needs a view with Files.
func (d *decider) asFilesNode() filesNode { return filesNode{decider: d, Files: *d.Files} }

// noteLoaded takes the disk for what the service runs, once for each start. The
// note is kept before any file is replaced.
func (f filesNode) noteLoaded() {
	hasStarted := f.StartID != ""
	noted := f.Memory.Loaded != nil && f.Memory.Loaded.StartID == f.StartID
	if !hasStarted || !noted {
		f.Memory.Loaded = &Loaded{Digests: f.Disk, StartID: f.StartID}
	}
}

func (f filesNode) hasUnreadFiles() bool { return f.Memory.Loaded.Digests != f.Disk }

const unreadFilesReason = "the service has not read its new files yet"

// rescue applies to a server that needs new files and cannot ask for the lock.
func (f filesNode) rescue() (Decision, bool) {
	if f.IsAgent || f.OtherCluster != "" {
		return Decision{}, false
	}
	switch {
	case f.Expired:
		return Decision{Verdict: Act, Reason: "replace the expired CA certificates", Replace: &Replacement{CAs: true}}, true
	case f.Health != Ready && f.hasUnreadFiles():
		return f.restartNow(causeLoadFiles, unreadFilesReason, nil), true
	}
	return Decision{}, false
}

// agentStep does not wait for the servers, because a CA that is renewed on the
// same key verifies the same certificates.
func (f filesNode) agentStep() Decision {
	switch {
	case f.OtherCluster != "":
		return attention("%s", f.OtherCluster)
	case f.CAs != "":
		return Decision{Verdict: Act, Reason: "give the kubelet the renewed CA", Replace: &Replacement{CAs: true}}
	case f.hasUnreadFiles():
		if wait, closed := f.awaitWindow(unreadFilesReason); closed {
			return wait
		}
		return f.restartNow(causeLoadFiles, unreadFilesReason, nil)
	case f.Refusal != "":
		return attention("%s", f.Refusal)
	}
	return settled()
}

// agentReport has a Trust only while the agent runs the stored CA.
func (f filesNode) agentReport() *Report {
	if !f.runsStoredCAs() || f.Refusal != "" || f.OtherCluster != "" {
		return &Report{}
	}
	return &Report{Trust: f.Trust}
}

func (f filesNode) runsStoredCAs() bool { return f.CAs == "" && !f.hasUnreadFiles() }
