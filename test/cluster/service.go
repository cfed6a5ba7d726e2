package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const managerPort = 8080

// restartClient asks the service manager, which runs in the test, for a restart.
var restartClient = rig.Program{Name: "standin-restart", Dir: "test/cluster/restart"}

func (c *Cluster) startManager() {
	c.manager = "http://" + c.address(managerPort)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		nodes, err := c.Nodes(), errors.New("no such node")
		if i := slices.IndexFunc(nodes, func(n *Node) bool { return r.URL.Path == "/"+n.IP }); i >= 0 {
			err = nodes[i].restartForManager()
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})}
	l := c.listen(managerPort)
	go func() { _ = server.Serve(l) }()
}

// RestartCommand returns the path of a program that restarts the node's service
// and ignores its arguments. Like systemctl with k3s's unit, it returns when the
// node is ready or has failed to start, and killing it does not stop the restart.
// With k0s's unit it returns as soon as the process runs.
func (n *Node) RestartCommand() string { return n.Path(binDir + "/restart-node") }

func (n *Node) installRestartCommand() {
	client := strings.ReplaceAll(rig.Build(n.cluster.t, restartClient), "'", `'\''`)
	script := fmt.Sprintf("#!/bin/sh\nexec '%s' %s/%s\n", client, n.cluster.manager, n.IP)
	n.must(kube.WriteFile(n.RestartCommand(), []byte(script), 0o700))
}

func (n *Node) restartForManager() error {
	if n.cluster.distro.notifies {
		return n.TryRestart()
	}
	n.job.Lock()
	n.halt((*rig.Process).Stop)
	if err := n.launch(n.cluster.t.Context()); err != nil {
		n.job.Unlock()
		return err
	}
	go func() {
		defer n.job.Unlock()
		ctx, cancel := context.WithTimeout(n.cluster.t.Context(), rig.Patience)
		defer cancel()
		_ = n.await(ctx) // a failure shows as an outage that never ends
	}()
	return nil
}

// Start starts the service and waits until the node is ready.
func (n *Node) Start() {
	n.cluster.t.Helper()
	n.must(n.TryStart())
}

// Restart stops the service, starts it and waits until the node is ready.
func (n *Node) Restart() {
	n.cluster.t.Helper()
	n.must(n.TryRestart())
}

// TryStart is [Node.Start] for any goroutine, and for a start that may fail.
// The error ends with the node's log. A service that neither ends nor gets
// ready, such as a refused agent, takes [rig.Patience] and is left running.
func (n *Node) TryStart() error {
	n.job.Lock()
	defer n.job.Unlock()
	return n.start()
}

// TryRestart is to [Node.Restart] what [Node.TryStart] is to [Node.Start].
func (n *Node) TryRestart() error {
	n.job.Lock()
	defer n.job.Unlock()
	n.halt((*rig.Process).Stop)
	return n.start()
}

// Launch starts the service without waiting for it. Watch [Node.Log] to see
// why it does not get ready, or call [Node.Start] to wait after all.
func (n *Node) Launch() {
	n.cluster.t.Helper()
	n.job.Lock()
	defer n.job.Unlock()
	n.must(n.launch(n.cluster.t.Context()))
}

// Stop stops the service with SIGTERM.
func (n *Node) Stop() {
	n.job.Lock()
	defer n.job.Unlock()
	n.halt((*rig.Process).Stop)
}

// Kill ends the service and its children at once, like a power cut.
func (n *Node) Kill() {
	n.job.Lock()
	defer n.job.Unlock()
	n.halt((*rig.Process).Kill)
}

// Running reports whether the service is alive and not being stopped.
func (n *Node) Running() bool {
	p := n.process.Load()
	return p != nil && p.Running()
}

// Starts returns how often the service's process has been started.
func (n *Node) Starts() int { return int(n.starts.Load()) }

func (n *Node) halt(end func(*rig.Process)) {
	if p := n.process.Swap(nil); p != nil {
		n.cluster.markDown(n)
		end(p)
	}
}

func (n *Node) start() error {
	ctx, cancel := context.WithTimeout(n.cluster.t.Context(), rig.Patience)
	defer cancel()
	for {
		err := n.launch(ctx)
		if err == nil {
			err = n.await(ctx)
		}
		if err == nil {
			return nil
		}
		if !n.Respawn || ctx.Err() != nil {
			return fmt.Errorf("the service did not start: %w\n%s", err, rig.Tail(n.log))
		}
		time.Sleep(time.Second)
	}
}

func (n *Node) await(ctx context.Context) error {
	p := n.process.Load()
	if err := p.Poll(ctx, func() error { return n.ready(ctx) }); err != nil {
		return err
	}
	n.cluster.markUp(n)
	go n.watch(p)
	return nil
}

// watch records an outage for a service that ends by itself.
func (n *Node) watch(p *rig.Process) {
	<-p.Done()
	n.job.Lock()
	defer n.job.Unlock()
	if n.process.Load() == p {
		n.halt((*rig.Process).Kill)
	}
}

func (n *Node) launch(ctx context.Context) error {
	if n.Running() || ctx.Err() != nil {
		return ctx.Err()
	}
	env := n.Env(n.ServiceEnv...)
	if len(n.PreStart) > 0 {
		hook, err := rig.Launch(rig.Command{Path: n.PreStart[0], Args: n.PreStart[1:], Env: env, Log: n.log})
		if err == nil {
			defer context.AfterFunc(ctx, hook.Kill)()
			err = hook.Wait()
		}
		if err != nil {
			return fmt.Errorf("running PreStart: %w", err)
		}
	}
	args := append(n.cluster.distro.arguments(n), n.Args...)
	p, err := rig.Launch(rig.Command{Path: n.Binary(), Args: args, Env: env, Log: n.log})
	if err != nil {
		return err
	}
	n.process.Store(p)
	n.starts.Add(1)
	return nil
}

// cleanUp waits for the children too, which may still write under the root.
func (n *Node) cleanUp() {
	n.job.Lock()
	defer n.job.Unlock()
	if p := n.process.Load(); p != nil {
		p.Kill()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = rig.Poll(ctx, func() error {
		if rig.Listening(n.Address(EtcdPort))() == nil {
			return errors.New("etcd is still there")
		}
		return nil
	})
	if t := n.cluster.t; t.Failed() {
		t.Logf("end of the log of %s:\n%s", n.Name, rig.Tail(n.log))
	}
}
