package node

import (
	"context"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

type idleNode struct{ loop.Node }

func (idleNode) Observe(context.Context) (loop.Observation, error) { return loop.Observation{}, nil }

func TestAWatcherReopensForANewLineageButNotANewSerial(t *testing.T) {
	var mark identity.Mark
	opened := 0
	watcher := &reopening{
		profile: func() (state.Profile, error) {
			return state.Profile{Seen: map[identity.Kind]identity.Mark{identity.KindAgentToken: mark}}, nil
		},
		open: func() (loop.Node, error) { opened++; return idleNode{}, nil },
	}
	for _, step := range []struct {
		mark   identity.Mark
		opened int
	}{
		{identity.Mark{Lineage: "a", Serial: 1}, 1},
		{identity.Mark{Lineage: "a", Serial: 2}, 1},
		{identity.Mark{Lineage: "b", Serial: 1}, 2},
	} {
		mark = step.mark
		if _, err := watcher.Observe(t.Context()); err != nil || opened != step.opened {
			t.Errorf("at %+v: opened %d times, want %d (%v)", mark, opened, step.opened, err)
		}
	}
}
