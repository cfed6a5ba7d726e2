package leave

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// View is all that decides whether a server may go. Its Lock is read first, so
// taking that proves that nobody restarted or left while the rest was read.
type View struct {
	Now  time.Time
	Name string
	Lock rollout.Lock
	// Peers names the other servers, and OtherAPIs counts those whose API server is ready.
	Peers     []string
	OtherAPIs int
	// Members is etcd's own list. It is empty unless this server runs a member.
	Members []Member
	// Unannounced is set if no Node names this server's member, so that k3s would not remove it.
	Unannounced bool
}

// Member is a member of the embedded etcd.
type Member struct {
	Name    string
	Own     bool
	Learner bool
	// Healthy is set if it has just completed a linearizable read.
	Healthy bool
	// Going is set if its removal has been asked for. It may stop at any moment.
	Going bool
}

// Answer is whether a server may go.
type Answer int

// The answers.
const (
	// Go allows it, once the server has the lock.
	Go Answer = iota
	// Wait is for another server's turn, which ends by itself.
	Wait
	// Unsafe lasts until another server recovers or is removed.
	Unsafe
	// Last lasts until another server joins.
	Last
)

// Verdict is an Answer, with its reason unless that is Go.
type Verdict struct {
	Answer Answer
	Reason string
}

// Judge says whether a server may go now.
func Judge(v View) Verdict {
	voters := slices.DeleteFunc(slices.Clone(v.Members), func(m Member) bool { return m.Learner })
	votes := slices.ContainsFunc(voters, func(m Member) bool { return m.Own })
	holder := v.Lock.Holder
	switch {
	case len(v.Peers) == 0 && len(voters) <= 1:
		return Verdict{Answer: Last, Reason: "it is the last server; add another first"}
	case votes && len(voters) == 1:
		return Verdict{Answer: Last, Reason: "its etcd member is the only one with a vote, and the cluster's data would go with it; add another server first"}
	case v.Now.Before(v.Lock.Expires) && slices.Contains(v.Peers, holder):
		return Verdict{Answer: Wait, Reason: holder + " holds the lease, to restart or to leave"}
	case v.Unannounced:
		return Verdict{Answer: Unsafe, Reason: "no Node names its etcd member, and only such a member can be removed; let the server register its Node, or use etcdctl"}
	}
	if reason := quorumProblem(voters); votes && reason != "" {
		return Verdict{Answer: Unsafe, Reason: reason}
	}
	if v.OtherAPIs == 0 {
		return Verdict{Answer: Unsafe, Reason: "no other server's API is ready; repair one first"}
	}
	return Verdict{Answer: Go}
}

func quorum(voters int) int { return voters/2 + 1 }

// quorumProblem is empty if the voters can agree on the removal, and those that remain are a quorum.
func quorumProblem(voters []Member) string {
	var unfit []string
	staying := 0
	ownVote := 0
	for _, m := range voters {
		switch {
		case m.Own && m.Healthy:
			ownVote = 1
		case m.Own:
		case m.Healthy && !m.Going:
			staying++
		default:
			unfit = append(unfit, m.Name)
		}
	}
	remaining := len(voters) - 1
	switch {
	case staying < quorum(remaining):
		return fmt.Sprintf("etcd would lose its quorum: of the %d other voters %d must be healthy, and these are down or leaving: %s; repair them, or delete their Nodes",
			remaining, quorum(remaining), strings.Join(unfit, ", "))
	case staying+ownVote < quorum(len(voters)):
		return "etcd has no quorum to remove a member with; start this server's, or repair another"
	}
	return ""
}
