package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/etcdapi"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leave"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// This file connects a node to packages leave and ended.

// ErrCannotLeave is for a node of any other distribution.
var ErrCannotLeave = errors.New("only a node of k3s or RKE2 can leave; use `k0s etcd leave` or `etcdctl member remove`")

// Leaving returns the node as package leave takes it.
func (s *Syncer) Leaving() (leave.Machine, error) {
	machine, err := s.Open()
	if err != nil {
		return leave.Machine{}, err
	}
	facts := machine.Facts()
	if facts.Program == "" {
		return leave.Machine{}, ErrCannotLeave
	}
	journal, _ := state.LoadJournal(s.Host) // it only has further API servers to try
	leaving := leave.Machine{
		Self:     facts.Self,
		Program:  facts.Program,
		IsAgent:  facts.IsAgent,
		Nodeless: facts.Nodeless,
		APIs:     slices.Concat(facts.APIs, journal.Peers),
		Access:   facts.Access,
		Stop:     func(ctx context.Context) error { return s.Restarter.Stop(ctx, facts.Service) },
	}
	serving, err := s.serving(machine, facts)
	if err == nil && serving.Etcd != nil && serving.Etcd.Joined {
		leaving.Etcd, err = s.ownMember(*serving.Etcd)
	}
	return leaving, err
}

func (s *Syncer) ownMember(member Member) (*leave.OwnMember, error) {
	name, err := s.Host.Read(member.NameFile)
	if err != nil {
		return nil, err
	}
	if name = strings.TrimSpace(name); name == "" {
		return nil, fmt.Errorf("%s does not name this server's etcd member; remove that with etcdctl", member.NameFile)
	}
	pair, err := readPair(s.Host, member.Client)
	client := etcdapi.Client{Roots: pki.Pool(certificatesIn(s.Host, member.CA)...), Pair: pair}
	return &leave.OwnMember{Name: name, Address: member.Address, Client: client}, err
}

// sweep deletes the Nodes of terminated instances, from what this observation has read.
func (s *step) sweep(ctx context.Context) {
	if s.Sweeper != nil && s.view.Cluster != nil && s.view.Health == rollout.Ready {
		s.Sweeper.Sweep(ctx, sweptCluster{Client: s.api, self: s.facts.Self, nodes: s.nodes}, s.view.Now)
	}
}

// sweptCluster implements ended.Cluster.
type sweptCluster struct {
	kube.Client

	self  kube.Self
	nodes kube.Nodes
}

func (c sweptCluster) NotReady() []kube.DownNode {
	return slices.DeleteFunc(c.nodes.NotReady(), func(node kube.DownNode) bool { return node.Name == c.self.Name })
}

func (c sweptCluster) MemberAnswers(ctx context.Context, host string) bool {
	return c.self.CheckMember(ctx, host) == nil
}
