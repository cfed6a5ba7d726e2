package etcdnode

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// Sibling is a further member that the host runs on the same files. It usually
// belongs to another cluster, and takes its turn under that cluster's lock.
type Sibling struct {
	Cluster

	Service string
}

// of returns the view in which a sibling is the host's own member.
func (v View) of(sibling Sibling) View {
	v.Cluster = sibling.Cluster
	v.Memory.Attempt = v.Memory.SiblingAttempts[sibling.Service]
	v.RestartBlocker = cmp.Or(v.RestartBlocker, v.SiblingBlocker)
	return v
}

// decideReloads is decideReload for each of the host's members. While one of them
// is restarting or needs the operator, those after it are left alone.
func (v View) decideReloads() Decision {
	d := v.decideReload()
	for _, sibling := range v.Siblings {
		if d.Verdict > rollout.Waiting {
			break
		}
		next := v.of(sibling).decideReload()
		memory := d.Memory.withAttempt(sibling.Service, next.Memory.Attempt)
		warning := d.Warning
		if warning == "" && next.Warning != "" {
			warning = sibling.says(next.Warning)
		}
		pollSoon := d.PollSoon || next.PollSoon
		if next.Verdict > d.Verdict {
			d = next
			d.Sibling = sibling.Service
			d.Reason = sibling.says(next.Reason)
		}
		d.Memory = memory
		d.Warning = warning
		d.PollSoon = pollSoon
	}
	return d
}

func (s Sibling) says(text string) string { return "service " + s.Service + ": " + text }

// allClusters returns the members of every cluster that relies on the host's files, as one.
func (v View) allClusters() Cluster {
	all := v.Cluster
	for _, sibling := range v.Siblings {
		all.Others = slices.Concat(all.Others, sibling.members())
		if all.ReadError == nil && sibling.ReadError != nil {
			all.ReadError = fmt.Errorf("service %s: %w", sibling.Service, sibling.ReadError)
		}
	}
	return all
}

// localMembers returns the members that run on this host.
func (v View) localMembers() []Member {
	var members []Member
	if v.Own != nil {
		members = append(members, *v.Own)
	}
	for _, sibling := range v.Siblings {
		members = append(members, *sibling.Own)
	}
	return members
}

// clusterOf returns the cluster of a sibling, or for "" that of the host's own member.
func (v View) clusterOf(service string) Cluster {
	for _, sibling := range v.Siblings {
		if sibling.Service == service {
			return sibling.Cluster
		}
	}
	return v.Cluster
}
