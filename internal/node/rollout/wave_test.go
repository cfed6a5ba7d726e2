package rollout

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestParseLimit(t *testing.T) {
	for text, want := range map[string][3]int{
		"1":      {1, 1, 1},
		" 7 ":    {7, 7, 7},
		"10%":    {1, 2, maxSeats},
		"100 %":  {5, 25, maxSeats},
		"100000": {maxSeats, maxSeats, maxSeats},
	} {
		limit, err := ParseLimit(text)
		if got := [3]int{limit.Of(5), limit.Of(25), limit.Of(5000)}; err != nil || got != want {
			t.Errorf("%q: got %v and %v, want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "%", "0", "0%", "-1", "101%", "2.5", "ten", "5%%", "99999999999999999999"} {
		if limit, err := ParseLimit(text); err == nil {
			t.Errorf("%q is taken for %+v", text, limit)
		}
	}
}

func answered(answer Answer) edit {
	return func(v *View) { v.Admission = &Admission{Answer: answer} }
}

// heardFor is an agent that has got the same answer for so long.
func heardFor(silence time.Duration) edit {
	return func(v *View) {
		now := v.Now
		v.Now = now.Add(-silence)
		v.Leaves[0].RenewAt = v.Now
		v.Memory = Decide(*v).Memory
		v.Now = now
	}
}

func seated(v *View) {
	v.Memory.Request.Ticket = "7"
	v.Admission = &Admission{Answer: Read, Wave: Wave{Seats: map[string]Seat{"a": {Ticket: "7"}}}}
}

func TestWhenAnAgentWaitsForAWave(t *testing.T) {
	asks := func(d Decision) bool { return d.AwaitsTurn && d.Turn.Ticket != "" && !d.Turn.Begun }
	begins := func(d Decision) bool { return d.Turn.Ticket == "7" && d.Turn.Begun }
	expiring := func(v *View) { v.Leaves[0].NotAfter = noon.Add(30 * time.Minute) }
	waveClosed := func(v *View) { v.Admission.Wave.ClosedAt = noon }
	otherTicket := func(v *View) { v.Memory.Request.Ticket = "8" }
	stopped := func(v *View) { v.Admission.Wave = Wave{Failed: true, Seats: map[string]Seat{"z": {}}} }
	const renews = "act, restart renew"
	checkRules(t, quietAgent, map[string]rule{
		"a renewal asks":                        {given: []edit{due, answered(Read)}, want: "waiting", says: "admits this agent", and: asks},
		"and goes once admitted":                {given: []edit{due, seated}, want: renews, and: begins},
		"but not after its wave has closed":     {given: []edit{due, seated, waveClosed}, want: "waiting", and: asks},
		"nor on an earlier request's seat":      {given: []edit{due, seated, otherTicket}, want: "waiting", and: asks},
		"a leaf about to expire goes at once":   {given: []edit{due, expiring, answered(Read)}, want: renews},
		"so does one that has expired":          {given: []edit{expired, answered(Read)}, want: "act, restart expired"},
		"and an agent that is down":             {given: []edit{due, longDown, answered(Read)}, want: renews},
		"a cluster without waves":               {given: []edit{due, answered(NoWaves)}, want: renews},
		"a refusal may be a starting server":    {given: []edit{due, answered(Forbidden)}, want: "working"},
		"one that lasts is a released one":      {given: []edit{due, answered(Forbidden), heardFor(time.Minute)}, want: renews},
		"a server may be restarting":            {given: []edit{due, answered(Unanswered), heardFor(time.Minute)}, want: "waiting"},
		"but not for so long":                   {given: []edit{due, answered(Unanswered), heardFor(AdmissionTimeout)}, want: renews},
		"servers that no longer admit":          {given: []edit{due, answered(Read), heardFor(AdmissionTimeout)}, want: renews},
		"unless their last wave has stopped":    {given: []edit{due, answered(Read), stopped, heardFor(AdmissionTimeout)}, want: "attention", says: "did not come back"},
		"a restart without a seat is announced": {given: []edit{due, answered(NoWaves)}, want: renews, and: func(d Decision) bool { return d.Turn.Unseated }},
		"a closed window asks for no seat": {given: []edit{due, closed, answered(Read)}, want: "waiting", says: "window", and: func(d Decision) bool {
			return d.Turn.Ticket == "" && d.Turn.AwaitsWindow
		}},
	})
}

func TestAnAgentKeepsItsSeatUntilItsKubeletIsBack(t *testing.T) {
	back := func(v *View) {
		seated(v)
		v.Memory.Request = Request{Ticket: "7", Begun: true, StartID: "0", HeardAt: noon}
	}
	heartbeat := func(v *View) { v.Admission.KubeletIsBack = true }
	later := func(v *View) { v.Now = noon.Add(time.Hour) }
	keeps := func(d Decision) bool { return d.Turn.Ticket == "7" }
	checkRules(t, quietAgent, map[string]rule{
		"just back":      {given: []edit{back}, want: "working", says: "no heartbeat", and: keeps},
		"never heard of": {given: []edit{back, later}, want: "attention", says: "no heartbeat", and: keeps},
		"heard of":       {given: []edit{back, heartbeat}, want: "settled", and: func(d Decision) bool { return d.Turn.Ticket == "" && d.Turn.Done == "7" }},
	})
}

func asking(name string) AgentNode {
	return AgentNode{Name: name, Ready: true, Report: &Report{Trust: "old"}, Turn: &Turn{Ticket: "7"}}
}

func TestWhomAServerAdmits(t *testing.T) {
	restarting := func(ago time.Duration) func(*Fleet) {
		return func(f *Fleet) {
			f.Wave.Seats = map[string]Seat{"p": {Ticket: "7", BegunAt: noon.Add(-ago)}}
			f.Agents[0].Turn.Begun = true
		}
	}
	cameBack := func(f *Fleet) { f.Agents[0].Turn = &Turn{Done: "7"} }
	notReady := func(f *Fleet) { f.Agents[0].Ready = false }
	ignored := func(f *Fleet) { f.Agents[0].Ignored = true }
	leaving := func(f *Fleet) { f.Agents[0].Leaving = true }
	deleted := func(f *Fleet) { f.Agents = f.Agents[1:] }
	failedEarlier := func(f *Fleet) { f.Wave.Failed = true }
	rotatedAgain := func(f *Fleet) { f.Goal.Served.Trust = "newer" }
	slept := func(f *Fleet) {
		f.Wave.Seats = map[string]Seat{"p": {Ticket: "7"}}
		f.Wave.ClosedAt = noon.Add(-time.Minute)
	}
	for name, c := range map[string]struct {
		given []func(*Fleet)
		want  string
	}{
		"one goes first":                      {nil, "p"},
		"and is waited for":                   {[]func(*Fleet){restarting(time.Hour)}, "p"},
		"until its Node is Ready":             {[]func(*Fleet){restarting(0), cameBack, notReady}, "p"},
		"then a whole wave goes":              {[]func(*Fleet){restarting(0), cameBack}, "q r"},
		"but one again after a repair":        {[]func(*Fleet){restarting(0), cameBack, failedEarlier}, "q"},
		"or after another rotation":           {[]func(*Fleet){restarting(0), cameBack, rotatedAgain}, "q"},
		"a deleted agent has proved nothing":  {[]func(*Fleet){restarting(0), deleted}, "q"},
		"nor has one that was scaled in":      {[]func(*Fleet){restarting(0), leaving, notReady}, "q"},
		"or one that was given up":            {[]func(*Fleet){restarting(time.Hour), ignored}, "q"},
		"or one that never restarted":         {[]func(*Fleet){restarting(0), func(f *Fleet) { f.Agents[0].Turn = &Turn{} }}, "q"},
		"or one that let its turn pass":       {[]func(*Fleet){slept}, "q"},
		"an agent that is not Ready is later": {[]func(*Fleet){notReady}, "q"},
	} {
		fleet := Fleet{Agents: []AgentNode{asking("p"), asking("q"), asking("r"), asking("s")}}
		for _, change := range c.given {
			change(&fleet)
		}
		v := quietServer()
		v.MaxUnavailable = Limit{Count: 2}
		if got := strings.Join(slices.Sorted(maps.Keys(v.Admit(fleet).Seats)), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOneServerAdmitsAndAnIdleOneWritesNothing(t *testing.T) {
	fleet := Fleet{Agents: []AgentNode{asking("p")}, Wave: Wave{Admitter: "b", RenewedAt: noon}}
	if wave := quietServer().Admit(fleet); wave != nil {
		t.Errorf("beside another admitter: %+v", wave)
	}
	if wave := edited(quietServer(), []edit{peerDown}).Admit(fleet); wave == nil || wave.Admitter != "a" {
		t.Errorf("beside one that is down: %+v", wave)
	}
	if wave := quietServer().Admit(Fleet{Wave: Wave{Admitter: "b", RenewedAt: noon.Add(-day)}}); wave != nil {
		t.Errorf("with no agent that asks: %+v", wave)
	}
}

func TestAnAgentsWordsAreBounded(t *testing.T) {
	long := strings.Repeat("é", 1000)
	got := Turn{Ticket: `1"`, Done: strings.Repeat("1", 21), Problem: "x" + long, LeafExpiry: noon.AddDate(9000, 0, 0)}.Bounded()
	if want := (Turn{Problem: "x" + long[:198]}); got != want {
		t.Errorf("got %+v", got)
	}
}
