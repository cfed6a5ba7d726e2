package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

const nodeLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"

// presence is the Lease that one of the distribution's servers holds while it runs.
// k0s gives it up when it stops, takes it under a new identity when it starts, and
// never deletes it. See Start in k0sproject/k0s,
// pkg/component/controller/controllersleasecounter.go, and NewClient in
// pkg/leaderelection/client.go.
type presence struct {
	hostname, leaseName string
	held                bool
}

// readPresences returns the Leases that are held, and then those that recently were.
func (c Client) readPresences(ctx context.Context, prefix string, now time.Time) (all []presence, held int, err error) {
	var running, stopped []presence
	err = list(ctx, c, nodeLeasesPath, "", func(l lease) bool {
		hostname, ofServer := strings.CutPrefix(l.Metadata.Name, prefix)
		found := presence{hostname: hostname, leaseName: l.Metadata.Name}
		found.held = l.Spec.Holder != "" && !now.After(l.expires())
		switch {
		case !ofServer:
		case found.held:
			running = append(running, found)
		case now.Sub(l.Spec.Renewed.Time) < forgetAfter:
			stopped = append(stopped, found)
		}
		return true
	})
	return slices.Concat(running, stopped), len(running), err
}

// unclaimed has the presences that no server has been matched with, held ones first.
type unclaimed []presence

// byName takes a host's presence. It returns the zero presence if there is none.
func (u *unclaimed) byName(hostname string) presence {
	i := slices.IndexFunc(*u, func(p presence) bool { return strings.EqualFold(p.hostname, hostname) })
	return u.take(i)
}

// likeliest takes a held presence for a server that seems to run, and one that is
// not held for a server that does not, or else any.
func (u *unclaimed) likeliest(runs bool) presence {
	if runs {
		return u.take(0)
	}
	return u.take(len(*u) - 1)
}

func (u *unclaimed) take(i int) presence {
	if i < 0 || i >= len(*u) {
		return presence{}
	}
	taken := (*u)[i]
	*u = slices.Delete(*u, i, i+1)
	return taken
}

// mergePresences returns one peer for each other server, whether it is known by
// its report, by its presence or by both. peers[i] is what is known of reported[i].
//
// A server may report under another name than that of its presence, so those that
// find no match by name are matched by number.
func mergePresences(self Self, reported []server, peers []rollout.Peer, left unclaimed) []rollout.Peer {
	own := left.byName(self.Hostname)
	matched := make([]presence, len(peers))
	for i, peer := range peers {
		matched[i] = left.byName(peer.Name)
	}
	if own == (presence{}) {
		left.likeliest(true)
	}
	for i := range peers {
		peer := &peers[i]
		seemsHealthy := peer.UnhealthyReason == ""
		if matched[i] == (presence{}) {
			matched[i] = left.likeliest(seemsHealthy)
		}
		// An API server that answers says more than a Lease, which may take a minute to come back.
		wasProbed := reported[i].api(self.Port) != ""
		if seemsHealthy && !wasProbed {
			peer.UnhealthyReason = matched[i].unhealthyReason()
		}
		peer.Removal = "`kubectl delete lease -n kube-system " + reported[i].lease.Metadata.Name + "`"
		if matched[i] != (presence{}) {
			peer.Removal += " and " + matched[i].removal()
		}
	}
	for _, p := range left {
		peers = append(peers, rollout.Peer{Name: p.hostname, UnhealthyReason: p.unhealthyReason(), Removal: p.removal()})
	}
	return peers
}

// unhealthyReason is empty for the zero presence, which tells nothing.
func (p presence) unhealthyReason() string {
	if p.held || p.leaseName == "" {
		return ""
	}
	return "its Lease kube-node-lease/" + p.leaseName + " has lapsed"
}

func (p presence) removal() string {
	return "`kubectl delete lease -n kube-node-lease " + p.leaseName + "`"
}
