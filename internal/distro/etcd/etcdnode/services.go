package etcdnode

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
)

// localService is a service that runs etcd on this host.
type localService struct {
	etcd.Config

	name string
	use  distro.Use
	// mayMovePaths is set if a path may mean another file to the service than to us.
	mayMovePaths bool
}

// localServices is the members that a host runs on its files.
type localServices struct {
	// name and endpoint are those of the host's own member.
	name, endpoint string
	// siblings has the others, such as the one in which Kubespray keeps events.
	// See kubernetes-sigs/kubespray, roles/etcd/templates/etcd-events.env.j2.
	siblings []localService
	// problems name services on these files that cannot be looked after, and
	// warnings those that may or may not be on them.
	problems []error
	warnings []string
	// foreign names the members' certificates and keys that are not ours.
	foreign []served.Finding
}

// findServices sorts the host's etcd services. chosen is the one that the user
// named as the host's own member, or "".
func (n Node) findServices(found distro.Services, chosen string) localServices {
	all := n.readServices(found.Commands)
	own := n.ownService(all, chosen)
	local := localServices{
		name:     own.name,
		endpoint: cmp.Or(n.Profile.Etcd.Endpoint, cmp.Or(own.ClientURLs...), etcd.DefaultEndpoint),
	}
	// A service that runs etcd in a container cannot be followed, but has its variables.
	suspects := slices.DeleteFunc(n.readServices(found.Suspects), func(s localService) bool { return s.Endpoint() == "" })
	taken := []string{own.Endpoint()}
	for _, service := range slices.Concat(all, suspects) {
		endpoint := service.Endpoint()
		// Two services at one address are two ways to run the same member.
		isDuplicate := service.ListensAt(local.endpoint) || endpoint != "" && slices.Contains(taken, endpoint)
		usesFiles := n.usesBundle(service.Config)
		inUse := service.use >= distro.Enabled
		switch {
		case service.name == own.name || isDuplicate:
		case usesFiles && endpoint != "":
			local.siblings = append(local.siblings, service)
			taken = append(taken, endpoint)
		case usesFiles && inUse:
			local.problems = append(local.problems, fmt.Errorf("the service %s runs a second etcd on this host's ca.pem, and where it listens for TLS is not known, "+
				"so no rotation restarts it; set ETCD_LISTEN_CLIENT_URLS in its environment", service.name))
		case inUse && service.Doubt != "" && len(service.CAFiles) == 0:
			local.warnings = append(local.warnings, fmt.Sprintf("the service %s runs a second etcd, and %s; if it uses this host's ca.pem, restart it whenever that changes",
				service.name, service.Doubt))
		}
	}
	local.foreign = slices.Concat(n.foreignFiles(own), n.foreignFiles(local.siblings...))
	return local
}

// readServices returns those that can be started, the ones most in use first.
func (n Node) readServices(commands []distro.Command) []localService {
	var services []localService
	for _, command := range commands {
		if command.Use != distro.Masked {
			services = append(services, localService{
				Config:       etcd.ReadConfig(n.Host.Disk, command),
				name:         command.Service,
				use:          command.Use,
				mayMovePaths: command.Doubt != "" || len(command.Covered) > 0,
			})
		}
	}
	slices.SortStableFunc(services, func(a, b localService) int { return cmp.Compare(b.use, a.use) })
	return services
}

// ownService returns the service of the host's own member, by the best sign that there is.
func (n Node) ownService(all []localService, chosen string) localService {
	endpoint := cmp.Or(n.Profile.Etcd.Endpoint, etcd.DefaultEndpoint)
	signs := []func(localService) bool{
		func(s localService) bool { return s.ListensAt(endpoint) },
		func(s localService) bool { return s.name == etcd.Service },
		func(s localService) bool { return n.Profile.Etcd.Endpoint == "" && n.usesBundle(s.Config) },
	}
	if chosen != "" {
		signs = []func(localService) bool{func(s localService) bool { return s.name == chosen }}
	}
	for _, sign := range signs {
		if i := slices.IndexFunc(all, sign); i >= 0 {
			return all[i]
		}
	}
	return localService{name: cmp.Or(chosen, etcd.Service)}
}

// usesBundle reports whether a service trusts the node's ca.pem, by any path.
func (n Node) usesBundle(config etcd.Config) bool {
	bundlePath, _ := n.Layout().CA()
	bundle, err := n.Host.Stat(bundlePath)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(config.CAFiles, func(name string) bool {
		info, err := n.Host.Stat(name)
		return err == nil && os.SameFile(bundle, info)
	})
}

// observeSiblings passes over a service that is neither enabled nor running, unless
// sync itself is restarting it.
func observeSiblings(ctx context.Context, client etcd.Client, services []localService, memory Memory) []Sibling {
	var siblings []Sibling
	for _, service := range services {
		cluster := observeFromMember(ctx, client, service.name, service.Endpoint())
		_, restarting := memory.SiblingAttempts[service.name]
		if cluster.Own.up() || service.use >= distro.Enabled || restarting {
			siblings = append(siblings, Sibling{Cluster: cluster, Service: service.name})
		}
	}
	return siblings
}
