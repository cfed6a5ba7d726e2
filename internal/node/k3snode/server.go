package k3snode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/material"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/status"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const serviceKeyPath = "tls/" + distro.ServiceKey

// setOf picks the rotatable files out of bootstrap data.
func setOf(files supervisor.Files) material.Set {
	set := material.Set{Bundles: map[identity.Purpose]string{}, Keys: map[identity.Purpose]pki.Secret{}, ServiceKey: files[serviceKeyPath]}
	for _, purpose := range identity.K3s.Purposes() {
		certificate, key := distro.CAPaths(identity.K3s, purpose)
		set.Bundles[purpose], set.Keys[purpose] = files["tls/"+certificate].Reveal(), files["tls/"+key]
	}
	return set
}

// changes returns the files in which next differs from have. rotate-ca checks
// whatever it is sent, and refuses even an unchanged CA of a single certificate.
func changes(have, next material.Set) supervisor.Files {
	files := supervisor.Files{}
	for purpose, bundle := range next.Bundles {
		if certificate, key := distro.CAPaths(identity.K3s, purpose); bundle != have.Bundles[purpose] {
			files["tls/"+certificate], files["tls/"+key] = pki.NewSecret(bundle), next.Keys[purpose]
		}
	}
	if !next.ServiceKey.Equal(have.ServiceKey) {
		files[serviceKeyPath] = next.ServiceKey
	}
	return files
}

func passwordsOf(files supervisor.Files) k3s.Passwords {
	passwords, _ := k3s.Passwords{}.Overlay(files[supervisor.Passwd]) // a damaged file holds none
	return passwords
}

func (m *Machine) stateOf(files supervisor.Files, passwords k3s.Passwords) rollout.State {
	return rollout.State{
		ServerToken: m.stored.ServerToken.GenerationOf(passwords.Server),
		AgentToken:  m.stored.AgentToken.GenerationOf(passwords.Agent),
		Material:    setOf(files).Digest(),
	}
}

// live is what a running server answers.
type live struct {
	k3s.Passwords

	serverCA string
	// datastore is nil unless the server hands it out.
	datastore supervisor.Files
	stamps    supervisor.Stamps
}

// ask tries the given passwords, in order. One that is refused stays empty.
func ask(ctx context.Context, client *supervisor.Client, server, agent []pki.Secret) (answer live, err error) {
	if answer.serverCA, err = client.ServerCA(ctx); err != nil {
		return live{}, err
	}
	if answer.Server, err = client.Accepted(ctx, supervisor.Server, server); err != nil && !errors.Is(err, supervisor.ErrRefused) {
		return live{}, err
	}
	if answer.Agent, err = client.Accepted(ctx, supervisor.Agent, agent); err != nil && !errors.Is(err, supervisor.ErrRefused) {
		return live{}, err
	}
	return answer, nil
}

// askDatastore adds the bootstrap data. Call it only where the datastore may be
// embedded etcd: elsewhere k3s logs an error, and old releases lack the route.
func (l *live) askDatastore(ctx context.Context, client *supervisor.Client) error {
	if l.Server.IsZero() {
		return nil
	}
	files, stamps, err := client.Bootstrap(ctx, l.Server)
	if err == nil {
		l.datastore, l.stamps = files, stamps
	} else if errors.Is(err, supervisor.ErrNoBootstrap) {
		return nil
	}
	return err
}

// askSelf asks this server's own supervisor.
func (m *Machine) askSelf(ctx context.Context, server, agent []pki.Secret) (live, error) {
	client := m.local()
	defer client.Close()
	answer, err := ask(ctx, client, server, agent)
	if err != nil || !m.host.Exists(m.config.Server("db/etcd/member")) && !m.config.Is("disable-etcd") {
		return answer, err
	}
	// Renewal alone can do without.
	if err := answer.askDatastore(ctx, client); err != nil && m.stored != nil {
		return answer, err
	}
	return answer, nil
}

func (m *Machine) observeServer(ctx context.Context, view *rollout.View, roster kube.Roster) (items []status.Item, err error) {
	m.disk, err = supervisor.ReadFiles(func(name string) (string, error) {
		return m.host.ReadIfPresent(leaves.Locate(m.host, m.config.Server(name)))
	})
	if err != nil {
		return nil, err
	}
	have, onDisk := setOf(m.disk), passwordsOf(m.disk)
	view.Follower, view.Trust = m.config.Is("disable-etcd"), have.Trust()
	// The state file holds a hash of the encryption keys, which k3s publishes too.
	view.Other = material.Digest(m.disk[supervisor.EncryptionState].Reveal())
	view.Hash, _ = pki.CAHash(have.Bundles[identity.PurposeServer], view.Now) // there is none before the first start
	var tokens Tokens
	if view.Configured, tokens, err = m.configured(); err != nil {
		return nil, err
	}

	var answer live
	if view.Health == rollout.Ready {
		server, agent := []pki.Secret{onDisk.Server}, []pki.Secret(nil)
		if m.stored != nil {
			server = candidates(m.stored.ServerToken, onDisk.Server, identity.TokenPassword(tokens.Own))
			agent = candidates(m.stored.AgentToken, onDisk.Agent)
		}
		if answer, err = m.askSelf(ctx, server, agent); err != nil {
			view.Health, view.Ailment = rollout.Unready, err.Error()
		}
	}
	m.password = answer.Server
	hazard := m.hazard(view, answer)
	view.Hazard = cmp.Or(view.Hazard, hazard)
	if m.stored == nil {
		return nil, nil
	}
	view.Disk, view.Running = m.stateOf(m.disk, onDisk), m.stateOf(m.disk, answer.Passwords)
	if answer.datastore != nil {
		view.Datastore = &rollout.Datastore{State: m.stateOf(answer.datastore, passwordsOf(answer.datastore))}
		view.Datastore.Differs = slices.ContainsFunc([]string{supervisor.IPSecKey, supervisor.EncryptionConfig, supervisor.EncryptionState}, func(name string) bool {
			return !answer.datastore[name].IsZero() && !answer.datastore[name].Equal(m.disk[name])
		})
	}
	if view.Store = m.goal(view, have); view.Store.Foreign != "" {
		// A file that was swapped by hand is not what the cluster runs, and must not be imported.
		view.Store.Foreign = cmp.Or(hazard, view.Store.Foreign)
	}
	if behind := view.Running.ServerToken < view.Store.ServerToken || view.Running.AgentToken < view.Store.AgentToken || view.Store.Next != nil; view.Health == rollout.Ready &&
		(behind || view.Cluster != nil && view.Cluster.Lock.Round != nil || view.Datastore != nil && view.Datastore.State != view.Running) {
		view.Store.Obstacles = m.obstacles(ctx, roster.Version, answer.datastore != nil)
	}
	return m.serverItems(view, answer), nil
}

