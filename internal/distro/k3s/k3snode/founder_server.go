package k3snode

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// FoundingServer implements node.Founder.
func (Driver) FoundingServer(h host.Host, finder *service.Finder, profile state.Profile) (founder.Server, error) {
	profile.Role = identity.RoleServer
	config, err := loadConfigToStart(h.Disk, finder, profile)
	return foundingServer{host: h, config: config}, err
}

// foundingServer implements founder.Server.
type foundingServer struct {
	host   host.Host
	config k3s.Config
}

func (s foundingServer) Service() string { return s.config.Command.Service }

// TokenFile is named in the drop-in, and k3s does not go on without it. See ReadFile
// in k3s-io/k3s, pkg/util/file.go.
func (s foundingServer) TokenFile() string { return s.config.TokenFile() }

func (s foundingServer) HasDatastore() bool {
	return s.host.Exists(s.config.Server("db/etcd/member/wal")) || s.host.Exists(s.config.Server("db/state.db"))
}

func (s foundingServer) Made() (dataDir string, paths []string) {
	// RKE2 runs etcd and the API server from these manifests. See PodManifestsDir in
	// rancher/rke2, pkg/executor/staticpod/spw.go.
	paths = []string{s.config.Agent("pod-manifests")}
	for _, name := range []string{"db", "cred", "tls", "agent-token", "node-token", "token"} {
		paths = append(paths, s.config.Server(name))
	}
	return s.config.DataDir, paths
}

func (s foundingServer) Listens(ctx context.Context) bool {
	return syncer.Listening(ctx, s.config.SupervisorAddress())
}

func (s foundingServer) Ready(ctx context.Context) error {
	bundle, err := s.host.Read(s.config.CA(identity.PurposeServer))
	if err != nil {
		return err
	}
	roots, err := pki.ParseCertificates(bundle)
	if err != nil {
		return err
	}
	passwords, err := s.config.Passwords(s.host.Disk)
	if err != nil {
		return err
	}
	if passwords.Agent.IsZero() {
		passwords.Agent = passwords.Server
	}
	client := supervisor.New(s.config.Program(), "https://"+s.config.SupervisorAddress(), pki.Pool(roots...))
	defer client.Close()
	return client.Ready(ctx, passwords.Agent)
}
