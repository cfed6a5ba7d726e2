// Package k0s runs the provider and the node program against stand-ins for
// k0s's controllers, on a real etcd and real kube-apiservers.
package k0s

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const (
	tokenFile = "/etc/k0s/k3spki/token"
	// convergence bounds a whole rotation on an overloaded machine.
	convergence = 12 * time.Minute
)

type site struct {
	*cluster.Cluster

	t         *testing.T
	env       []string
	workspace *tf.Workspace
}

// apply takes more arguments for the CAs, the service keys and both tokens.
func (s site) apply(ca, keys, tokens string) {
	s.t.Helper()
	resource := func(kind, arguments string) string {
		return fmt.Sprintf("resource \"k3spki_%s\" \"this\" {\ncluster = \"prod\"\n%s\n}", kind, strings.ReplaceAll(arguments, ", ", "\n"))
	}
	const k0s = `distribution = "k0s", `
	s.workspace.Write(resource("cluster_ca", k0s+ca), resource("service_keys", k0s+keys), resource("server_token", tokens), resource("agent_token", tokens))
	s.workspace.Apply()
}

func (s site) command(root string, args ...string) rig.Command {
	return rig.Command{Path: rig.Build(s.t, rig.K3spki), Args: append(args, "--root", root), Env: rig.Env(s.t, s.env...)}
}

func (s site) controller(n *cluster.Node) {
	install := s.command(n.Root, "install", "--role", "server", "--report")
	n.PreStart, n.ServiceEnv = append([]string{install.Path}, install.Args...), s.env
	if len(s.Servers()) > 1 {
		n.PreStart, n.Args = append(n.PreStart, "--join", s.JoinURL), []string{"--token-file", tokenFile}
	}
}

func (s site) watch(n *cluster.Node) *rig.Process {
	return rig.Start(s.t, s.command(n.Root, "sync", "--watch", "--restart-command", n.RestartCommand(), "--interval=2s", "--pause=0s", "--grace=2s"))
}

// await waits until status on each node ends with code and says text.
func (s site) await(nodes []*cluster.Node, code int, text string) {
	s.t.Helper()
	rig.EventuallyWithin(s.t, convergence, "status to say "+text, func() error {
		for _, n := range nodes {
			if result := rig.Run(s.t, s.command(n.Root, "status")); result.Code != code || !strings.Contains(result.Stdout, text) {
				time.Sleep(time.Second) // each look costs the servers time that they need
				return errors.New(result.String())
			}
		}
		return nil
	})
}

// converge waits for every controller, and compares its files with Terraform's.
func (s site) converge() {
	s.t.Helper()
	s.await(s.Servers(), 0, "settled")
	state := s.workspace.State()
	for _, resource := range []string{"k3spki_cluster_ca.this", "k3spki_service_keys.this"} {
		for name, content := range state[resource].Get("files").(map[string]any) {
			for _, n := range s.Servers() {
				if have, _ := os.ReadFile(n.DataPath("pki/" + name)); string(have) != content {
					s.t.Errorf("%s of %s is not the one in Terraform's state", name, n.Name)
				}
			}
		}
	}
}

// awaitReport waits for the cluster's report to end with code, and to have each of rows.
func (s site) awaitReport(code int, rows ...string) {
	s.t.Helper()
	command := s.command(s.t.TempDir(), "report")
	rig.EventuallyWithin(s.t, convergence, fmt.Sprintf("the report to say %q", rows), func() error {
		result := rig.Run(s.t, command)
		words := strings.Join(strings.Fields(result.Stdout), " ")
		lacks := func(row string) bool { return !regexp.MustCompile(row).MatchString(words) }
		if result.Code != code || slices.ContainsFunc(rows, lacks) {
			time.Sleep(time.Second)
			return errors.New(result.String())
		}
		return nil
	})
}

