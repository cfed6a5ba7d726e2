package k0s

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// DefaultTokenFile holds the join token, unless the service names another file.
const DefaultTokenFile = "/etc/k0s/k3spki/token"

// Setup is how k0s is set up on one node.
type Setup struct {
	Layout

	Role identity.Role
	// ServiceFile holds the service's command line. It is empty before `k0s install`.
	ServiceFile string
	// TokenFile is where the join token goes.
	TokenFile string
	// TakesToken is set if the service is given a token, by file or variable.
	TakesToken bool
	// OwnEtcd is set for a controller that runs an etcd member.
	OwnEtcd bool

	disk distro.Disk
}

// ReadSetup reads the service of a role and, on a controller, k0s.yaml. The data
// directory is dataDir, or else the service's.
func ReadSetup(disk distro.Disk, role identity.Role, dataDir string) (Setup, error) {
	service, err := distro.ReadService(disk, Spec.Services[role], "K0S_")
	if err != nil {
		return Setup{}, err
	}
	flags := map[string]string{}
	for _, flag := range service.Arguments {
		flags[flag.Name] = flag.Value
	}
	configured := path.Clean(cmp.Or(flags["data-dir"], Spec.DataDir))
	setup := Setup{
		Role: role, Layout: Layout{DataDir: cmp.Or(dataDir, configured)}, disk: disk,
		ServiceFile: service.CommandFile, TokenFile: cmp.Or(flags["token-file"], DefaultTokenFile),
		TakesToken: flags["token-file"] != "" || slices.ContainsFunc(service.Environment, func(variable distro.ServiceSetting) bool {
			return variable.Name == "token" || variable.Name == "join-token"
		}),
	}
	if setup.ServiceFile != "" && setup.DataDir != configured {
		return Setup{}, fmt.Errorf("--data-dir is %s, but %s runs k0s in %s; leave the flag out, or make them agree", dataDir, setup.ServiceFile, configured)
	}
	if role == identity.RoleServer && flags["single"] != "true" {
		setup.OwnEtcd, err = runsEtcd(disk, cmp.Or(flags["config"], flags["c"], "/etc/k0s/k0s.yaml"))
	}
	return setup, err
}

func runsEtcd(disk distro.Disk, file string) (bool, error) {
	text, err := disk.ReadIfPresent(file)
	if err != nil {
		return false, err
	}
	var config struct {
		Spec struct {
			Storage struct {
				Type string
				Etcd struct {
					External object `yaml:"externalCluster"`
				}
			}
		}
	}
	if yaml.Unmarshal([]byte(text), &config) != nil {
		// The parser's message can quote a database's password.
		return false, fmt.Errorf("%s is not a valid configuration, so k0s would not start either; see `k0s config validate`", file)
	}
	return config.Spec.Storage.Type != "kine" && config.Spec.Storage.Etcd.External == nil, nil
}

// HasRun reports whether a controller has started here, or a worker has joined.
func (s Setup) HasRun() bool {
	if s.Role != identity.RoleServer {
		return s.disk.Exists(s.KubeletConfig())
	}
	signs := []string{"pki/admin.conf", "pki/server.crt", "etcd/member", "db/state.db"}
	return slices.ContainsFunc(signs, func(name string) bool { return s.disk.Exists(path.Join(s.DataDir, name)) })
}

// HasJoined reports whether k0s is past using a join token. A controller whose
// join failed halfway has run, and has not joined.
func (s Setup) HasJoined() bool {
	return s.disk.Exists(path.Join(s.DataDir, "etcd/member/snap/db")) && s.Role == identity.RoleServer || s.HasRun() && !s.OwnEtcd
}
