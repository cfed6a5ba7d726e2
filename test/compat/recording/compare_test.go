package recording

import "testing"

func TestWhatCountsAsALoss(t *testing.T) {
	for _, c := range []struct {
		name, part, recorded, seen string
		lost                       bool
	}{
		{name: "an added key", part: "a.json", recorded: `{"a":1}`, seen: `{"a":1,"format":2}`},
		{name: "a renamed key", part: "a.json", recorded: `{"a":1}`, seen: `{"b":1}`, lost: true},
		{name: "a zero that is left out", part: "a.json", recorded: `{"lag":0}`, seen: `{}`, lost: true},
		{name: "another number", part: "a.json", recorded: `{"a":1}`, seen: `{"a":2}`, lost: true},
		{name: "a number as text", part: "a.json", recorded: `{"a":1}`, seen: `{"a":"1"}`, lost: true},
		{name: "a reworded sentence", part: "a.json", recorded: `{"next":"a"}`, seen: `{"next":"b"}`},
		{name: "a missing sentence", part: "a.json", recorded: `{"next":"a"}`, seen: `{}`, lost: true},
		{name: "another time", part: "a.json", recorded: `{"at":"2026-01-01T00:00:00Z"}`, seen: `{"at":"2027-02-03T04:05:06.7+01:00"}`},
		{name: "another form of time", part: "a.json", recorded: `{"at":"2026-01-01T00:00:00Z"}`, seen: `{"at":"2026-01-01"}`, lost: true},
		{name: "another round", part: "a.json", recorded: `["round/material-1700000000000"]`, seen: `["round/material-1800000000000"]`},
		{name: "another prefix", part: "a.json", recorded: `["round/material-1700000000000"]`, seen: `["step/material-1700000000000"]`, lost: true},
		{name: "an added value", part: "a.json", recorded: `[1]`, seen: `[1,2]`, lost: true},
		{name: "an added object", part: "a.json", recorded: `[{"a":1}]`, seen: `[{"a":2},{"a":1}]`},
		{name: "a missing object", part: "a.json", recorded: `[{"a":1}]`, seen: `[{"a":2}]`, lost: true},
		{name: "a key added in an annotation", part: "a.json", recorded: `{"r":"{\"a\":1}"}`, seen: `{"r":"{\"a\":1,\"b\":1}"}`},
		{name: "a change in an annotation", part: "a.json", recorded: `{"r":"{\"a\":1}"}`, seen: `{"r":"{\"a\":2}"}`, lost: true},
		{name: "another comment", part: "a.yaml", recorded: "# a\nb: 1", seen: "# c\nb: 1"},
		{name: "an added label", part: "a.prom", recorded: `m{a="1"} 1`, seen: `m{a="1",b="2"} 1`},
		{name: "a renamed label", part: "a.prom", recorded: `m{a="1"} 1`, seen: `m{b="1"} 1`, lost: true},
		{name: "another type", part: "a.prom", recorded: "# TYPE m gauge", seen: "# TYPE m counter", lost: true},
	} {
		lost := losses("", decode(t, c.part, c.recorded), decode(t, c.part, c.seen))
		if (len(lost) > 0) != c.lost {
			t.Errorf("%s: the losses are %q", c.name, lost)
		}
	}
}
