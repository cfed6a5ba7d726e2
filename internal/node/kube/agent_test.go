package kube

import "testing"

func TestAnAgentThatLeavesSaysSoInItsTurn(t *testing.T) {
	for turn, want := range map[string]bool{`{"format":1,"leaving":true}`: true, `{"format":1,"ticket":"7"}`: false} {
		var n node
		n.Metadata.Annotations = map[string]string{turnKey: turn}
		if got := n.asAgent(); got.Leaving != want {
			t.Errorf("%s gives %+v", turn, got)
		}
	}
}
