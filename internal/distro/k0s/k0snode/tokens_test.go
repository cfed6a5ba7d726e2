package k0snode

import (
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestGenerationsCountFromTheOldestPasswordThatIsKept(t *testing.T) {
	c := importedController(t, time.Now().Add(-time.Hour))
	token := c.stored.AgentToken
	for generation := 2; generation <= 14; generation++ {
		pkitest.Must(0, c.host.Update(tokenManifest(c.layout, identity.RoleAgent, token)))
		token = next[*identity.Token](identity.TokenRequest{Kind: token.Kind, Cluster: "prod", Generation: generation, Keep: 10}, token)
	}
	machine := Machine{host: c.host, layout: c.layout}
	if item := machine.tokenItem(identity.RoleAgent, token); item.Disk != "13" || item.Lag != 1 {
		t.Errorf("generation 13 on disk is seen as %+v", item)
	}
}
