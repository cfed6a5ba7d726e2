package report

import (
	"strings"
	"testing"
	"time"
)

func TestAServersTableNamesAgentsAndCountsTheRest(t *testing.T) {
	node := Node{Agents: &Agents{
		Counts:          Counts{Current: 40, Behind: 30, Down: 1, Ignored: 1, Unbounded: 3},
		Laggards:        []Laggard{{Name: "p", Reason: "it is restarting"}, {Name: "q", Reason: "it waits"}},
		IgnoredAgents:   []Laggard{{Name: "r", Reason: "it is marked"}},
		UnboundedAgents: []string{"s", "t"},
	}}
	var table strings.Builder
	if err := node.WriteTable(&table, time.Now()); err != nil {
		t.Fatal(err)
	}
	words := strings.Join(strings.Fields(table.String()), " ")
	for _, want := range []string{"72 40 30 1 1", "p down it is restarting q behind it waits r ignored it is marked and 29 more", "waves: s, t and 1 more"} {
		if !strings.Contains(words, want) {
			t.Errorf("no %q in:\n%s", want, &table)
		}
	}
}
