package launch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// Warnings names the settings that pass Check and are most likely mistakes. None
// has an Argument, as the CLI would quote its line, which may hold a secret.
func (n Node) Warnings() []identity.Notice {
	var notices []identity.Notice
	if warnings := n.spec().Launch.Warnings; warnings != nil {
		notices = warnings(n.settings())
	}
	if fault := n.unusableArgument(); fault != "" {
		notices = append(notices, identity.Notice{
			Title:  "k3spki install would refuse install_args",
			Detail: fault + " Unless the image has a newer k3spki that takes this, the node's service will not start. See `k3spki install --help`; the distribution's own flags go in config or in the image.",
		})
	}
	if n.electsOnUnsharedStore() {
		notices = append(notices, identity.Notice{
			Title: "A founder is elected only on a shared store",
			Detail: "The store is a directory, and each server with its own copy of it would found a cluster of its own, so install refuses the election. " +
				"If all servers mount the same directory, put K3SPKI_SHARED_STORE=true in the image's /etc/default/k3spki. Otherwise leave elect_founder out.",
		})
	}
	if n.Report && !n.Reports() {
		notices = append(notices, identity.Notice{
			Title:  "Only servers write the report",
			Detail: fmt.Sprintf("report changes nothing for the role %s. Set it on the k3spki_node of the servers, or of the etcd hosts.", n.Role),
		})
	}
	return append(notices, n.vaultWarnings()...)
}

func (n Node) electsOnUnsharedStore() bool {
	shared, err := open.IsShared(n.Store)
	saidToBeShared := slices.Contains(n.InstallArgs, "--shared-store") || slices.Contains(n.InstallArgs, "--shared-store=true")
	return n.ElectFounder && err == nil && !shared && !saidToBeShared
}

// InstallFlags returns the flags of `k3spki install`, each with whether it takes a value.
func InstallFlags() map[string]bool {
	flags := map[string]bool{}
	for _, name := range []string{"autoscaling", "calico", "dry-run", "elect-founder", "new-lineage", "per-host-names", "report", "shared-store", "trust-os", "trust-retired-ca"} {
		flags[name] = false
	}
	for _, name := range []string{
		"assume-role", "certificate", "cluster", "data-dir", "datastore-endpoint", "endpoint", "founder-timeout", "group",
		"join", "log-format", "name-prefix", "node-name", "owner", "profile", "region", "role", "root", "san", "service", "store",
		"timeout", "token-generation", "validity",
	} {
		flags[name] = true
	}
	return flags
}

// unusableArgument describes the first of InstallArgs that install would not parse. It quotes no value.
func (n Node) unusableArgument() string {
	flags := InstallFlags()
	for i := 0; i < len(n.InstallArgs); i++ {
		flag, _, assigned := strings.Cut(n.InstallArgs[i], "=")
		name, long := strings.CutPrefix(flag, "--")
		takesValue, known := flags[name]
		switch {
		case !long:
			return fmt.Sprintf("install_args[%d] is neither a --flag nor a flag's value.", i)
		case !known:
			return fmt.Sprintf("This release of install has no flag %.40q.", flag)
		case takesValue && !assigned:
			i++ // the next item is the value
			if i == len(n.InstallArgs) {
				return fmt.Sprintf("The flag %q has no value.", flag)
			}
		}
	}
	return ""
}
