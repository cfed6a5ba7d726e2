package aws_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

const (
	claimFile = "var/lib/k3spki/claim.json"
	k3sServer = "var/lib/rancher/k3s/server"
	k3sDropIn = "etc/rancher/k3s/config.yaml.d/90-k3spki.yaml"
	k3sToken  = "etc/rancher/k3s/k3spki/token"
)

// A group is servers that are installed and never started, around an address where nothing answers.
type group struct {
	t   *testing.T
	env []string
	url string
}

func newGroup(t *testing.T, env ...string) group {
	return group{t, append(env, "K3SPKI_CLUSTER=prod", "K3SPKI_SHARED_STORE=true"), "https://" + rig.Loopback(rig.FreePort(t))}
}

// server returns a root whose server would listen on an address of this test's own.
func (g group) server() string {
	root := g.t.TempDir()
	write(g.t, filepath.Join(root, "etc/rancher/k3s/config.yaml"), fmt.Sprintf("https-listen-port: %d\n", rig.FreePort(g.t)))
	return root
}

func (g group) command(args string) rig.Command { return k3spki(g.t, g.env, args) }

func (g group) install(root, args string) rig.Command {
	return g.command("install --role server --elect-founder --join " + g.url + " --root " + root + " " + args)
}

// waits checks that a server says why it does not start, and then ends it.
func (g group) waits(c rig.Command, phrases ...string) {
	g.t.Helper()
	p := rig.Start(g.t, c)
	p.Await(g.t, "install to say why it waits", func() error { return contains(p.Log(), phrases...) })
	p.Kill()
}

// started leaves what a server leaves that has created or joined a datastore.
func started(t *testing.T, root string) {
	write(t, filepath.Join(root, k3sServer, "db/etcd/member/wal/0.wal"), "data")
}

func TestOneOfManyFounds(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*testing.T) []string{
		"moto": func(t *testing.T) []string {
			aws := moto.New(t)
			newIdentity(t, "k3s", aws.Env()...)
			// No claim is written until every server has seen none and made its own.
			all, left := make(chan struct{}), 6
			aws.Inject(moto.Rule{Action: "CreateSecret", Before: func(moto.Call) {
				select {
				case <-all:
				case <-t.Context().Done():
				}
			}, When: func(moto.Call) bool {
				if left--; left == 0 {
					close(all)
				}
				return true
			}})
			aws.Inject(moto.Rule{Action: "CreateSecret", Times: 2, Fault: moto.LoseReply})
			return aws.Env()
		},
		"vault":     racingOnVault,
		"directory": func(t *testing.T) []string { return []string{"K3SPKI_STORE=" + directoryIdentity(t, identity.K3s)} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, setUp(t)...)
			servers := map[string]*rig.Process{}
			for range 6 {
				root := g.server()
				servers[root] = rig.Start(t, g.install(root, "--timeout 10m"))
			}
			founders := 0
			for root, p := range servers {
				rig.Eventually(t, "a server to found or wait", func() error {
					if !p.Running() {
						return nil
					}
					return contains(p.Log(), "is being founded by")
				})
				switch dropIn := read(root, k3sDropIn); {
				case p.Running() && dropIn == "":
				case !p.Running() && p.Wait() == nil && strings.Contains(dropIn, "cluster-init: true") && !strings.Contains(dropIn, "server:"):
					founders++
				default:
					t.Errorf("a server neither founds nor waits:\n%s%s", dropIn, p.Log())
				}
			}
			if founders != 1 {
				t.Errorf("%d servers found the cluster", founders)
			}
		})
	}
}

func TestConfirmWithoutAServiceManagerClaimsNoStop(t *testing.T) {
	t.Parallel()
	g := newGroup(t, "K3SPKI_STORE="+directoryIdentity(t, identity.K3s))
	root := g.server()
	want(t, g.install(root, "--founder-timeout 3s"), 0)
	confirm := g.command("founder confirm --root " + root)
	said := want(t, confirm, 1, "give --restart-command", "was not marked founded by", "If it runs, stop it by hand").Stderr
	said += want(t, confirm, 1, "waits for `k3spki install`").Stderr
	if strings.Contains(said, "was stopped") || read(root, k3sToken) != "" {
		t.Errorf("the server could start again, or is said to be stopped:\n%s", said)
	}
}

