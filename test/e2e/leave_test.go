package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const (
	healthPort     = 9479
	removalRequest = "k3s has yet to remove the etcd member"
)

// groups is a site whose nodes are instances of autoscaling groups.
type groups struct {
	*site

	aws cloud
	// unused has, by role, the instances that no node runs on yet.
	unused    map[string][]string
	instances map[*cluster.Node]*instance
}

func TestNodesLeaveAndEndedOnesAreRemoved(t *testing.T) {
	t.Parallel()
	g := newGroups(t)
	g.Up(3, 1, g.launch)
	first, second, third, agent := g.Nodes()[0], g.Nodes()[1], g.Nodes()[2], g.Nodes()[3]
	g.watch(g.Nodes()...)
	g.converge()
	state := g.workspace.State()
	g.awaitNodes(g.id(first), g.id(second), g.id(third), g.id(agent))
	if calls := g.aws.Count("DescribeInstances", "DescribeAutoScalingInstances"); calls != 0 {
		t.Errorf("%d calls to AWS while every node is up", calls)
	}

	t.Log("an agent drains, gives up its turn and stops")
	g.addPods(g.id(agent))
	g.instances[agent].ending.Store(true)
	g.awaitLog(agent, "completed the lifecycle action")
	g.checkAgentHasLeft(agent)

	t.Log("a server that is interrupted before it has left goes back to work")
	g.run(second, 0, "leave --dry-run", "can leave")
	interrupted := rig.Start(t, g.command(second, "leave", "--pause", "1h", "--timeout", "2h"))
	rig.AwaitHealth(t, second.Address(healthPort), "503 this node is leaving the cluster")
	g.awaitCordon(second, true)
	interrupted.Stop()
	g.awaitCordon(second, false)
	rig.AwaitHealth(t, second.Address(healthPort), "200 ok")

	t.Log("with one of three servers down, another may not leave")
	g.unwatch(third)
	third.Kill()
	g.run(second, 1, "leave", "etcd would lose its quorum", g.id(third))
	rig.AwaitHealth(t, second.Address(healthPort), "200 ok")

	t.Log("only Nodes that are down and whose instances are terminated are deleted")
	stopped, stillReady, unknown := g.unused["agent"][0], g.unused["agent"][1], "i-0000000000000dead"
	g.aws.do("ec2", "StopInstances", "InstanceId.1", stopped)
	g.aws.do("ec2", "TerminateInstances", "InstanceId.1", g.id(third), "InstanceId.2", g.id(agent), "InstanceId.3", stillReady)
	denied := g.aws.Inject(moto.Rule{Action: "DescribeInstances", Fault: moto.Deny})
	bystanders := []string{stopped, stillReady, unknown, "ip-10-0-0-7"}
	for _, name := range append([]string{g.id(third), g.id(agent)}, bystanders...) {
		g.setReady(name, name == stillReady)
	}
	g.awaitLog(first, "EC2 does not say which instances have ended")
	g.awaitNodes(append(bystanders, g.id(first), g.id(second), g.id(third), g.id(agent))...)
	denied.Remove()
	g.awaitNodes(append(bystanders, g.id(first), g.id(second))...)
	g.checkMembers(first, second)
	for _, name := range []string{g.id(third), g.id(agent)} {
		if err := g.Admin().Get(t.Context(), "/api/v1/namespaces/kube-system/secrets/"+name+".node-password.k3s", nil); kube.Code(err) != http.StatusNotFound {
			t.Errorf("the node password of %s: %v", name, err)
		}
	}

	t.Log("two servers that are ended at once go one at a time, under load and while a round is open")
	g.Remove(third)
	last := g.AddServer("server-4")
	g.launch(last)
	last.Start()
	g.watch(last)
	rig.AwaitHealth(t, last.Address(healthPort), "200 ok")
	g.openRoundWithout(last)
	load := g.startBalancedLoad()
	g.instances[first].ending.Store(true)
	g.instances[second].ending.Store(true)
	for _, n := range []*cluster.Node{first, second} {
		rig.AwaitHealth(t, n.Address(healthPort), "503 this node is leaving the cluster")
		g.awaitLog(n, "completed the lifecycle action")
	}
	load.Stop().Check(t)
	g.checkOneAtATime(first, second)
	g.awaitNodes(append(bystanders, g.id(last))...)
	g.checkMembers(last)
	g.run(first, 1, "install", "this node has left its cluster")
	g.run(first, 0, "leave", "has left")

	t.Log("the round goes on without them")
	g.awaitPhase("announced")
	g.watch(last)
	g.awaitPhase("")
	if _, password := g.passwords(); !g.accepts(last, "node", password) {
		t.Error("the last server refuses the new agent token")
	}

	t.Log("the last server stays, and the lease is free")
	g.run(last, 1, "leave", "it is the last server")
	g.instances[last].ending.Store(true)
	g.awaitLog(last, "it is the last server")
	rig.AwaitHealth(t, last.Address(healthPort), "200 ok")
	var lock struct {
		Spec struct{ HolderIdentity string }
	}
	if err := g.Admin().Get(t.Context(), "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/k3spki", &lock); err != nil || lock.Spec.HolderIdentity != "" {
		t.Errorf("the lease: %+v, %v", lock, err)
	}

	// The last server is not among them, so a group that is deleted on purpose does not wait for it for long.
	left := map[string]string{g.id(agent): "prod-agent-gpu", g.id(first): "prod-server", g.id(second): "prod-server"}
	g.checkHookCalls("RecordLifecycleActionHeartbeat", nil, left)
	g.checkHookCalls("CompleteLifecycleAction", "CONTINUE", left)
	g.aws.checkPolicy("server", state[`data.k3spki_node.this["server"]`].String("iam_policy"), "prod-agent", "prod-2-server")
	g.aws.checkPolicy("agent", state[`data.k3spki_node.this["agent"]`].String("iam_policy"), "prod-server", "prod-2-agent")
}

