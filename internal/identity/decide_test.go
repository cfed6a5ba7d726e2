package identity_test

import (
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestDecide(t *testing.T) {
	imported := &identity.Header{Generation: 1, Change: identity.Change{Step: identity.StepImported}}
	for _, c := range []struct {
		stored     *identity.Header
		generation int
		owner      string
		want       identity.Action
		refusal    string
	}{
		{generation: 1, want: identity.Create},
		{generation: 2, refusal: "set generation = 1"},
		{stored: &identity.Header{Generation: 3}, generation: 3, want: identity.Adopt},
		{stored: &identity.Header{Generation: 3}, generation: 4, want: identity.Rotate},
		{stored: &identity.Header{Generation: 3}, generation: 1, refusal: "Set generation = 3 to keep it, or 4"},
		{stored: &identity.Header{Generation: 3}, generation: 5, refusal: "Set generation = 3"},
		{stored: &identity.Header{Generation: 1, Owner: "a"}, generation: 2, owner: "a", want: identity.Rotate},
		{stored: &identity.Header{Generation: 1, Owner: "a"}, generation: 1, refusal: `set owner = "a"`},
		{stored: &identity.Header{Generation: 1}, generation: 1, owner: "b", refusal: "remove owner"},
		{stored: imported, generation: 1, owner: "b", want: identity.Adopt},
	} {
		got, err := identity.Decide(identity.Target{Kind: identity.KindRoots, Cluster: "prod", Owner: c.owner, Generation: c.generation}, c.stored)
		if got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
		if c.want == "" {
			pkitest.WantError(t, err, c.refusal)
		}
	}
}

func TestValidateName(t *testing.T) {
	for _, name := range []string{"a", "prod", "EU-west_1.prod", strings.Repeat("a", 63)} {
		if err := identity.ValidateName("cluster", name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", ".", "..", "a..b", "../prod", "a/b", "a b", "-a", "a-", "prod*", "prod\n", "prö", strings.Repeat("a", 64)} {
		pkitest.WantError(t, identity.ValidateName("cluster", name), "use 1 to 63")
	}
}