func TestALostClaimNeverRevives(t *testing.T) {
	t.Parallel()
	spec := directoryIdentity(t, identity.K3s)
	g := newGroup(t, "K3SPKI_STORE="+spec)
	first, second := g.server(), g.server()
	want(t, g.install(first, "--dry-run"), 0, "would write")
	want(t, g.command("founder"), 0, "no founder on record")
	want(t, g.install(first, "--founder-timeout 3s"), 0)
	started(t, first)

	confirm := g.command("founder confirm --root " + first)
	confirm.Args = append(confirm.Args, "--restart-command", `echo "$K3SPKI_SERVICE" >>restarted`)
	confirm.Dir = first
	want(t, confirm, 1, "this server was stopped", "was not marked founded by")
	want(t, confirm, 1, "waits for `k3spki install`")
	if read(first, "restarted") != "k3s\n" || read(first, k3sToken) != "" {
		t.Fatal("the server was not stopped once, or could start again")
	}

	// It needs the store, unlike a member, and also when the flag is gone.
	dir := strings.TrimPrefix(spec, "file:")
	write(t, filepath.Join(first, k3sToken), "left over")
	must(t, os.Rename(dir, dir+".away"))
	want(t, g.command("install --elect-founder=false --timeout 1s --root "+first), 1)
	must(t, os.Rename(dir+".away", dir))

	want(t, g.install(second, ""), 0, "this server founds the cluster")
	want(t, g.install(second, ""), 0, "nothing to change")
	g.waits(g.command("install --elect-founder=false --root "+first), "lost its claim", "is being founded by")
	if read(first, k3sServer, "db/etcd/member/wal/0.wal")+read(first, claimFile)+read(first, k3sToken) != "" ||
		read(first, "var/lib/rancher/k3s/abandoned-claim-1/db/etcd/member/wal/0.wal") != "data" {
		t.Error("the first datastore was not set aside")
	}
}

func TestOnlyAResetFoundsAgain(t *testing.T) {
	t.Parallel()
	spec := directoryIdentity(t, identity.RKE2)
	g := newGroup(t, "K3SPKI_STORE="+spec)
	root := g.server()
	want(t, g.command("founder mark --cluster typo"), 1, "does not exist")
	want(t, g.command("founder mark"), 0, "was marked founded")
	g.waits(g.install(root, ""), "will only join", "founder reset", "no server answers")

	write(t, filepath.Join(strings.TrimPrefix(spec, "file:"), "k3spki/prod/founder.json"), "{}")
	want(t, g.install(root, ""), 1, "is damaged")

	reset := g.command("founder reset")
	want(t, reset, 1, "not confirmed")
	reset.Stdin = "prod\n"
	want(t, reset, 0, "may be founded again")
	want(t, g.install(root, ""), 0, "this server founds the cluster")
	if dropIn := read(root, "etc/rancher/rke2/config.yaml.d/90-k3spki.yaml"); dropIn == "" || strings.Contains(dropIn, "server:") || strings.Contains(dropIn, "cluster-init") {
		t.Errorf("RKE2's founder has\n%s", dropIn)
	}
	want(t, g.command("founder mark"), 1, "is being founded by")
}

func TestAClusterThatExistsIsNotFounded(t *testing.T) {
	t.Parallel()
	aws := moto.New(t)
	w := newIdentity(t, "k3s", aws.Env()...)
	g := newGroup(t, aws.Env()...)
	member := g.server()
	want(t, g.command("install --role server --root "+member), 0)
	started(t, member)
	write(t, filepath.Join(member, k3sServer, "token"), read(member, k3sToken))

	imported := newGroup(t, "K3SPKI_STORE=file:"+t.TempDir())
	want(t, imported.command("import --root "+member), 0)
	imported.waits(imported.install(imported.server(), ""), "taken to exist")
	w.Apply("-var", "generation=2")
	g.waits(g.install(g.server(), ""), "taken to exist")

	// A member that is given the flag marks the cluster, and never depends on that.
	denied := aws.Inject(moto.Rule{Secret: "k3spki/prod/founder", Fault: moto.Deny})
	want(t, g.install(member, ""), 0, "starts from its datastore")
	denied.Remove()
	want(t, g.install(member, ""), 0, "marking the cluster founded")
	aws.ResetCalls()
	if want(t, g.install(member, ""), 0); len(aws.Calls()) != 5 {
		t.Errorf("an ordinary install made these calls: %v", aws.Calls())
	}
}

func TestWhatElectsNoFounder(t *testing.T) {
	t.Parallel()
	g := newGroup(t, "K3SPKI_STORE="+directoryIdentity(t, identity.K3s))
	root := g.server()
	want(t, g.command("install --role server --elect-founder --root "+root), 2, "needs --join")
	want(t, g.install(root, "--role agent"), 2, "only servers")
	write(t, filepath.Join(root, "etc/rancher/k3s/config.yaml"), "cluster-init: true\n")
	want(t, g.install(root, ""), 1, "config.yaml sets cluster-init")
	write(t, filepath.Join(root, "etc/rancher/k3s/config.yaml"), "datastore-endpoint: "+g.url+"\n")
	want(t, g.install(root, ""), 0)
	want(t, g.command("founder"), 0, "no founder on record")
	want(t, g.command("founder confirm --root "+root), 0, "holds no claim")
}
