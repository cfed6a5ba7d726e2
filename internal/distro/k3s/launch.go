package k3s

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

func (l Layout) launch() distro.Launch {
	launch := distro.Launch{
		ElectsFounder: true,
		ConfigFile:    l.ConfigFile + ".d/50-user-data.yaml",
		CheckConfig:   checkLaunchConfig,
		Warnings:      l.launchWarnings,
	}
	if l.Distribution == identity.K3os {
		launch.OwnFormat = "k3os"
	} else {
		launch.NodeNameFile = l.NodeNameDropIn()
	}
	return launch
}

// launchFlags returns the flags that a configuration sets, under the names that
// k3s gives them. It reads every YAML document, as user data would hold them all.
func launchFlags(config string) (flags map[string]string, isValid bool) {
	if !utf8.ValidString(config) || strings.ContainsRune(config, 0) {
		return nil, false
	}
	flags = map[string]string{}
	decoder := yaml.NewDecoder(strings.NewReader(config))
	for {
		var document map[string]any
		if err := decoder.Decode(&document); err != nil {
			return flags, errors.Is(err, io.EOF)
		}
		for key, value := range document {
			name, _ := flagOfKey(key)
			_, inKey, _ := strings.Cut(key, "=")
			flags[name] += inKey
			if value != nil {
				flags[name] += fmt.Sprint(value)
			}
		}
	}
}

// checkLaunchConfig refuses a configuration that would put a secret into user
// data, or that sets what k3spki does.
func checkLaunchConfig(node distro.LaunchSettings) error {
	flags, isValid := launchFlags(node.Config)
	if !isValid {
		return errors.New("it is not a YAML map of flags; make it with yamlencode()")
	}
	sets := func(name string) bool {
		_, found := flags[name]
		return found
	}
	for _, flag := range SecretFlags {
		for _, name := range []string{flag.Name, flag.Name + "-file"} {
			if flag.IsToken && sets(name) {
				return fmt.Errorf("it sets %s, but k3spki configures the tokens; take that out", name)
			}
		}
		if flag.IsSecret(flags[flag.Name]) {
			return errExposed(flag.Name)
		}
	}
	for _, name := range []string{"server", "cluster-init"} {
		if node.ElectFounder && sets(name) {
			return fmt.Errorf("it sets %s, which the election decides; take that out", name)
		}
	}
	if node.Autoscaling && sets("node-name") {
		return errors.New("it sets node-name, but with autoscaling each node is named after its instance; take that out")
	}
	if node.JoinURL != "" && sets("server") {
		return errors.New("it sets server, which join_url would override; take that out")
	}
	return nil
}

func errExposed(flag string) error {
	return fmt.Errorf("its %s holds a secret, and anyone who may describe an instance can read user data; have the node fetch that itself", flag)
}

func (l Layout) launchWarnings(node distro.LaunchSettings) []identity.Notice {
	var notices []identity.Notice
	join, err := url.Parse(node.JoinURL)
	if err == nil && l.Distribution == identity.RKE2 && join.Port() == "6443" {
		notices = append(notices, identity.Notice{
			Title:  "RKE2 is joined on port 9345",
			Detail: "join_url has port 6443, which is the Kubernetes API's. Unless a load balancer forwards it to 9345, no node can join there; use port 9345.",
		})
	}
	flags, _ := launchFlags(node.Config) // checkLaunchConfig refuses what is not valid
	if flags["datastore-endpoint"] != "" && node.ElectFounder {
		notices = append(notices, identity.Notice{
			Title:  "An external datastore needs no founder",
			Detail: "config sets datastore-endpoint, so these servers hold no election. Leave elect_founder out, and their policy allows no write to the store.",
		})
	}
	if isOn(flags["cluster-init"]) && node.JoinURL != "" {
		notices = append(notices, identity.Notice{
			Title:  "These servers do not found a cluster",
			Detail: "With join_url, a server waits for a cluster to join although config sets cluster-init. To have one of them found it, set elect_founder in place of cluster-init.",
		})
	}
	return notices
}
