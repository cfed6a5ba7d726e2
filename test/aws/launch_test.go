package aws_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

// This runs the k3s stand-in, on real etcd.
func TestAFounderThatCannotMarkStopsAndJoinsItsSuccessor(t *testing.T) {
	t.Parallel()
	aws := moto.New(t)
	newIdentity(t, "k3s", aws.Env()...)
	c := cluster.New(t, cluster.Options{Distribution: "k3s"})
	spec := launch.Node{Cluster: "prod", Role: identity.RoleServer, Distribution: identity.K3s, JoinURL: c.JoinURL, ElectFounder: true, KMSKeyID: keyID}
	lagOnce(aws, "server")
	add := func(name string, env ...string) *cluster.Node {
		n := c.AddServer(name)
		n.Configure(kube.Object{"cluster-init": nil, "server": nil})
		n.ServiceEnv = slices.Concat(aws.EnvAs("server"), env)
		n.PreStart = append([]string{rig.Build(t, rig.K3spki)}, strings.Fields(
			"install --cluster prod --role server --elect-founder --timeout 10m --join "+c.JoinURL+" --root "+n.Root)...)
		return n
	}
	confirm := func(n *cluster.Node) rig.Command {
		return k3spki(t, aws.EnvAs("server"), "founder confirm --root "+n.Root+" --restart-command "+n.RestartCommand())
	}

	loser, other := add("server-1", "K3SPKI_FOUNDER_TIMEOUT=1s"), add("server-2")
	loser.Start()
	denied := aws.Inject(moto.Rule{Action: "PutSecretValue", Fault: moto.Deny})
	hold := loser.PreStart
	loser.PreStart = []string{rig.Tool(t, "false")}
	want(t, confirm(loser), 1, "this server was stopped", "was not marked founded")
	if loser.Running() {
		t.Fatal("the server outlived its claim")
	}
	denied.Remove()
	other.Start()

	loser.PreStart = hold
	var joins errgroup.Group
	joins.Go(loser.TryStart)
	rig.Eventually(t, "the loser to wait", func() error { return contains(loser.Log(), "lost its claim", "is being founded by") })
	want(t, confirm(other), 0, "was founded by")
	must(t, joins.Wait())
	for _, n := range c.Servers() {
		rig.Eventually(t, n.Name+" to know both servers", func() error {
			var nodes struct {
				Items []struct{ Metadata struct{ Name string } }
			}
			if err := n.Admin().Get(t.Context(), "/api/v1/nodes", &nodes); err != nil {
				return err
			}
			return contains(fmt.Sprint(nodes), "server-1", "server-2")
		})
	}
	matches(t, aws, "server", pkitest.Must(spec.Policy()))

	// With the mark lost, a server that answers is enough to keep a new one from founding.
	aws.Destroy("k3spki/prod/founder")
	late, install := t.TempDir(), "install --cluster prod --role server --elect-founder --join "+c.JoinURL+" --root "
	want(t, k3spki(t, aws.Env(), install+late), 0, "has a server that answers")
	must(t, contains(read(late, k3sDropIn), "server: "+c.JoinURL))
	aws.ResetCalls()
	if want(t, k3spki(t, aws.Env(), install+t.TempDir()), 0); len(aws.Calls()) != 5 {
		t.Errorf("a joining server made these calls: %v", aws.Calls())
	}
}
