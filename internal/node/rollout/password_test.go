package rollout

import (
	"slices"
	"testing"
)

func TestPasswordsTakeTurnsOnlyWhileThereIsAChoice(t *testing.T) {
	saved := &Record{Saved: State{ServerToken: 3}}
	for name, c := range map[string]struct {
		memory Memory
		start  Start
		want   [3]int
	}{
		"no rotation":        {Memory{}, Start{Configured: 1, Written: 1}, [3]int{1, 1, 1}},
		"restored snapshot":  {Memory{}, Start{Configured: 1, Written: 3}, [3]int{1, 1, 1}},
		"all servers down":   {Memory{Passwords: []int{1, 3}}, Start{Configured: 1, Written: 1}, [3]int{1, 3, 1}},
		"it took the call":   {Memory{Passwords: []int{1, 3}}, Start{Configured: 1, Written: 3}, [3]int{3, 1, 3}},
		"it missed it all":   {Memory{}, Start{Configured: 1, Written: 1, Record: saved}, [3]int{3, 1, 3}},
		"it had just joined": {Memory{}, Start{Configured: 1, Stored: 3}, [3]int{1, 2, 3}},
		"it joined long ago": {Memory{Enrolled: true}, Start{Configured: 1, Stored: 3}, [3]int{1, 1, 1}},
		"sync chose for it":  {Memory{Passwords: []int{1, 3}, Planned: 3, Tried: 3}, Start{Configured: 3, Written: 1}, [3]int{3, 1, 3}},
	} {
		var got [3]int
		for i := range got {
			got[i], c.memory = c.memory.ChoosePassword(c.start)
			c.start.Configured = got[i]
		}
		if got != c.want {
			t.Errorf("%s: the starts try %v, want %v", name, got, c.want)
		}
	}
}

func TestWhichTokensAStartMayTry(t *testing.T) {
	round := func(kind Kind, phase Phase) *Record {
		return &Record{Round: &Round{Kind: kind, Phase: phase, To: State{ServerToken: 2}}}
	}
	for name, c := range map[string]struct {
		start Start
		want  []int
	}{
		"a round that is only announced adds none": {start: Start{Configured: 1, Record: round(ServerToken, Announced)}},
		"one that is being submitted adds its own": {start: Start{Configured: 1, Record: round(ServerToken, Submitting)}, want: []int{1, 2}},
		"a round of CAs adds none":                 {start: Start{Configured: 1, Record: round(CAsAndKeys, Saved)}},
		"a peer's answer beats the store":          {start: Start{Configured: 1, Stored: 3, Record: &Record{}}},
		"a password that the store lacks is none":  {start: Start{Configured: 0, Stored: 1}},
	} {
		generation, memory := Memory{}.ChoosePassword(c.start)
		if generation != c.start.Configured || !slices.Equal(memory.Passwords, c.want) {
			t.Errorf("%s: it starts with %d of %v, want %v", name, generation, memory.Passwords, c.want)
		}
		if c.want == nil && memory.Tried != 0 {
			t.Errorf("%s: it notes a try, although there was no choice", name)
		}
	}
}
