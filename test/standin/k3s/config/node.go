package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

// A Node is the configuration of "server" or "agent". Paths are under the root.
type Node struct {
	Program
	IsServer bool

	Data, JoinURL, Token string
	// HasPlainToken is set if the token was given itself, and not only as a file.
	HasPlainToken         bool
	NodeName, NodeIP      string
	BindAddress           string
	listensEverywhere     bool
	BalancerPort          int
	Labels                []string
	tokenFile, configFile string

	AgentToken, agentTokenFile string
	AdvertiseAddress           string
	APIPort, SupervisorPort    int
	SANs, APIServerArgs        []string
	ClusterInit, ClusterReset  bool
	RestorePath                string
	Datastore                  string
	DatastoreTLS               kube.EtcdTLS
	Critical                   Critical
}

// Critical holds the settings on which all servers must agree.
type Critical struct {
	ClusterCIDR, ServiceCIDR, ClusterDNS, FlannelBackend string
	EncryptSecrets                                       bool
}

// ServerPath returns a path in the server directory.
func (n *Node) ServerPath(name string) string { return filepath.Join(n.Data, "server", name) }

// AgentPath returns a path in the agent directory.
func (n *Node) AgentPath(name string) string { return filepath.Join(n.Data, "agent", name) }

// Address returns the node's own address with a port.
func (n *Node) Address(port int) string { return net.JoinHostPort(n.BindAddress, strconv.Itoa(port)) }

// ListenAddress is where the supervisor or the kubelet listens. In a guest that
// is every address, unless bind-address names one.
func (n *Node) ListenAddress(port int) string {
	if n.listensEverywhere {
		return ":" + strconv.Itoa(port)
	}
	return n.Address(port)
}

// URL is [Node.Address] as an HTTPS URL.
func (n *Node) URL(port int) string { return "https://" + n.Address(port) }

func (n *Node) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet(n.Name, pflag.ContinueOnError)
	f.StringVarP(&n.configFile, "config", "c", "", "")
	f.StringVarP(&n.Data, "data-dir", "d", "", "")
	f.StringVarP(&n.JoinURL, "server", "s", n.Env("URL"), "")
	f.StringVarP(&n.Token, "token", "t", n.Env("TOKEN"), "")
	f.StringVar(&n.tokenFile, "token-file", n.Env("TOKEN_FILE"), "")
	f.StringVar(&n.NodeName, "node-name", n.Env("NODE_NAME"), "")
	f.StringVarP(&n.NodeIP, "node-ip", "i", "", "")
	f.StringVar(&n.BindAddress, "bind-address", "", "")
	f.IntVar(&n.BalancerPort, "lb-server-port", 0, "")
	f.StringSliceVar(&n.Labels, "node-label", nil, "")
	f.Bool("debug", false, "")
	ignore(f, "node-taint", "node-external-ip", "kubelet-arg", "kube-proxy-arg", "flannel-iface", "snapshotter")
	if !n.IsServer {
		return f
	}
	f.StringVar(&n.AgentToken, "agent-token", n.Env("AGENT_TOKEN"), "")
	f.StringVar(&n.agentTokenFile, "agent-token-file", n.Env("AGENT_TOKEN_FILE"), "")
	f.BoolVar(&n.ClusterReset, "cluster-reset", false, "")
	f.StringVar(&n.RestorePath, "cluster-reset-restore-path", "", "")
	f.StringVar(&n.AdvertiseAddress, "advertise-address", "", "")
	f.StringSliceVar(&n.SANs, "tls-san", nil, "")
	f.StringArrayVar(&n.APIServerArgs, "kube-apiserver-arg", nil, "")
	f.StringVar(&n.Datastore, "datastore-endpoint", n.Env("DATASTORE_ENDPOINT"), "")
	f.StringVar(&n.DatastoreTLS.CAFile, "datastore-cafile", n.Env("DATASTORE_CAFILE"), "")
	f.StringVar(&n.DatastoreTLS.CertFile, "datastore-certfile", n.Env("DATASTORE_CERTFILE"), "")
	f.StringVar(&n.DatastoreTLS.KeyFile, "datastore-keyfile", n.Env("DATASTORE_KEYFILE"), "")
	f.StringVar(&n.Critical.ClusterCIDR, "cluster-cidr", "10.42.0.0/16", "")
	f.StringVar(&n.Critical.ServiceCIDR, "service-cidr", "10.43.0.0/16", "")
	f.StringVar(&n.Critical.ClusterDNS, "cluster-dns", "10.43.0.10", "")
	ignore(f, "disable", "write-kubeconfig", "write-kubeconfig-mode", "etcd-arg", "kube-controller-manager-arg", "kube-scheduler-arg")
	if n.IsRKE2() {
		n.APIPort, n.SupervisorPort, n.ClusterInit, n.Critical.EncryptSecrets = 6443, n.DefaultSupervisorPort(), true, true
		return f
	}
	f.IntVar(&n.APIPort, "https-listen-port", 6443, "")
	f.IntVar(&n.SupervisorPort, "supervisor-port", 0, "")
	f.BoolVar(&n.ClusterInit, "cluster-init", n.Env("CLUSTER_INIT") == "true", "")
	f.BoolVar(&n.Critical.EncryptSecrets, "secrets-encryption", false, "")
	f.StringVar(&n.Critical.FlannelBackend, "flannel-backend", "vxlan", "")
	return f
}