// joiner returns the client that the token file below root describes.
func joiner(root string) kube.Client {
	file := strings.NewReader(string(pkitest.Must(os.ReadFile(root + tokenFile))))
	return pkitest.Must(kube.ParseKubeconfig(pkitest.Must(io.ReadAll(pkitest.Must(gzip.NewReader(base64.NewDecoder(base64.StdEncoding, file)))))))
}

// launch installs a new node that is never started, and returns its token's client.
func (s site) launch(role string) kube.Client {
	s.t.Helper()
	root := s.t.TempDir()
	rig.MustRun(s.t, s.command(root, "install", "--role", role, "--join", s.URL))
	return joiner(root)
}

func (s site) answers(code int, what string, client kube.Client, path string) {
	s.t.Helper()
	rig.Eventually(s.t, what, func() error {
		if err := client.Get(s.t.Context(), path, nil); code == http.StatusOK && err != nil || code != http.StatusOK && kube.Code(err) != code {
			return fmt.Errorf("want status %d, got %w", code, err)
		}
		return nil
	})
}

func (s site) wantStarts(want int) {
	s.t.Helper()
	for _, n := range s.Servers() {
		if n.Starts() != want {
			s.t.Errorf("%s has started %d times, want %d", n.Name, n.Starts(), want)
		}
	}
}

// wantServers waits until n's status lists the other controllers as want does.
func (s site) wantServers(n *cluster.Node, want string) {
	s.t.Helper()
	rig.Eventually(s.t, "status to list "+want, func() error {
		result := rig.Run(s.t, s.command(n.Root, "status", "--json"))
		var status report.Node
		if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
			return fmt.Errorf("%w: %s", err, result)
		}
		var servers []string
		for _, server := range status.Servers {
			if !server.Healthy {
				server.Note = "is down"
			}
			servers = append(servers, strings.TrimSpace(server.Name+" "+server.Note))
		}
		// A new controller that is alone has nothing to do, even before sync has run.
		aloneAndUnsettled := want == "" && result.Code != 0
		if strings.Join(servers, ", ") != want || aloneAndUnsettled {
			return errors.New(result.String())
		}
		return nil
	})
}

