package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// step is one observation, and then the effects of the decision on it.
type step struct {
	*Syncer

	machine   Machine
	facts     Facts
	journal   state.Journal
	stored    *records.Records
	inventory leaves.Inventory
	findings  Findings
	shown     shown
	view      rollout.View

	retirement retirement

	api     kube.Client
	lock    kube.Lock
	nodes   kube.Nodes
	servers kube.Servers
	wave    kube.Wave
	fleet   rollout.Fleet
	census  rollout.Census
	// problems are what the operator must see to, although they stop no step.
	problems []error
}

func (s *step) observe(ctx context.Context) error {
	var err error
	if s.machine, err = s.Open(); err != nil {
		return err
	}
	if s.journal, err = state.LoadJournal(s.Host); err != nil {
		return err
	}
	if s.stored, err = s.Source.Latest(ctx); err != nil {
		s.problems = append(s.problems, fmt.Errorf("the store cannot be read: %w", err))
	}
	s.facts = s.machine.Facts()
	now := s.Now()
	s.view = rollout.View{
		Policy:  s.Policy(now),
		Now:     now,
		Name:    s.facts.Name,
		IsAgent: s.facts.IsAgent,
		Memory:  s.journal.Memory,
		StartID: s.startID(),
	}
	if err := s.observeArguments(); err != nil {
		return err
	}
	s.observeService(ctx)
	s.observeLeaves(ctx)
	if err := s.observeDistribution(ctx); err != nil {
		return err
	}
	s.observeServed(ctx)
	if s.startID() != s.view.StartID {
		s.markUnready("it is starting")
		s.view.StaleListener = false
	}
	s.observeIncident()
	s.observeAgents()
	s.observeAdmission(ctx)
	s.observeRetirement(ctx)
	return nil
}

// startID changes whenever the service starts. It is empty before the first start.
func (s *step) startID() string {
	if s.facts.StartMark == "" {
		return ""
	}
	info, err := s.Host.Stat(s.facts.StartMark)
	if err != nil {
		return ""
	}
	return info.ModTime().UTC().Format(time.RFC3339Nano)
}

func (s *step) markUnready(reason string) {
	s.view.Health = rollout.Unready
	s.view.UnhealthyReason = reason
}

// observeService judges the service's health and, on a server, reads the cluster.
func (s *step) observeService(ctx context.Context) {
	s.view.Health = rollout.Ready
	var credentialsErr error
	if len(s.facts.APIs) > 0 {
		s.api, credentialsErr = kube.New(s.Host, s.facts.APIs[0], s.facts.Access)
	}
	if s.facts.Address == "" {
		return
	}
	switch {
	case !Listening(ctx, s.facts.Address):
		s.view.Health = rollout.Down
		s.view.UnhealthyReason = "nothing listens on " + s.facts.Address
	case credentialsErr != nil:
		s.markUnready(credentialsErr.Error())
	default:
		if err := s.machine.Ready(ctx, s.api); err != nil {
			s.markUnready(err.Error())
			s.view.StaleListener = errors.Is(err, ErrStaleListener)
		}
	}
	if s.facts.IsAgent || credentialsErr != nil {
		return
	}
	clusterErr := s.observeCluster(ctx)
	if s.view.Health != rollout.Ready {
		return
	}
	needsNode := s.facts.Nodes && !s.facts.Nodeless
	switch {
	case clusterErr != nil:
		s.problems = append(s.problems, clusterErr)
	case needsNode && !s.servers.Registered:
		s.markUnready("no server's Node is named " + s.facts.Name)
	}
}

// observeCluster reads the lock and the other servers from the first API server that answers.
func (s *step) observeCluster(ctx context.Context) error {
	var err error
	for _, url := range slices.Concat(s.facts.APIs, s.journal.Peers) {
		api := s.api.At(url)
		if s.lock, err = api.ReadLock(ctx); err != nil {
			continue
		}
		self := s.facts.Self
		if s.facts.ListMembers != nil {
			self.Members = s.facts.ListMembers(ctx, url)
		}
		var nodes kube.Nodes
		if nodes, err = s.readNodes(ctx, api); err != nil {
			continue
		}
		if s.servers, err = api.ReadServers(ctx, self, nodes, s.view.Now); err != nil {
			continue
		}
		s.nodes = nodes
		s.fleet.Agents = nodes.Agents
		s.api = api
		s.view.Cluster = &rollout.Cluster{Lock: s.lock.Lock, Peers: s.servers.Peers}
		if newer := cmp.Or(s.lock.Newer, s.servers.Newer); newer != nil {
			s.view.NeedsUpgrade = newer.Error()
		}
		return nil
	}
	return err
}

// Listening reports whether address takes a connection.
func Listening(ctx context.Context, address string) bool {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

func (s *step) observeLeaves(ctx context.Context) {
	reader := leaves.Reader{Host: s.Host, Window: s.Renewal, Backdate: s.facts.Backdate}
	s.inventory = reader.Read(ctx, s.facts.Leaves, s.view.Now)
	s.problems = append(s.problems, s.inventory.Damaged...)
	for _, leaf := range s.inventory.Leaves {
		if leaf.Watched {
			continue
		}
		s.view.Leaves = append(s.view.Leaves, rollout.Leaf{
			ID:         pki.Fingerprint(leaf.Cert)[:16],
			Path:       leaf.Path,
			RenewAt:    leaf.RenewAt,
			NotAfter:   leaf.Cert.NotAfter,
			Superseded: leaf.Superseded,
			Served:     leaf.Served,
			Optional:   leaf.Optional,
		})
	}
	if err := s.Restarter.Check(); err != nil && !s.Advisory {
		s.view.RestartBlocker = err.Error()
	}
	if s.facts.IsAgent {
		return // an agent's restart fetches the CAs anew, so an expired one does not block it
	}
	for _, ca := range s.inventory.Authorities {
		_, end := pki.Window(pki.Chain(ca.Bundle))
		if s.view.Now.After(end) {
			s.view.RestartBlocker = fmt.Sprintf("the CA %s expired at %s, which no restart mends", ca.Path, end.UTC().Format(time.RFC3339))
		}
	}
}

func (s *step) observeDistribution(ctx context.Context) error {
	var err error
	s.findings, err = s.machine.Observe(ctx, Known{View: s.view, Stored: s.stored, Servers: s.servers})
	if err != nil {
		return err
	}
	s.problems = append(s.problems, s.findings.Problems...)
	s.view.Rounds = s.findings.Rounds
	s.view.Agent = s.findings.Agent
	s.view.Files = s.findings.Files
	s.view.RestartBlocker = cmp.Or(s.view.RestartBlocker, s.findings.RestartBlocker)
	if s.findings.RestartBlocker != "" {
		// A reboot would not wait, so this needs the operator even when no restart is due.
		s.problems = append(s.problems, errors.New(s.findings.RestartBlocker))
	}
	if s.findings.UnhealthyReason != "" {
		s.markUnready(s.findings.UnhealthyReason)
	}
	return nil
}
