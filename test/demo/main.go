// Command demo rotates the whole identity of a stand-in cluster under load, in one
// apply that waits, and shows each node as it follows. It exits 1 if the apply or
// a single request fails. `make demo-live` runs it.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const (
	servers = 3
	agents  = 3
)

const introduction = `The nodes are stand-ins for k3s, on this machine's loopback. Each server runs a real
etcd and a real kube-apiserver. Unlike k3s, a stand-in opens its port only when it is
ready, and answers every request before it stops. k3spki is the real program, with
its pauses cut to seconds.`

const configuration = `module "identity" {
  source       = "./modules/identity"
  cluster      = "demo"
  wait         = true
  wait_timeout = "15m"
  generations  = { ca = %[1]d, service_keys = %[1]d, server_token = %[1]d, agent_token = %[1]d }
}`

// briskSync takes the waits out of sync that are meant for a real cluster.
var briskSync = []string{"--interval", "2s", "--pause", "0s", "--grace", "2s", "--max-unavailable", "2"}

// A demo is a cluster, and the configuration that owns its identity.
type demo struct {
	*cluster.Cluster

	t         *rig.Standalone
	env       []string // leads to the store
	workspace *tf.Workspace
}

func main() {
	fmt.Println(introduction)
	d := &demo{t: rig.NewStandalone()}
	d.createIdentity()
	d.startCluster()
	before := d.storedIdentity()

	load := d.StartLoad()
	applyErr := d.rotate(load)
	if applyErr == nil {
		d.check(before, d.storedIdentity())
	}
	loadErr := d.sumUp(load.Stop())
	d.must(errors.Join(applyErr, loadErr))
	d.t.Exit(0)
}

func heading(format string, args ...any) { fmt.Printf("\n== "+format+"\n", args...) }

func (d *demo) must(err error) {
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *demo) createIdentity() {
	cli := tf.Tofu
	if _, err := exec.LookPath(string(cli)); err != nil {
		cli = tf.Terraform
	}
	store := "K3SPKI_STORE=file:" + d.t.TempDir()
	d.env = []string{store, "K3SPKI_CLUSTER=demo", "K3SPKI_REPORT=true"}
	d.workspace = tf.New(d.t, cli, store)
	const module = "modules/identity"
	d.must(os.CopyFS(filepath.Join(d.workspace.Dir, module), os.DirFS(filepath.Join(rig.Repository(d.t), module))))

	heading("%s apply makes the identity, before there is a cluster", cli)
	d.workspace.Write(fmt.Sprintf(configuration, 1))
	d.workspace.Init()
	printOutcome(d.workspace.Apply())
}

// printOutcome prints the last word of an apply.
func printOutcome(output string) {
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "Apply complete!") {
			fmt.Print(line)
		}
	}
}

func (d *demo) startCluster() {
	heading("%d servers and %d agents start, each with k3spki install and k3spki sync", servers, agents)
	began := time.Now()
	d.Cluster = cluster.New(d.t, cluster.Options{})
	d.Up(servers, agents, func(n *cluster.Node) { n.InstallBeforeStart(d.env) })
	for _, n := range d.Nodes() {
		sync := d.k3spki(n, "sync", "--watch", "--restart-command", n.RestartCommand())
		sync.Args = append(sync.Args, briskSync...)
		rig.Start(d.t, sync)
	}
	d.awaitReport()
	fmt.Printf("All are up after %.0f s. From now on, a pod's token and a person's certificate make ten\n", time.Since(began).Seconds())
	fmt.Println("requests a second through a balancer. No request is tried twice.")
}

func (d *demo) k3spki(n *cluster.Node, args ...string) rig.Command {
	return rig.Command{Path: rig.Build(d.t, rig.K3spki), Args: append(args, "--root", n.Root), Env: n.Env(d.env...)}
}

// awaitReport waits until the cluster says that it is settled.
func (d *demo) awaitReport() {
	rig.MustRun(d.t, d.k3spki(d.Servers()[0], "report", "--wait", rig.Patience.String()))
}

// rotate runs the one apply, and shows the nodes until it ends.
func (d *demo) rotate(load *cluster.Load) error {
	heading("One %s apply raises every generation from 1 to 2, and waits for the nodes", d.workspace.CLI)
	rotated := fmt.Sprintf(configuration, 2)
	fmt.Printf("%s\n\n", rotated)
	d.workspace.Write(rotated)

	table := d.newProgress(load)
	command := d.workspace.Command("apply", "-auto-approve")
	command.Log = filepath.Join(d.t.TempDir(), "log")
	apply := rig.Start(d.t, command)
	table.followUntil(apply.Done())
	if err := apply.Wait(); err != nil {
		return fmt.Errorf("the apply failed: %w\n%s", err, rig.Tail(command.Log))
	}
	fmt.Printf("%-5s ", table.clock(time.Now()))
	printOutcome(apply.Log())
	return nil
}

// sumUp prints the counts, and returns what is wrong with them.
func (d *demo) sumUp(load cluster.Report) error {
	down := d.MostServersDown()
	fmt.Printf("\n%d restarts, with at most %d of the %d servers down at a time.\n", len(d.Outages()), down, servers)
	fmt.Printf("%d requests, %d failed.\n", requests(load), len(load.Failures))
	if down > 1 {
		return errors.Join(errors.New("the servers lost their quorum"), load.Err())
	}
	return load.Err()
}

func requests(load cluster.Report) int {
	count := len(load.Failures)
	for _, succeeded := range load.Succeeded {
		count += succeeded
	}
	return count
}
