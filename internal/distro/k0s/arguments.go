package k0s

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Components is what the user has told k0s about the programs that it runs.
type Components struct {
	Arguments []distro.Argument
	// JoinPort is that of k0s's own API.
	JoinPort string
}

// extra is the two ways in which k0s.yaml passes flags to a component.
// See k0sproject/k0s, pkg/component/controller/etcd.go.
type extra struct {
	ExtraArgs map[string]string `yaml:"extraArgs"`
	RawArgs   []string          `yaml:"rawArgs"`
}

// componentsFile is the part of k0s.yaml that can name a certificate or a key.
type componentsFile struct {
	Spec struct {
		API struct {
			Extra    extra  `yaml:",inline"`
			JoinPort string `yaml:"k0sApiPort"`
		}
		ControllerManager extra `yaml:"controllerManager"`
		Scheduler         extra
		Storage           struct {
			Kine extra
			Etcd struct {
				Extra    extra          `yaml:",inline"`
				External map[string]any `yaml:"externalCluster"`
			}
		}
	}
}

// Components reads the service's flags and, on a controller, k0s.yaml.
func (s Setup) Components() (Components, error) {
	found := Components{Arguments: s.passedBy("kubelet-extra-args", distro.Kubelet)}
	if s.Role != identity.RoleServer {
		return found, nil
	}
	text, err := s.disk.ReadIfPresent(s.configFile())
	if err != nil {
		return Components{}, err
	}
	var config componentsFile
	if yaml.Unmarshal([]byte(text), &config) != nil {
		// The parser's message can quote a database's password.
		return Components{}, fmt.Errorf("%s is not a valid configuration, so k0s would not start either; see `k0s config validate`", s.configFile())
	}
	spec := config.Spec
	found.JoinPort = cmp.Or(spec.API.JoinPort, "9443")
	found.Arguments = slices.Concat(
		s.argumentsIn("spec.api", distro.APIServer, spec.API.Extra),
		s.argumentsIn("spec.controllerManager", distro.ControllerManager, spec.ControllerManager),
		s.argumentsIn("spec.scheduler", distro.OtherComponent, spec.Scheduler),
		s.argumentsIn("spec.storage.etcd", distro.EtcdMember, spec.Storage.Etcd.Extra),
		s.argumentsIn("spec.storage.kine", distro.Itself, spec.Storage.Kine),
		s.externalEtcdFiles(spec.Storage.Etcd.External),
		s.passedBy("kube-controller-manager-extra-args", distro.ControllerManager),
		found.Arguments,
	)
	return found, nil
}

// passedBy returns the flags that one flag of the service holds.
func (s Setup) passedBy(flag string, component distro.Component) []distro.Argument {
	setting, _ := s.Command.Flag(flag)
	carrier := distro.Argument{Component: component, Setting: "--" + flag, File: setting.File, Computed: setting.Computed}
	if carrier.Computed {
		return []distro.Argument{carrier}
	}
	return carrier.With(strings.Fields(setting.Value))
}

func (s Setup) argumentsIn(section string, component distro.Component, given extra) []distro.Argument {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(given.ExtraArgs)) {
		words = append(words, name+"="+given.ExtraArgs[name])
	}
	named := distro.Argument{Component: component, Setting: section + ".extraArgs", File: s.configFile()}
	raw := distro.Argument{Component: component, Setting: section + ".rawArgs", File: s.configFile()}
	return append(named.With(words), raw.With(given.RawArgs)...)
}

func (s Setup) externalEtcdFiles(external map[string]any) []distro.Argument {
	var words []string
	for _, name := range []string{"caFile", "clientCertFile", "clientKeyFile"} {
		file, _ := external[name].(string)
		words = append(words, name+"="+file)
	}
	carrier := distro.Argument{Component: distro.Itself, Setting: "spec.storage.etcd.externalCluster", File: s.configFile()}
	return carrier.With(words)
}

// Value returns what a component's flag was last set to, or "".
func (c Components) Value(component distro.Component, name string) string {
	for _, argument := range slices.Backward(c.Arguments) {
		if argument.Component == component && argument.Name == name {
			return argument.Value
		}
	}
	return ""
}