// ignore accepts flags that change nothing the stand-in does.
func ignore(f *pflag.FlagSet, names ...string) {
	for _, name := range names {
		f.StringArray(name, nil, "")
	}
}

// Load reads a node's configuration. Arguments beat files, files beat the
// environment, and a token file beats a token wherever either is set.
func Load(ctx context.Context, p Program, isServer bool, args []string) (*Node, error) {
	n := &Node{Program: p, IsServer: isServer}
	if err := n.flags().Parse(args); err != nil {
		return nil, err
	}
	settings, err := readFiles(p.Root.Path(cmp.Or(p.Env("CONFIG_FILE"), n.configFile, p.Etc("config.yaml"))))
	if err != nil {
		return nil, err
	}
	flags := n.flags()
	var fromFiles []string
	for key, values := range settings {
		if isServer && flags.Lookup(key) == nil {
			log.Printf("Unknown flag --%s found in config.yaml, skipping", key)
			continue
		}
		for _, value := range values {
			fromFiles = append(fromFiles, "--"+key+"="+value)
		}
	}
	if err := flags.Parse(append(fromFiles, args...)); err != nil {
		return nil, err
	}
	return n, n.complete(ctx)
}

func (n *Node) complete(ctx context.Context) error {
	n.Data = n.DataDir(n.Data)
	for _, path := range []*string{&n.RestorePath, &n.DatastoreTLS.CAFile, &n.DatastoreTLS.CertFile, &n.DatastoreTLS.KeyFile} {
		*path = n.Root.Path(*path)
	}
	host, _ := os.Hostname()
	n.NodeName = strings.ToLower(cmp.Or(n.NodeName, host))
	n.listensEverywhere = n.BindAddress == "" && machine.InGuest()
	n.BindAddress = cmp.Or(n.BindAddress, n.NodeIP, machine.OwnAddress())
	n.NodeIP = cmp.Or(n.NodeIP, n.BindAddress)
	n.SupervisorPort = cmp.Or(n.SupervisorPort, n.APIPort)
	n.HasPlainToken = n.Token != ""
	return errors.Join(
		machine.RequireLoopback(n.BindAddress),
		readToken(ctx, n.Root.Path(n.tokenFile), &n.Token),
		readToken(ctx, n.Root.Path(n.agentTokenFile), &n.AgentToken))
}

// readToken waits four minutes for a file that is missing. An empty one
// leaves no token at all.
func readToken(ctx context.Context, path string, token *string) error {
	if path == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 4*time.Minute)
	defer cancel()
	for {
		data, err := os.ReadFile(path)
		if !errors.Is(err, os.ErrNotExist) {
			*token = strings.TrimSpace(string(data))
			return err
		}
		log.Printf("Waiting for file %q to be available", path)
		if !machine.Sleep(ctx, 2*time.Second) {
			return fmt.Errorf("timeout while trying to read %s", path)
		}
	}
}
