package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

func main() { machine.Main(run) }

// A node is the machine's settings.
type node struct {
	root          machine.Root
	name, data    string
	version       []int // minor and patch
	shortLifetime time.Duration
	stopDelay     time.Duration
	Spec          struct {
		API struct {
			Address         string
			ExternalAddress string `yaml:"externalAddress"`
			SANs            []string
			CA              lifetimes
		}
		Storage struct {
			Etcd struct {
				PeerAddress string `yaml:"peerAddress"`
				CA          lifetimes
			}
		}
	}
}

type lifetimes struct {
	CA   time.Duration `yaml:"expiresAfter"`
	Leaf time.Duration `yaml:"certificatesExpireAfter"`
}

func (n *node) pki(name string) string { return filepath.Join(n.data, "pki", name) }

func (n *node) address(port int) string { return fmt.Sprintf("%s:%d", n.Spec.API.Address, port) }

func (n *node) since(minor, patch int) bool {
	return slices.Compare(n.version, []int{minor, patch}) >= 0
}

func run(ctx context.Context, argv []string) error {
	f := pflag.NewFlagSet("k0s", pflag.ContinueOnError)
	config := f.StringP("config", "c", "/etc/k0s/k0s.yaml", "")
	data := f.String("data-dir", "/var/lib/k0s", "")
	tokenFile := f.String("token-file", "", "")
	initOnly := f.Bool("init-only", false, "")
	role := f.String("role", "worker", "")
	peer := f.String("peer-address", "", "")
	if err := f.Parse(argv[1:]); err != nil {
		return err
	}
	version := cmp.Or(os.Getenv("STANDIN_VERSION"), "v1.34.3+k0s.0")
	if f.Arg(0) == "version" {
		_, err := fmt.Println(version)
		return err
	}
	n, err := load(version, *config, *data)
	if err != nil {
		return err
	}
	switch command := strings.Join(f.Args(), " "); {
	case f.Arg(0) == "controller":
		token, err := n.readToken(f.Arg(1), os.Getenv("K0S_TOKEN"), *tokenFile)
		if err != nil {
			return err
		}
		return n.control(ctx, token, *initOnly)
	case command == "token create":
		return n.createToken(ctx, *role)
	case command == "etcd leave":
		return machine.RemoveMember(ctx, n.etcd(), func(m kube.Member) bool {
			return slices.Contains(m.PeerURLs, peerURL(cmp.Or(*peer, n.Spec.Storage.Etcd.PeerAddress)))
		})
	}
	return errors.New("no such command: the stand-in has controller, token create, etcd leave and version")
}

func load(version, config, data string) (*node, error) {
	root, err := machine.NewRoot(os.Getenv("STANDIN_ROOT"))
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	n := &node{root: root, name: cmp.Or(os.Getenv("STANDIN_HOSTNAME"), host), data: root.Path(data), version: make([]int, 2)}
	if _, err := fmt.Sscanf(version, "v1.%d.%d", &n.version[0], &n.version[1]); err != nil {
		return nil, fmt.Errorf("STANDIN_VERSION %q: %w", version, err)
	}
	if n.shortLifetime, err = time.ParseDuration(cmp.Or(os.Getenv("STANDIN_LEAF_LIFETIME"), "0")); err != nil {
		return nil, fmt.Errorf("STANDIN_LEAF_LIFETIME: %w", err)
	}
	if n.stopDelay, err = time.ParseDuration(cmp.Or(os.Getenv("STANDIN_STOP_DELAY"), "0")); err != nil {
		return nil, fmt.Errorf("STANDIN_STOP_DELAY: %w", err)
	}
	text, err := os.ReadFile(root.Path(config))
	if err == nil {
		err = yaml.Unmarshal(text, n)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("reading %s: %w", config, err)
	}
	api := &n.Spec.API
	etcd := &n.Spec.Storage.Etcd
	api.Address = cmp.Or(api.Address, "127.0.0.1")
	etcd.PeerAddress = cmp.Or(etcd.PeerAddress, api.Address)
	return n, errors.Join(machine.RequireLoopback(api.Address), machine.RequireLoopback(etcd.PeerAddress))
}
