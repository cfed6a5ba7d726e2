package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

const (
	apiPort   = 6443
	innerPort = 6444
	joinPort  = 9443
	etcdPort  = 2379
)

// A controller is a node whose API server runs.
type controller struct {
	*node
	api kube.Client // with the admin.conf of this start, however old that gets
	// invocation is the identity under which this start holds its Lease.
	invocation string
}

func peerURL(address string) string { return "https://" + address + ":2380" }

func (n *node) etcd() kube.EtcdClient {
	return kube.EtcdClient{URLs: []string{"https://" + n.address(etcdPort)}, TLS: kube.NewEtcdTLS(n.pki(""), etcdCA, "apiserver-etcd-client")}
}

// control runs a controller. Without a token, one that is no etcd member
// founds a cluster of its own, whatever CAs it has.
func (n *node) control(ctx context.Context, token string, initOnly bool) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	unlock, err := n.lockInstance()
	if err != nil {
		return err
	}
	defer unlock()
	member := kube.EtcdMember{
		Name: n.name, DataDir: filepath.Join(n.data, "etcd"),
		ClientURL: n.etcd().URLs[0], PeerURL: peerURL(n.Spec.Storage.Etcd.PeerAddress),
		Client: kube.NewEtcdTLS(n.pki(""), etcdCA, "etcd/server"), Peer: kube.NewEtcdTLS(n.pki(""), etcdCA, "etcd/peer"),
	}
	if err := n.prepare(ctx, token, initOnly, &member); err != nil || initOnly {
		return err
	}
	logs := n.root.Path("/var/log/k0s")
	etcd, err := machine.Launch(ctx, member.Command(), logs, n.etcd().Ping, fail)
	if err != nil {
		return err
	}
	defer etcd.Stop()

	c := &controller{node: n, invocation: rand.Text()}
	if c.api, err = kube.ReadKubeconfig(n.pki("admin.conf")); err != nil {
		return err
	}
	c.api.URL = "https://" + n.address(innerPort)
	apiServer, err := machine.Launch(ctx, kube.APIServerCommand(n.Spec.API.Address, innerPort, n.etcd(), n.apiServerFlags()), logs, c.api.Ready, fail)
	if err != nil {
		return err
	}
	defer apiServer.Kill()
	if err := rig.Poll(ctx, func() error { return c.api.CreateDefaultAccounts(ctx) }); err != nil {
		return err
	}

	closeAPI, err := machine.Forward(n.address(apiPort), n.address(innerPort))
	if err != nil {
		return err
	}
	defer closeAPI()
	if err := c.reconcile(ctx); err != nil {
		log.Printf("Reconciling: %v", err)
	}
	defer c.releaseLease(ctx)
	closeJoinAPI, err := c.serveJoinAPI()
	if err != nil {
		return err
	}
	defer closeJoinAPI()
	log.Print("k0s is up and running")
	machine.Every(ctx, time.Second, "Reconciling", c.reconcile)
	time.Sleep(n.stopDelay)
	return context.Cause(ctx)
}

func (c *controller) reconcile(ctx context.Context) error {
	return errors.Join(c.holdLease(ctx), c.applyManifests(ctx))
}

// lockInstance keeps a second k0s from starting until the first has ended.
// See NewRuntimeConfig in k0sproject/k0s, pkg/config/runtime.go.
func (n *node) lockInstance() (unlock func(), err error) {
	dir := n.root.Path("/run/k0s")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, "k0s.yaml.lock"))
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		unlock()
		return nil, errors.New("an instance of k0s is already running")
	}
	return unlock, nil
}

func (n *node) prepare(ctx context.Context, token string, initOnly bool, member *kube.EtcdMember) error {
	var peer kube.Client
	joining := token != "" && !n.isMember()
	if joining {
		var err error
		if peer, err = decodeToken(token); err != nil {
			return err
		}
		if err := n.fetchCA(ctx, peer); err != nil {
			return err
		}
	}
	if err := n.ensureCluster(); err != nil || initOnly {
		return err
	}
	if joining {
		if err := n.joinEtcd(ctx, peer, member); err != nil {
			return err
		}
	}
	return n.ensureEtcd()
}

func (n *node) apiServerFlags() []string {
	const issuer = "https://kubernetes.default.svc"
	flags := []string{
		"--service-account-issuer=" + issuer,
		"--api-audiences=" + issuer + ",system:konnectivity-server",
		"--requestheader-allowed-names=front-proxy-client",
		"--service-cluster-ip-range=10.96.0.0/12",
	}
	for flag, file := range map[string]string{
		"tls-cert-file": "server.crt", "tls-private-key-file": "server.key",
		"client-ca-file": "ca.crt", "kubelet-certificate-authority": "ca.crt",
		"kubelet-client-certificate": "apiserver-kubelet-client.crt", "kubelet-client-key": "apiserver-kubelet-client.key",
		"service-account-key-file": "sa.pub", "service-account-signing-key-file": "sa.key",
		"requestheader-client-ca-file": "front-proxy-ca.crt",
		"proxy-client-cert-file":       "front-proxy-client.crt", "proxy-client-key-file": "front-proxy-client.key",
	} {
		flags = append(flags, "--"+flag+"="+n.pki(file))
	}
	return flags
}
