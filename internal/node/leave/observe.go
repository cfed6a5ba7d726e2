package leave

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/etcdapi"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
)

// probeTimeout is short, as a machine that is gone does not refuse connections.
const probeTimeout = 5 * time.Second

// etcdPort is fixed. See clientURL in k3s-io/k3s, pkg/etcd/etcd.go.
const etcdPort = "2379"

// sight is a View, and what it takes to act on it.
type sight struct {
	view View

	api  kube.Client
	lock kube.Lock
	// ownNode is zero if the server has none.
	ownNode kube.ServerNode
	// members is in the order of the view's.
	members []etcdapi.Member
}

// observe also notes in the departure which other API servers are ready.
func (l *Leaver) observe(ctx context.Context) (sight, error) {
	api, err := l.findAPI(ctx)
	if err != nil {
		return sight{}, err
	}
	lock, err := api.ReadLock(ctx)
	if err != nil {
		return sight{}, err
	}
	if lock.Newer != nil {
		return sight{}, finalError{fmt.Errorf("%w; upgrade k3spki on this node", lock.Newer)}
	}
	nodes, err := api.ReadServerNodes(ctx)
	if err != nil {
		return sight{}, err
	}
	seen := sight{api: api, lock: lock, view: View{Now: time.Now(), Name: l.Name, Lock: lock.Lock}}
	var urls []string
	if seen.view.Peers, urls, err = api.OtherServers(ctx, l.Self, nodes, seen.view.Now); err != nil {
		return sight{}, err
	}
	ready := readyAPIs(ctx, api, urls)
	seen.view.OtherAPIs = len(ready)
	if len(ready) > 0 {
		l.departure.Peers = ready
	}
	if l.Etcd == nil {
		return seen, nil
	}
	return seen, l.observeMembers(ctx, &seen, nodes.Servers(l.Program))
}

func isReady(ctx context.Context, api kube.Client) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return api.Ready(ctx)
}

func readyAPIs(ctx context.Context, api kube.Client, urls []string) []string {
	ready := make([]string, len(urls))
	var probes sync.WaitGroup
	for i, url := range urls {
		probes.Go(func() {
			if isReady(ctx, api.At(url)) == nil {
				ready[i] = url
			}
		})
	}
	probes.Wait()
	return slices.DeleteFunc(ready, func(url string) bool { return url == "" })
}

// observeMembers goes by etcd's own list, since a member can outlive its Node and still count against the quorum.
func (l *Leaver) observeMembers(ctx context.Context, seen *sight, nodes []kube.ServerNode) error {
	var addresses []string
	for _, node := range nodes {
		if node.Name == l.Name {
			seen.ownNode = node
		} else {
			addresses = append(addresses, net.JoinHostPort(node.EtcdHost, etcdPort))
		}
	}
	if !l.departure.Requested {
		addresses = append(addresses, l.Etcd.Address) // only another member can confirm a removal
	}
	var err error
	if seen.members, err = l.listMembers(ctx, addresses); err != nil {
		return err
	}
	seen.view.Members = make([]Member, len(seen.members))
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var probes sync.WaitGroup
	for i, member := range seen.members {
		own := member.Name != "" && (member.Name == l.Etcd.Name || member.Name == seen.ownNode.Member)
		if own {
			seen.view.Unannounced = seen.ownNode.Member != member.Name
		}
		seen.view.Members[i] = Member{
			Name:    cmp.Or(member.Name, fmt.Sprintf("%x", member.ID)),
			Own:     own,
			Learner: member.Learner,
			Going:   slices.ContainsFunc(nodes, func(node kube.ServerNode) bool { return node.Going && node.Member == member.Name }),
		}
		if member.Address != "" {
			probes.Go(func() { seen.view.Members[i].Healthy = l.Etcd.Client.Read(ctx, member.Address) == nil })
		}
	}
	probes.Wait()
	return nil
}

// listMembers returns the first answer.
func (l *Leaver) listMembers(ctx context.Context, addresses []string) ([]etcdapi.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	type answer struct {
		members []etcdapi.Member
		err     error
	}
	answers := make(chan answer, len(addresses))
	for _, address := range addresses {
		go func() {
			members, err := l.Etcd.Client.Members(ctx, address)
			answers <- answer{members: members, err: err}
		}()
	}
	last := answer{err: errors.New("no other server has a Node")}
	for range addresses {
		if last = <-answers; last.err == nil {
			return last.members, nil
		}
	}
	return nil, fmt.Errorf("no member lists etcd's members, as when there is no quorum: %w", last.err)
}
