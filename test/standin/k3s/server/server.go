// Package server is the "server" command: start-up, the datastore, the
// supervisor's endpoints and the few controllers that a cluster needs.
package server

import (
	"context"
	"crypto/tls"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/agent"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/bootstrap"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/config"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/listener"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

type server struct {
	*config.Node
	etcd     kube.EtcdClient
	kv       bootstrap.KV
	join     kube.Client  // the server in the join URL, on a first join
	api      kube.Client  // this server's kube-apiserver, as the supervisor
	accounts token.Passwd // read once, at start
	handler  atomic.Pointer[http.Handler]

	saving   sync.Mutex
	password string // what this process encrypts the bootstrap record with

	fail  context.CancelCauseFunc
	stops []func() // run in reverse
}

// Run runs a server until ctx ends or the server cannot go on.
func Run(ctx context.Context, node *config.Node) error {
	s := &server{Node: node}
	ctx, s.fail = context.WithCancelCause(ctx)
	defer func() {
		s.fail(nil)
		for _, stop := range slices.Backward(s.stops) {
			stop()
		}
	}()
	// k3s makes these first, so a start that is refused leaves them behind.
	for _, dir := range []string{"tls", "cred"} {
		if err := os.MkdirAll(s.ServerPath(dir), 0o700); err != nil {
			return err
		}
	}
	if s.ClusterReset {
		return s.restore(ctx)
	}
	if err := s.start(ctx); err != nil {
		return err
	}
	serverCA, err := os.ReadFile(s.ServerPath("tls/server-ca.crt"))
	if err != nil {
		return err
	}
	a := agent.Agent{
		Node: node, Token: token.Format(serverCA, "node", s.accounts["node"].Password),
		SupervisorURL: s.URL(s.SupervisorPort), APIURL: s.URL(s.APIPort),
	}
	if _, err = a.Enrol(ctx); err == nil {
		err = a.Kubelet(ctx, func() error { return s.labelNode(ctx) })
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *server) start(ctx context.Context) error {
	if err := s.fetchBootstrap(ctx); err != nil {
		return err
	}
	if err := s.prepare(); err != nil {
		return err
	}
	if !s.HasListenerTrigger() {
		_ = os.Remove(s.ServerPath("tls/" + listener.TriggerFile)) // so that it has no effect
	}
	certificate, err := listener.Open(s.tree())
	if err != nil {
		return err
	}
	open := sync.OnceValues(func() (stop func(), err error) {
		config := &tls.Config{GetCertificate: certificate.Certificate, ClientAuth: tls.RequestClientCert}
		return machine.Serve(s.ListenAddress(s.SupervisorPort), config, s)
	})
	if s.EarlyListen {
		s.handler.Store(new(s.earlyRoutes()))
		if _, err := open(); err != nil {
			return err
		}
	}
	wasReset := os.Remove(s.ServerPath(resetFlag)) == nil
	if err := s.startDatastore(ctx); err != nil {
		return err
	}
	if !s.ComparesAtStart() {
		if err := kube.WriteFile(s.stamp(), nil, 0o600); err != nil {
			return err
		}
	}
	if err := s.startAPIServer(ctx); err != nil {
		return err
	}
	if wasReset {
		if err := s.forgetOwnPassword(ctx); err != nil {
			return err
		}
	}
	share := func(ctx context.Context) error { return certificate.Sync(ctx, s.api) }
	if err := rig.Poll(ctx, machine.Logged("Sharing the listener's certificate", func() error { return share(ctx) })); err != nil {
		return err
	}
	var sharing sync.WaitGroup
	sharing.Go(func() { machine.Every(ctx, time.Second, "Sharing the listener's certificate", share) })
	// k3s watches the Secret, so its cache is current when it stops. One that
	// lacks a name would make a regenerated certificate lose to the old one.
	s.stops = append(s.stops, func() {
		sharing.Wait()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = share(last)
	})
	go machine.Every(ctx, s.NodeSweep, "Watching the nodes", s.watchNodes)
	if err := s.publish(); err != nil {
		return err
	}
	handler, err := s.routes()
	if err != nil {
		return err
	}
	s.handler.Store(&handler)
	if s.APIPort != s.SupervisorPort {
		if err := s.keep(machine.Forward(s.ListenAddress(s.APIPort), s.Address(s.innerPort()))); err != nil {
			return err
		}
	}
	return s.keep(open())
}

// keep notes how to stop something that has started.
func (s *server) keep(stop func(), err error) error {
	if err == nil {
		s.stops = append(s.stops, stop)
	}
	return err
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	handler := *s.handler.Load()
	handler.ServeHTTP(w, r)
}

// innerPort is where kube-apiserver itself listens.
func (s *server) innerPort() int { return s.APIPort + 1 }

func (s *server) logDir() string { return s.Root.Path("/var/log/" + s.Name) }

func (s *server) startAPIServer(ctx context.Context) error {
	flags := kube.K3sFlags(s.ServerPath("tls"), s.Name)
	if s.Critical.EncryptSecrets {
		flags = append(flags, "--encryption-provider-config="+s.ServerPath(bootstrap.Paths["EncryptionConfig"]))
	}
	// A flag that the user gives replaces k3s's own, even one that may be repeated.
	// See GetArgs in k3s-io/k3s, pkg/util/args.go.
	for _, arg := range s.APIServerArgs {
		name, _, _ := strings.Cut(arg, "=")
		flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--"+name+"=") })
	}
	for _, arg := range s.APIServerArgs {
		flags = append(flags, "--"+arg)
	}
	var err error
	if s.api, err = kube.ReadKubeconfig(s.ServerPath("cred/supervisor.kubeconfig")); err != nil {
		return err
	}
	command := kube.APIServerCommand(s.BindAddress, s.innerPort(), s.etcd, flags)
	p, err := machine.Launch(ctx, command, s.logDir(), func(ctx context.Context) error {
		if err := s.api.Ready(ctx); err != nil {
			return err
		}
		if err := s.api.CreateDefaultAccounts(ctx); err != nil {
			return err
		}
		return s.applyRoles(ctx)
	}, s.fail)
	if err != nil {
		return err
	}
	log.Print("Kube API server is now running")
	return s.keep(p.Kill, nil)
}