func newGroups(t *testing.T) *groups {
	g := &groups{site: newSite(t, cluster.Options{}, directoryStore(t)), aws: cloud{moto.New(t), t}, instances: map[*cluster.Node]*instance{}}
	g.unused = map[string][]string{"server": g.aws.group("prod-server", "4"), "agent": g.aws.group("prod-agent-gpu", "3")}
	// Moto lacks these calls, so checkHookCalls looks at their parameters.
	for _, action := range []string{"RecordLifecycleActionHeartbeat", "CompleteLifecycleAction"} {
		g.aws.Inject(moto.Rule{Action: action, Fault: moto.Fail(http.StatusOK, "", "")})
	}
	g.configure(nil, fmt.Sprintf(`
data "k3spki_node" "this" {
  for_each          = toset(["server", "agent"])
  cluster           = "prod"
  role              = each.key
  region            = %q
  autoscaling       = true
  user_data_version = 2
}`, moto.Region))
	g.workspace.Apply()
	return g
}

// launch puts a node on the next instance of its group.
func (g *groups) launch(n *cluster.Node) {
	g.instances[n] = g.aws.instance(g.unused[role(n)][0])
	g.unused[role(n)] = g.unused[role(n)][1:]
	n.Configure(kube.Object{"node-name": nil})
	if n.IsServer {
		n.Configure(kube.Object{"kube-apiserver-arg": []string{"runtime-config=policy/v1=true"}}) // for evictions
	}
	g.image(n)
	n.ServiceEnv = slices.Concat(g.env, g.aws.env(g.instances[n], role(n)), []string{"K3SPKI_AUTOSCALING=true"})
}

func (g *groups) id(n *cluster.Node) string { return g.instances[n].id }