func lineage(s *fetch.Material) string {
	return material.Digest(s.CA.Lineage, s.ServiceKeys.Lineage, s.ServerToken.Lineage, s.AgentToken.Lineage)
}

func (m *Machine) goal(view *rollout.View, have material.Set) *rollout.Goal {
	s := m.stored
	goal := &rollout.Goal{
		Lineage: lineage(s),
		Serials: rollout.Serials{CA: s.CA.Serial, ServiceKeys: s.ServiceKeys.Serial, ServerToken: s.ServerToken.Generation, AgentToken: s.AgentToken.Generation},
	}
	if s.CA.Distribution == identity.K3os && s.AgentToken.Pending && view.Running.AgentToken == 0 {
		goal.AgentToken = 0 // nothing can introduce it, and nobody asked for it
	}
	const wayOut = "; check --cluster, or store the running cluster with `k3spki import`"
	switch step, err := material.Next(have, s.CA, s.ServiceKeys, view.Now); {
	case errors.Is(err, material.ErrForeign):
		goal.Foreign = err.Error() + wayOut
	case err != nil:
		goal.Refusal = "the stored CAs and keys cannot be reached without force: " + err.Error()
	case step != nil:
		hash, _ := pki.CAHash(step.Bundles[identity.PurposeServer], view.Now) // Next has parsed it
		goal.Next, m.next = &rollout.Step{Material: step.Digest(), Hash: hash, Summary: step.Summary, Gated: step.Gated}, changes(have, step.Set)
	}
	if view.Health == rollout.Ready && view.Running.ServerToken == 0 {
		goal.Foreign = fmt.Sprintf("this server runs with a server token that cluster %q never had", s.CA.Cluster) + wayOut
	}
	return goal
}

// obstacles says which kinds of round would strand this server. running is the
// version of its kubelet, and peers is set if it is on embedded etcd.
func (m *Machine) obstacles(ctx context.Context, running string, peers bool) map[rollout.Kind]string {
	if m.config.Distribution == identity.K3os {
		const reason = "k3os has neither `certificate rotate-ca` nor `token rotate`, so only its leaves are renewed; move the workloads to a new cluster"
		return map[rollout.Kind]string{rollout.ServerToken: reason, rollout.AgentToken: reason, rollout.Material: reason}
	}
	_, override := Tokens{Agent: m.stored.AgentToken.Current()}.Files(m.config, m.profile)
	var same error
	if m.stored.AgentToken.Current().Equal(m.stored.ServerToken.Current()) {
		same = identity.ErrSameTokens
	}
	releases := m.releases(ctx, running)
	var token, rotateCA error
	if len(releases) == 0 {
		token = fmt.Errorf("the release of %s is not known, and some corrupt the datastore; put the program on PATH", m.config.Program())
		rotateCA = token
	}
	for _, release := range releases {
		token, rotateCA = cmp.Or(token, release.CheckTokenRotation()), cmp.Or(rotateCA, release.CheckRotateCA(peers))
	}
	obstacles := map[rollout.Kind]string{}
	for kind, err := range map[rollout.Kind]error{
		rollout.ServerToken: cmp.Or(override, same, token),
		rollout.AgentToken:  cmp.Or(override, same, rotateCA),
		rollout.Material:    cmp.Or(override, rotateCA),
	} {
		if err != nil {
			obstacles[kind] = err.Error()
		}
	}
	return obstacles
}

// Submit implements member.Machine.
func (m *Machine) Submit(ctx context.Context, round rollout.Round) error {
	client := m.local()
	defer client.Close()
	switch round.Kind {
	case rollout.ServerToken:
		next, err := m.stored.ServerToken.At(round.To.ServerToken)
		if err != nil {
			return err
		}
		return client.RotateToken(ctx, m.password, next)
	case rollout.AgentToken:
		// With nothing to replace, the server saves its own cred/passwd.
		return client.RotateCA(ctx, m.password, nil, time.Time{})
	default:
		// The other servers' files bear the time of the last change, which a
		// clock that ran ahead may have put in the future.
		stamp := time.Now()
		for name := range m.next {
			if info, err := m.host.Stat(m.config.Server(name)); err == nil && info.ModTime().After(stamp) {
				stamp = info.ModTime()
			}
		}
		return client.RotateCA(ctx, m.password, m.next, stamp)
	}
}
