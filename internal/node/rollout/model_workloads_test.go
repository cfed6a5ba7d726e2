package rollout_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/workloads"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// This file is what a retirement can break or leave behind: pods, tokens in
// Secrets, and the ConfigMap of the aggregated API servers.

// workload is a pod that read ca.crt once, or a Secret whose token was signed once.
type workload struct {
	name  string
	isPod bool
	// from is what the servers ran at that time.
	from *files
}

func (l *workload) worksWith(server *files) bool {
	if l.isPod {
		return trustsLeaves(l.from, server)
	}
	return verifiesTokens(server, l.from)
}

var verifiesTokens = memo(func(verifier, signer *files) bool { return verifier.verifies(signer.signer) })

type tenants struct {
	workloads []*workload
	// published has the files whose CAs are in the ConfigMap, and configMaps counts those that were made.
	published  []*files
	configMaps int

	survey   rollout.Survey
	deletion rollout.Deletion
}

// newTenants has more pods than a survey names.
func newTenants(first *files) tenants {
	t := tenants{published: []*files{first}}
	for i := range 6 {
		t.workloads = append(t.workloads, &workload{name: fmt.Sprint("workload-", i), isPod: i > 0, from: first})
	}
	return t
}

// lossDigest is empty if the product takes a step to break nothing.
var lossDigest = memo(func(have, next *files) string {
	loss := workloads.LossOf(have.Set, next.Set, time.Now())
	if loss.IsZero() {
		return ""
	}
	return loss.Digest()
})

// serveTenants has a server add its CAs to the ConfigMap, and checks that it breaks no
// workload. The owners see only to those that a survey names.
func (w *world) serveTenants(n *node) {
	mine := n.disk.files
	if !slices.Contains(w.published, mine) {
		w.published = append(w.published, mine)
	}
	for _, l := range w.workloads {
		if !l.worksWith(mine) {
			w.fail("%s breaks %s", n.name, l.name)
		}
		named := slices.Contains(w.survey.Pods.Names, l.name) || slices.Contains(w.survey.Secrets.Names, l.name)
		if named && w.chance(0.05) {
			l.from = mine
		}
	}
}

func (w *world) observeWorkloads(have, next *files) *rollout.Workloads {
	digest := lossDigest(have, next)
	if digest == "" {
		return nil
	}
	known := rollout.Workloads{Survey: w.survey, IsForStep: w.survey.For == digest}
	passes := func(name string) bool {
		return slices.ContainsFunc(w.workloads, func(l *workload) bool { return l.name == name && l.worksWith(next) })
	}
	if known.IsForStep {
		known.Pods = w.survey.Pods.Without(passes)
		known.Secrets = w.survey.Secrets.Without(passes)
	}
	return &known
}

// hasRetired reports whether a bundle lacks the root of other files, and refuses their leaves.
var hasRetired = memo(func(mine, other *files) bool {
	chain := pki.Chain(other.certs)
	return !pki.Contains(mine.certs, chain[len(chain)-1]) && !trustsLeaves(mine, other)
})

func (w *world) observeRevocation(mine, stored *files) *rollout.Revocation {
	var retired []string
	for _, published := range w.published {
		if hasRetired(mine, published) && hasRetired(stored, published) {
			retired = append(retired, published.digest)
		}
	}
	if retired == nil {
		return nil
	}
	slices.Sort(retired)
	return &rollout.Revocation{UID: strconv.Itoa(w.configMaps), Retired: retired[0], Digest: fmt.Sprint(retired), Deletion: w.deletion}
}

func (e *effects) Do(_ context.Context, chore rollout.Chore) error {
	if chore == rollout.RevokeCAs {
		return e.revoke(*e.view.Revocation)
	}
	next := interned[e.view.Rounds.Desired.Next.KeysDigest]
	have := interned[e.view.Rounds.Disk.KeysDigest]
	survey := rollout.Survey{For: lossDigest(have, next), At: e.now}
	for _, l := range e.workloads {
		switch {
		case l.worksWith(next):
		case l.isPod:
			survey.Pods.Add(l.name)
		default:
			survey.Secrets.Add(l.name)
		}
	}
	return e.api(func() error { e.survey = survey; return nil })
}

func (e *effects) revoke(seen rollout.Revocation) error {
	ifUnchanged := func(do func()) error {
		return e.api(func() error {
			if seen.UID != strconv.Itoa(e.configMaps) {
				return rollout.ErrRace
			}
			do()
			return nil
		})
	}
	if err := ifUnchanged(func() { e.deletion = rollout.Deletion{For: seen.Digest, UID: seen.UID} }); err != nil {
		return err
	}
	return ifUnchanged(func() {
		for _, n := range e.where(func(n *node) bool { return !n.agent && n.registered }) {
			if !hasRetired(n.disk.files, interned[seen.Retired]) {
				e.fail("the ConfigMap is deleted while %s would put the old CAs back", n.name)
			}
		}
		e.published = nil
		e.configMaps++
	})
}
