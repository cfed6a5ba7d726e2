package leave

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// cluster has a letter for each member, this server's first: h for a healthy voter,
// d for one that is down, g for one that is going, and l for a learner.
func cluster(letters string) View {
	v := View{Now: noon, Name: "s0"}
	for i, letter := range letters {
		m := Member{Name: fmt.Sprint("s", i), Own: i == 0, Learner: letter == 'l', Healthy: letter == 'h' || letter == 'g', Going: letter == 'g'}
		v.Members = append(v.Members, m)
		if !m.Own {
			v.Peers = append(v.Peers, m.Name)
		}
		if !m.Own && m.Healthy {
			v.OtherAPIs++
		}
	}
	return v
}

func TestWhoMayGo(t *testing.T) {
	lock := func(holder string, left time.Duration) func(*View) {
		return func(v *View) { v.Lock = rollout.Lock{Holder: holder, Expires: noon.Add(left)} }
	}
	external := func(v *View) { v.Members = nil }
	for name, c := range map[string]struct {
		members string
		change  func(*View)
		want    Answer
		says    string
	}{
		"one of three":                 {members: "hhh"},
		"one of two":                   {members: "hh"},
		"one of four, another down":    {members: "hhhd"},
		"one that is down itself":      {members: "dhh"},
		"a learner":                    {members: "lh"},
		"the last":                     {members: "h", want: Last, says: "last server"},
		"the last voter":               {members: "hl", want: Last, says: "only one with a vote"},
		"another is down":              {members: "hhd", want: Unsafe, says: "down or leaving: s2;"},
		"another is going":             {members: "hgh", want: Unsafe, says: "down or leaving: s1;"},
		"a learner does not help":      {members: "hhdl", want: Unsafe, says: "lose its quorum"},
		"no quorum to agree":           {members: "dh", want: Unsafe, says: "no quorum to remove"},
		"a dead member without a Node": {members: "hhd", change: func(v *View) { v.Peers = v.Peers[:1] }, want: Unsafe, says: "s2"},
		"another restarts":             {members: "hhd", change: lock("s2", time.Minute), want: Wait, says: "s2 holds the lease"},
		"its own lease":                {members: "hhh", change: lock("s0", time.Minute)},
		"a lapsed lease":               {members: "hhh", change: lock("s2", -time.Second)},
		"the lease of one that left":   {members: "hhh", change: lock("s9", time.Minute)},
		"no Node of its own":           {members: "hhh", change: func(v *View) { v.Unannounced = true }, want: Unsafe, says: "no Node names"},
		"the only API server":          {members: "hhh", change: func(v *View) { v.OtherAPIs = 0 }, want: Unsafe, says: "no other server's API"},
		"external, with another up":    {members: "hhd", change: external},
		"external, the other down":     {members: "hd", change: external, want: Unsafe, says: "no other server's API"},
		"external, alone":              {members: "h", change: external, want: Last, says: "last server"},
	} {
		v := cluster(c.members)
		if c.change != nil {
			c.change(&v)
		}
		if got := Judge(v); got.Answer != c.want || !strings.Contains(got.Reason, c.says) {
			t.Errorf("%s: got %+v, want answer %d with %q", name, got, c.want, c.says)
		}
	}
}

// Every cluster of up to seven members, against a plain count of hands.
func TestAServerGoesExactlyWhenAMajorityIsLeft(t *testing.T) {
	hasMajority := func(letters string) bool {
		voters := len(letters) - strings.Count(letters, "l")
		return 2*strings.Count(letters, "h") > voters
	}
	all := []string{"h", "d"}
	for i := 0; i < len(all); i++ {
		letters := all[i]
		if len(letters) < 7 {
			all = append(all, letters+"h", letters+"d", letters+"g", letters+"l")
		}
		safe := hasMajority(letters) && hasMajority(letters[1:])
		if got := Judge(cluster(letters)); (got.Answer == Go) != safe || (got.Reason == "") != safe {
			t.Fatalf("%s: got %+v", letters, got)
		}
	}
}
