package etcdnode

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd/etcdnode/ostrust"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/reporter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Syncer keeps a host of either etcd role current. It implements loop.Node.
type Syncer struct {
	syncer.Settings

	Host host.Host
	// Profile is the host's, or has only DataDir if it was never installed.
	Profile state.Profile
	// Source is nil on a host that has no store.
	Source *records.Poller
	// Reporter is nil unless the host writes the cluster's report.
	Reporter *reporter.Reporter
	// Services finds the host's etcd services as they are now.
	Services func() distro.Services
}

// step is one observation, and then the effects of the decision on it.
type step struct {
	node     Node
	client   etcd.Client
	services localServices
	view     View
	plan     Plan
	// changed has those of the plan's files that differ from the disk.
	changed     []host.File
	systemTrust ostrust.Change
}

// Observe implements loop.Node.
func (s Syncer) Observe(ctx context.Context) (loop.Observation, error) {
	stored, storeErr := s.Source.Latest(ctx)
	n, err := s.readNode()
	if err != nil {
		return loop.Observation{}, err
	}
	if stored != nil {
		n.Stored = s.usableRecords(n, *stored)
	}
	current := &step{node: n, client: n.client()}
	if n.runsMember() {
		current.services = n.findServices(s.Services(), strings.TrimSuffix(s.Restarter.Name, ".service"))
	}
	current.view = s.view(n, n.observeCluster(ctx, current.client, current.services.endpoint))
	current.view.Siblings = observeSiblings(ctx, current.client, current.services.siblings, current.view.Memory)
	current.view.UsesOtherFiles = len(current.services.foreign) > 0
	decision := current.decide()
	if storeErr != nil && decision.Verdict == rollout.Settled {
		decision = decision.because(rollout.Attention, "the store cannot be read, so no rotation is seen: %v", storeErr)
	}
	verdict, status := current.status(decision)
	judgement := served.Node{Verdict: verdict, Findings: current.services.foreign, UserManaged: s.UserManaged}.Judge()
	status.State = judgement.Verdict.String()
	status.Next = cmp.Or(judgement.Reason, status.Next)
	status.Warnings = append(status.Warnings, judgement.Warnings...)
	observation := loop.Observation{
		Report:   status,
		Verdict:  judgement.Verdict,
		PollSoon: decision.PollSoon,
		Restarts: decision.Restart,
		Apply:    func(ctx context.Context) error { return s.apply(ctx, current, decision) },
		// Members are few and read one secret, so each reads for itself. Clients may be many.
		Wait: s.Source.Waiter(records.Alone{Leads: n.Profile.Role == identity.RoleEtcd}),
	}
	if s.Reporter != nil {
		s.Reporter.Attach(&observation, reporter.Offer{Sight: current.sight(ctx, observation)})
	}
	return observation, nil
}

// readNode reads the profile again, as install may have run since the last step.
func (s Syncer) readNode() (Node, error) {
	profile, err := state.LoadEtcdProfile(s.Host)
	if err != nil {
		return Node{}, err
	}
	if profile.Role == "" || profile.Cluster != s.Profile.Cluster {
		profile = s.Profile
	}
	profile.DataDir = cmp.Or(s.Profile.DataDir, profile.DataDir)
	n, err := NewNode(s.Host, profile, records.Records{}, s.Now())
	n.Window = s.Renewal
	return n, err
}

// usableRecords returns stored, or nothing if install has since seen newer or
// other records. It has the store read again soon if newer ones are to be expected.
func (s Syncer) usableRecords(n Node, stored records.Records) records.Records {
	s.Source.Kinds = n.Profile.Reads()
	outdated := n.Profile.Role == identity.RoleEtcd && stored.CA == nil
	for _, kind := range s.Source.Kinds {
		if stored.Seen[kind].Serial < n.Profile.Seen[kind].Serial {
			outdated = true
		}
	}
	if outdated {
		s.Source.Hasten()
		return records.Records{}
	}
	for _, certificate := range stored.Certificates {
		if certificate.Due(stored.Trust, n.Now) != identity.NotDue {
			s.Source.Hasten()
		}
	}
	return stored
}

func (s Syncer) view(n Node, cluster Cluster) View {
	view := View{
		Policy:         s.Policy(n.Now),
		Cluster:        cluster,
		Now:            n.Now,
		Memory:         loadMemory(s.Host),
		Store:          n.storedBundle(),
		Disk:           n.diskBundle(),
		Retiring:       len(n.Retiring()) > 0,
		Chain:          n.certificates(n.Layout().Paths(etcd.Node).Certificate),
		RestartBlocker: s.Restarter.Check(),
		SiblingBlocker: s.siblingBlocker(),
	}
	if trust := n.Stored.Trust; trust != nil {
		view.Change = trust.Change
		view.ChangedAt = trust.UpdatedAt
		if view.trustsLeakedCA(trust) {
			view.Policy = view.InIncident()
		}
	}
	return view
}

// siblingBlocker refuses a command that seems to know one service alone. It would
// restart the host's own member, without that cluster's lock.
func (s Syncer) siblingBlocker() error {
	command := s.Restarter.Command
	if command == "" || strings.Contains(command, "K3SPKI_SERVICE") {
		return nil
	}
	return errors.New("--restart-command does not mention $K3SPKI_SERVICE, which says what to restart; make it do so, or restart this service yourself")
}

func (s *step) decide() Decision {
	permission, retirementWaitsFor := s.view.permission()
	if err := s.planFiles(permission); err != nil {
		return Decision{Verdict: rollout.Attention, Reason: err.Error(), Memory: s.view.Memory}
	}
	return s.view.decide(s.plan, s.changes(), retirementWaitsFor)
}

func (s *step) planFiles(permission Permission) error {
	var err error
	s.plan, err = s.node.Plan(permission)
	if err != nil {
		return err
	}
	s.changed, err = s.node.Host.Changed(s.plan.Files)
	if err != nil {
		return err
	}
	if s.node.Profile.Installed() {
		s.systemTrust, err = s.node.SystemTrust(s.plan)
	}
	return err
}

// changes names what a write would change.
func (s *step) changes() []string {
	var changes []string
	for _, file := range s.changed {
		changes = append(changes, file.Path)
	}
	if s.systemTrust.Needed() {
		changes = append(changes, "the system's trust store")
	}
	return changes
}
