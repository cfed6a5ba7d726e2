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
	// Command is how the node's service runs.
	Command distro.Command
	// ServiceFile holds the service's command line. It is empty before `k0s install`.
	ServiceFile string
	// TokenFile is where the join token goes.
	TokenFile string
	// TakesToken is set if the service is given a token, by file, argument or variable.
	TakesToken bool
	// OwnEtcd is set for a controller that runs an etcd member.
	OwnEtcd bool

	disk distro.Disk
}

// ReadSetup joins a service's flags with, on a controller, k0s.yaml. The data
// directory is dataDir, or else the service's. With a distro.UnknownFlagsError it
// also returns what is known.
func ReadSetup(disk distro.Disk, command distro.Command, dataDir string) (Setup, error) {
	dirFlag, _ := command.Flag("data-dir")
	tokenFlag, hasTokenFile := command.Flag("token-file")
	configured := cmp.Or(command.Path(dirFlag.Value), Spec.DataDir)
	setup := Setup{
		Layout:      Layout{DataDir: cmp.Or(dataDir, configured)},
		Role:        command.Role,
		Command:     command,
		ServiceFile: command.File,
		TokenFile:   cmp.Or(command.Path(tokenFlag.Value), DefaultTokenFile),
		TakesToken:  hasTokenFile || len(GivenTokens(command)) > 0,
		disk:        disk,
	}
	isCovered := command.Covers(Spec.TLSPath(configured, ""))
	knowsDir := command.File != "" && command.Doubt == "" && !dirFlag.Computed && !isCovered
	if knowsDir && setup.DataDir != configured {
		return Setup{}, fmt.Errorf("--data-dir is %s, but %s runs k0s in %s; leave the flag out, or make them agree", dataDir, setup.ServiceFile, configured)
	}
	single, _ := command.Flag("single")
	if setup.Role == identity.RoleServer && single.Value != "true" {
		var err error
		setup.OwnEtcd, err = runsEtcd(disk, setup.configFile())
		if err != nil {
			return setup, err
		}
	}
	if setup.HasRun() {
		// What has run here shows that these are the node's paths.
		return setup, nil
	}
	return setup, checkPaths(command, dataDir != "", isCovered)
}

func (s Setup) configFile() string {
	flag, _ := s.Command.Flag("config", "c")
	return cmp.Or(s.Command.Path(flag.Value), "/etc/k0s/k0s.yaml")
}

// checkPaths fails if the service may use other files than its known flags name.
func checkPaths(command distro.Command, dataDirGiven, isCovered bool) error {
	dirFlag, _ := command.Flag("data-dir")
	tokenFlag, _ := command.Flag("token-file")
	unknown := distro.UnknownFlagsError{Command: command, WayOut: "give its data directory with --data-dir"}
	switch {
	case tokenFlag.Computed:
		unknown.Reason = "its token file is only named when it starts"
		unknown.WayOut = "start it with --token-file " + DefaultTokenFile
	case dataDirGiven:
		return nil
	case command.Doubt != "":
		unknown.Reason = command.Doubt
	case dirFlag.Computed:
		unknown.Reason = "its data directory is only worked out when it starts"
	case isCovered:
		unknown.Reason = "it mounts another directory over its data directory"
	default:
		return nil
	}
	return unknown
}

// GivenTokens returns the join tokens that a service has as its argument or in a variable.
func GivenTokens(command distro.Command) []distro.Setting {
	var tokens []distro.Setting
	for _, setting := range slices.Concat(command.Flags, command.Environment) {
		holdsToken := setting.Name == "" || setting.Name == "K0S_TOKEN" || setting.Name == "K0S_JOIN_TOKEN"
		if holdsToken && (setting.Value != "" || setting.Computed) {
			tokens = append(tokens, setting)
		}
	}
	return tokens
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
	isEtcdMember := s.Role == identity.RoleServer && s.disk.Exists(path.Join(s.DataDir, "etcd/member/snap/db"))
	hasRunWithoutEtcd := s.HasRun() && !s.OwnEtcd
	return isEtcdMember || hasRunWithoutEtcd
}