func (g *groups) watch(nodes ...*cluster.Node) {
	caller := rig.Build(g.t, rig.Program{Name: "standin-restart", Dir: "test/cluster/restart"})
	for _, n := range nodes {
		manager := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { n.Stop() }))
		g.t.Cleanup(manager.Close)
		flags := []string{"--pause", "4s", "--drain-timeout", "10s", "--health-address", n.Address(healthPort), "--stop-command", "'" + caller + "' " + manager.URL}
		command := g.command(n, slices.Concat([]string{"sync", "--watch"}, g.syncFlags(n), flags)...)
		command.Env = append(command.Env, g.aws.env(g.instances[n], role(n))...)
		command.Log = filepath.Join(g.logs, n.Name)
		g.syncs[n] = rig.Start(g.t, command)
	}
}

// openRoundWithout stops a server's sync, and starts a rotation that has to wait for it.
func (g *groups) openRoundWithout(n *cluster.Node) {
	rig.Eventually(g.t, n.Name+" to report", func() error {
		return g.Admin().Get(g.t.Context(), "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/k3spki-server-"+g.id(n), nil)
	})
	g.unwatch(n)
	g.apply(func(want *generations) { want.agent++ })
	g.awaitPhase("announced")
}

func (g *groups) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

// addPods gives a Node three pods, of which a drain can move only "plain".
func (g *groups) addPods(node string) {
	ctx, admin := g.t.Context(), g.Admin()
	daemonSet := []kube.Object{{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1", "controller": true}}
	for name, owners := range map[string][]kube.Object{"plain": nil, "budgeted": nil, "daemon": daemonSet} {
		g.must(admin.Create(ctx, kube.PodsPath, kube.Object{
			"metadata": kube.Object{"name": name, "labels": kube.Object{"app": name}, "ownerReferences": owners},
			"spec":     kube.Object{"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": []kube.Object{{"name": "app", "image": "app"}}},
		}))
		running := kube.Object{"phase": "Running", "conditions": []kube.Object{{"type": "Ready", "status": "True"}}}
		g.must(admin.Do(ctx, http.MethodPatch, kube.PodsPath+"/"+name+"/status", kube.Object{"status": running}, nil))
	}
	g.must(admin.Create(ctx, "/apis/policy/v1/namespaces/default/poddisruptionbudgets", kube.Object{
		"metadata": kube.Object{"name": "budgeted"},
		"spec":     kube.Object{"minAvailable": 1, "selector": kube.Object{"matchLabels": kube.Object{"app": "budgeted"}}},
	}))
}

func (g *groups) checkAgentHasLeft(agent *cluster.Node) {
	var pods struct{ Items []kube.Node }
	g.must(g.Admin().Get(g.t.Context(), kube.PodsPath, &pods))
	if left := names(pods.Items); !slices.Equal(left, []string{"budgeted", "daemon"}) {
		g.t.Errorf("the pods %v are left", left)
	}
	g.awaitCordon(agent, true)
	if agent.Running() {
		g.t.Error("its service still runs")
	}
	node, err := g.Admin().Node(g.t.Context(), g.id(agent))
	g.must(err)
	tf.Says(g.t, node.Metadata.Annotations["k3spki/turn"], `"leaving":true`)
	g.run(agent, 3, "status", "this node has left its cluster")
}

func (g *groups) awaitCordon(n *cluster.Node, want bool) {
	g.t.Helper()
	rig.Eventually(g.t, fmt.Sprint("unschedulable to be ", want), func() error {
		var node struct{ Spec struct{ Unschedulable bool } }
		if err := g.Admin().Get(g.t.Context(), kube.NodesPath+"/"+g.id(n), &node); err != nil || node.Spec.Unschedulable == want {
			return err
		}
		return errors.New("it is not")
	})
}

func names(objects []kube.Node) []string {
	var all []string
	for _, object := range objects {
		all = append(all, object.Metadata.Name)
	}
	slices.Sort(all)
	return all
}

// setReady makes the Node if need be, and spares the wait for its heartbeat to lapse.
func (g *groups) setReady(name string, ready bool) {
	admin := g.Admin()
	g.must(admin.Create(g.t.Context(), kube.NodesPath, kube.Object{"metadata": kube.Object{"name": name}}))
	condition := kube.Object{"type": "Ready", "status": map[bool]string{true: "True", false: "Unknown"}[ready]}
	g.must(admin.Do(g.t.Context(), http.MethodPatch, kube.NodesPath+"/"+name+"/status", kube.Object{"status": kube.Object{"conditions": []kube.Object{condition}}}, nil))
}

func (g *groups) awaitNodes(want ...string) {
	g.t.Helper()
	want = slices.Sorted(slices.Values(want))
	rig.Eventually(g.t, fmt.Sprint("the Nodes to be ", want), func() error {
		nodes, err := g.Admin().Nodes(g.t.Context())
		if got := names(nodes); !slices.Equal(got, want) {
			return errors.Join(fmt.Errorf("they are %v", got), err)
		}
		return nil
	})
}

// checkMembers asks etcd itself.
func (g *groups) checkMembers(want ...*cluster.Node) {
	g.t.Helper()
	etcd := kube.EtcdClient{URLs: []string{"https://" + want[0].Address(cluster.EtcdPort)}, TLS: kube.EtcdClientTLS(want[0].DataPath("server/tls"))}
	g.must(etcd.Ping(g.t.Context()))
	members, err := etcd.Members(g.t.Context())
	g.must(err)
	for _, n := range want {
		if len(members) != len(want) || !slices.ContainsFunc(members, func(m kube.Member) bool { return strings.HasPrefix(m.Name, g.id(n)) }) {
			g.t.Errorf("want %d members with that of %s, got %+v", len(want), n.Name, members)
		}
	}
}

// startBalancedLoad sends its requests through a balancer that passes over servers whose health check says that they leave.
func (g *groups) startBalancedLoad() *cluster.Load {
	host := pkitest.Must(url.Parse(g.URL)).Hostname()
	listener := pkitest.Must(net.Listen("tcp", host+":0"))
	g.t.Cleanup(func() { _ = listener.Close() })
	go rig.Balance(listener, func() (addresses []string) {
		for _, n := range g.Servers() {
			if !saysLeaving(n) {
				addresses = append(addresses, n.Address(cluster.APIPort))
			}
		}
		return addresses
	})
	credentials := g.Credentials()
	credentials.Pod.URL = "https://" + listener.Addr().String()
	credentials.Person.URL = credentials.Pod.URL
	load := g.StartLoad()
	load.Add("first", credentials)
	return load
}

func saysLeaving(n *cluster.Node) bool {
	response, err := http.Get("http://" + n.Address(healthPort) + "/healthz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return strings.Contains(string(answer), "leaving")
}

// checkOneAtATime fails if a server asked for its removal before the other's was confirmed.
func (g *groups) checkOneAtATime(a, b *cluster.Node) {
	g.t.Helper()
	when := func(n *cluster.Node, text string) string {
		for line := range strings.Lines(g.log(n)) {
			if strings.Contains(line, text) {
				return strings.Fields(line)[0] // its time, which sorts as text
			}
		}
		g.t.Fatalf("%s never says %q", n.Name, text)
		return ""
	}
	const confirmation = "another server confirms"
	if when(a, removalRequest) < when(b, confirmation) && when(b, removalRequest) < when(a, confirmation) {
		g.t.Errorf("both were being removed at once:\n%s\n%s", g.log(a), g.log(b))
	}
}

// checkHookCalls takes the group of each instance that is to have made a call about its lifecycle hook. No other may have.
func (g *groups) checkHookCalls(action string, result any, want map[string]string) {
	g.t.Helper()
	got := map[string]string{}
	for _, call := range g.aws.Calls() {
		if call.Action != action {
			continue
		}
		id, _ := call.Params["InstanceId"].(string)
		got[id], _ = call.Params["AutoScalingGroupName"].(string)
		if call.Params["LifecycleHookName"] != "leave-cluster" || call.Params["LifecycleActionResult"] != result {
			g.t.Errorf("got the call %v", call.Params)
		}
	}
	if !maps.Equal(got, want) {
		g.t.Errorf("%s came from %v, want %v", action, got, want)
	}
}