func TestK0s(t *testing.T) {
	env := []string{"K3SPKI_STORE=file:" + t.TempDir(), "K3SPKI_CLUSTER=prod"}
	s := site{cluster.New(t, cluster.Options{Distribution: "k0s"}), t, env, tf.New(t, tf.Tofu, env...)}
	s.apply("", "", "")
	s.Up(1, 0, s.controller)
	s.wantServers(s.Servers()[0], "")
	for _, name := range []string{"server-2", "server-3"} {
		n := s.AddServer(name)
		s.controller(n)
		n.Start()
	}
	all := s.Servers()
	s.wantServers(all[0], all[1].IP+" does not run sync, "+all[2].IP+" does not run sync")

	t.Log("each token opens its own door only")
	worker, controller := s.launch("agent"), joiner(all[1].Root)
	if user, err := worker.WhoAmI(t.Context()); err != nil || !slices.Contains(user.Groups, "system:bootstrappers") {
		t.Fatalf("the worker's token is %+v: %v", user, err)
	}
	crossed := controller
	crossed.URL = worker.URL
	s.answers(http.StatusUnauthorized, "the API server to refuse the controller's token", crossed, "/api")
	crossed = worker
	crossed.URL = controller.URL
	s.answers(http.StatusUnauthorized, "k0s's API to refuse the worker's token", crossed, "/v1beta1/ca")

	t.Log("everything rotates at once, the service keys by two generations")
	load, first := s.StartLoad(), s.Credentials()
	s.apply("generation = 2", "generation = 2", "generation = 2")
	s.apply("generation = 2", "generation = 3", "generation = 2")
	s.answers(http.StatusOK, "a worker that is ahead of the cluster to join", s.launch("agent"), "/api")
	syncs := []*rig.Process{s.watch(all[0]), s.watch(all[1])}
	s.await(all[:2], 3, "cannot switch to the new service keys yet: a server that does not run `k3spki sync`")
	s.awaitReport(3, "cluster_ca 2 (1|unknown) ", "service_keys 3 (1|unknown) ", "agent_token 2 (1|unknown) ")
	syncs = append(syncs, s.watch(all[2]))
	s.converge()
	s.awaitReport(0, "cluster_ca 2 2 ", `service_keys 3 3 \w+ ago 1 `, "server_token 2 2 ", "agent_token 2 2 ", "servers 3 0 0 0")
	s.wantStarts(3)
	s.answers(http.StatusUnauthorized, "the old worker token to be refused", worker, "/api")
	s.answers(http.StatusUnauthorized, "the old controller token to be refused", controller, "/v1beta1/ca")
	s.answers(http.StatusOK, "the new worker token to be accepted", s.launch("agent"), "/api")
	s.answers(http.StatusOK, "the new controller token to be accepted", s.launch("server"), "/v1beta1/ca")

	t.Log("the old service keys retire")
	load.Add("second", s.Credentials())
	load.Drop("first/pod")
	pkitest.Must(0, s.Admin().Create(t.Context(), kube.SecretsPath, kube.TokenSecret("ci", first.Pod.Token())))
	s.apply("generation = 2", "generation = 3, retire_before = 3", "generation = 2")
	s.await(all, 3, "an old key signed the token in 1 Secret (default/ci)")
	s.wantStarts(3)
	pkitest.Must(0, s.Admin().Do(t.Context(), http.MethodDelete, kube.SecretsPath+"/ci", nil, nil))
	s.converge()
	s.awaitReport(0, `service_keys 3 3 \w+ ago 3 `)
	s.wantStarts(4)
	load.Stop().Check(t)
	if down := s.MostServersDown(); down != 1 {
		t.Errorf("%d servers were down at once", down)
	}
	s.answers(http.StatusUnauthorized, "the old key's token to be refused", first.Pod, "/api")

	t.Log("new CA keys wait for the operator, who does as status says")
	s.apply("generation = 3, root_generation = 3, allow_outage = true", "generation = 3, retire_before = 3", "generation = 2")
	s.await(all, 1, "stop k0s on every node")
	s.awaitReport(1, "cluster_ca 3 2 ", "attention: .*stop k0s on every node")
	s.wantStarts(4)
	for _, sync := range syncs {
		sync.Kill()
	}
	for _, n := range all {
		n.Kill()
		pkitest.Must(0, os.Rename(n.DataPath("pki"), n.DataPath("pki.old")))
	}
	for _, n := range all {
		n.Launch()
	}
	for i, n := range all {
		n.Start()
		syncs[i] = s.watch(n)
	}
	s.converge()
	s.answers(http.StatusOK, "a worker to join under the new CA", s.launch("agent"), "/api")

	t.Log("aggregated API servers are left with the new CAs alone")
	var published struct{ Data map[string]string }
	pkitest.Must(0, s.Admin().Get(t.Context(), kube.AuthenticationPath, &published))
	for key, file := range map[string]string{"client-ca-file": "ca.crt", "requestheader-client-ca-file": "front-proxy-ca.crt"} {
		if current := pkitest.Must(os.ReadFile(all[0].DataPath("pki/" + file))); published.Data[key] != string(current) {
			t.Errorf("%s is not %s alone:\n%s", key, file, published.Data[key])
		}
	}

	t.Log("a controller that is stopped holds the others up, until it has left etcd")
	all[2].Stop()
	s.wantServers(all[0], all[1].IP+", "+all[2].IP+" is down")
	s.apply("generation = 4, root_generation = 3", "generation = 3, retire_before = 3", "generation = 2")
	s.await(all[:2], 3, "remove it from the cluster with `k0s etcd leave --peer-address "+all[2].IP+"`")
	for _, sync := range syncs {
		sync.Kill()
	}
	s.Remove(all[2])
	s.wantServers(all[0], all[1].IP)
	s.await(all[:2], 3, "restart: take the renewed CAs")
}
