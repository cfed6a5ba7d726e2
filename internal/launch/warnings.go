package launch

import (
	"fmt"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Warnings names the settings that pass Check and are most likely mistakes. None
// has an Argument, as the CLI would quote its line, which may hold a secret.
func (n Node) Warnings() []identity.Notice {
	var notices []identity.Notice
	add := func(title, detail string) { notices = append(notices, identity.Notice{Title: title, Detail: detail}) }
	if parsed, err := url.Parse(n.JoinURL); err == nil && n.Distribution == identity.RKE2 && parsed.Port() == "6443" {
		add("RKE2 is joined on port 9345",
			"join_url has port 6443, which is the Kubernetes API's. Unless a load balancer forwards it to 9345, no node can join there; use port 9345.")
	}
	var config struct {
		ClusterInit bool   `yaml:"cluster-init"`
		Datastore   string `yaml:"datastore-endpoint"`
	}
	readable := yaml.Unmarshal([]byte(n.Config), &config) == nil
	if readable && config.Datastore != "" && n.ElectFounder {
		add("An external datastore needs no founder",
			"config sets datastore-endpoint, so these servers hold no election. Leave elect_founder out, and their policy allows no write to the store.")
	}
	if readable && config.ClusterInit && n.JoinURL != "" {
		add("These servers do not found a cluster",
			"With join_url, a server waits for a cluster to join although config sets cluster-init. To have one of them found it, set elect_founder in place of cluster-init.")
	}
	if fault := n.unusableArgument(); fault != "" {
		add("k3spki install would refuse install_args",
			fault+" Unless the image has a newer k3spki that takes this, the node's service will not start. See `k3spki install --help`; the distribution's own flags go in config or in the image.")
	}
	return notices
}

// InstallFlags returns the flags of `k3spki install`, each with whether it takes a value.
func InstallFlags() map[string]bool {
	return map[string]bool{
		"assume-role": true, "calico": false, "certificate": true, "cluster": true, "data-dir": true, "datastore-endpoint": true,
		"dry-run": false, "elect-founder": false, "endpoint": true, "founder-timeout": true, "group": true, "join": true,
		"log-format": true, "name-prefix": true, "new-lineage": false, "node-name": true, "owner": true, "per-host-names": false,
		"profile": true, "region": true, "role": true, "root": true, "san": true, "store": true, "timeout": true,
		"token-generation": true, "trust-os": false, "validity": true,
	}
}

// unusableArgument describes the first of InstallArgs that install would not parse. It quotes no value.
func (n Node) unusableArgument() string {
	flags := InstallFlags()
	for i := 0; i < len(n.InstallArgs); i++ {
		flag, _, assigned := strings.Cut(n.InstallArgs[i], "=")
		name, long := strings.CutPrefix(flag, "--")
		switch takesValue, known := flags[name]; {
		case !long:
			return fmt.Sprintf("install_args[%d] is neither a --flag nor a flag's value.", i)
		case !known:
			return fmt.Sprintf("This release of install has no flag %.40q.", flag)
		case takesValue && !assigned:
			if i++; i == len(n.InstallArgs) {
				return fmt.Sprintf("The flag %q has no value.", flag)
			}
		}
	}
	return ""
}
