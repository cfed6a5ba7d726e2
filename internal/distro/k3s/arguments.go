package k3s

import (
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// passedOn has the settings whose items go to a component as flags.
var passedOn = []distro.Argument{
	{Setting: "kube-apiserver-arg", Component: distro.APIServer},
	{Setting: "kube-controller-manager-arg", Component: distro.ControllerManager},
	{Setting: "kube-controller-arg", Component: distro.ControllerManager},
	{Setting: "kube-scheduler-arg", Component: distro.OtherComponent},
	{Setting: "kube-cloud-controller-manager-arg", Component: distro.OtherComponent},
	{Setting: "kube-cloud-controller-arg", Component: distro.OtherComponent},
	{Setting: "etcd-arg", Component: distro.EtcdMember},
}

// passedOnByAgents is passedOn for what every node runs.
var passedOnByAgents = []distro.Argument{
	{Setting: "kubelet-arg", Component: distro.Kubelet},
	{Setting: "kube-proxy-arg", Component: distro.OtherComponent},
}

// fileSettings are a server's own settings that name a certificate or a key.
var fileSettings = []string{"datastore-cafile", "datastore-certfile", "datastore-keyfile", "etcd-s3-endpoint-ca"}

// Arguments lists what the user passes to the node's components, and the node's
// own settings that name a certificate or a key.
func (c Config) Arguments(server bool) []distro.Argument {
	var arguments []distro.Argument
	carriers := passedOnByAgents
	if server {
		carriers = slices.Concat(passedOn, passedOnByAgents)
		arguments = c.fileArguments()
	}
	for _, carrier := range carriers {
		arguments = append(arguments, c.itemsOf(carrier)...)
	}
	return arguments
}

func (c Config) fileArguments() []distro.Argument {
	var arguments []distro.Argument
	for _, name := range fileSettings {
		if all := c.SetElsewhere(name); len(all) > 0 {
			file := all[len(all)-1].File
			arguments = append(arguments, distro.Argument{Component: distro.Itself, Name: name, Value: c.Get(name), File: file})
		}
	}
	return arguments
}

// itemsOf returns the items of a list. A later file replaces the list, or repeats
// it if its key ends in "+". Each flag on the command line adds an item.
func (c Config) itemsOf(carrier distro.Argument) []distro.Argument {
	var items []distro.Argument
	for _, setting := range c.SetElsewhere(carrier.Setting) {
		carrier.File = setting.File
		if setting.Computed {
			unknown := carrier
			unknown.Computed = true
			items = append(items, unknown)
			continue
		}
		given := carrier.With(strings.Split(setting.Value, ","))
		if setting.Origin == FromCommandLine {
			items = append(items, given...)
			continue
		}
		for i := range min(len(items), len(given)) {
			if given[i].Name == items[i].Name && given[i].Value == items[i].Value {
				given[i].File = items[i].File
			}
		}
		items = given
	}
	return items
}

// DerivedFiles lists what a start makes from the CAs and keys, beside the leaves.
// An argument that names one of them changes nothing that k3spki looks after.
func (l Layout) DerivedFiles() []string {
	return []string{
		l.TLS("service.current.key"), l.TLS("server-ca.nochain.crt"), l.TLS("client-ca.nochain.crt"),
		l.Server("cred") + "/",
		l.Agent("kubelet.kubeconfig"), l.Agent("kubeproxy.kubeconfig"),
	}
}
