package k3snode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const serviceKeyPath = "tls/" + k3s.ServiceKey

// setOf picks the rotatable files out of bootstrap data.
func setOf(files supervisor.Files) steps.Set {
	set := steps.Set{Bundles: map[identity.Purpose]string{}, Keys: map[identity.Purpose]pki.Secret{}, ServiceKey: files[serviceKeyPath]}
	for purpose, names := range k3s.CAFiles {
		set.Bundles[purpose] = files["tls/"+names.Certificate].Reveal()
		set.Keys[purpose] = files["tls/"+names.Key]
	}
	return set
}

// changes returns the files in which next differs from have. rotate-ca checks
// whatever it is sent, and refuses even an unchanged CA of a single certificate.
func changes(have, next steps.Set) supervisor.Files {
	files := supervisor.Files{}
	for purpose, bundle := range next.Bundles {
		if bundle != have.Bundles[purpose] {
			names := k3s.CAFiles[purpose]
			files["tls/"+names.Certificate] = pki.NewSecret(bundle)
			files["tls/"+names.Key] = next.Keys[purpose]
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

func (m observation) stateOf(files supervisor.Files, passwords k3s.Passwords) rollout.State {
	return rollout.State{
		ServerToken: m.stored.ServerToken.GenerationOf(passwords.Server),
		AgentToken:  m.stored.AgentToken.GenerationOf(passwords.Agent),
		KeysDigest:  setOf(files).Digest(),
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
func (m observation) askSelf(ctx context.Context, server, agent []pki.Secret) (live, error) {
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

// serverObservation also has what a submission needs of the observation before it.
type serverObservation struct {
	observation

	// disk is the bootstrap data on disk, and next the files that the next step replaces.
	disk, next supervisor.Files
	// password is the server password that the supervisor accepts.
	password pki.Secret
}

// observe takes the version of the server's kubelet, which may be "".
func (m *serverObservation) observe(ctx context.Context, version string) (syncer.Findings, error) {
	var err error
	m.disk, err = supervisor.ReadFiles(func(name string) (string, error) {
		return m.host.ReadIfPresent(leaves.Locate(m.host, m.config.Server(name)))
	})
	if err != nil {
		return syncer.Findings{}, err
	}
	configured, tokens, err := m.configured()
	if err != nil {
		return syncer.Findings{}, err
	}
	have := setOf(m.disk)
	hash, _ := pki.CAHash(have.Bundles[identity.PurposeServer], m.view.Now) // there is none before the first start
	rounds := &rollout.Rounds{
		Follower:   m.config.Is("disable-etcd"),
		Trust:      have.Trust(),
		CAHash:     hash,
		Configured: configured,
		// The state file holds a hash of the encryption keys, which k3s publishes too.
		OtherDigest: steps.Digest(m.disk[supervisor.EncryptionState].Reveal()),
	}
	findings := syncer.Findings{
		Rounds:        rounds,
		Configure:     m.configure,
		Submit:        m.submit,
		BeforeRestart: func() error { return m.host.Update(m.listenerTrigger()) },
	}

	var answer live
	if m.view.Health == rollout.Ready {
		server, agent := m.likelyPasswords(tokens)
		if answer, err = m.askSelf(ctx, server, agent); err != nil {
			m.view.Health = rollout.Unready
			findings.UnhealthyReason = err.Error()
		}
	}
	m.password = answer.Server
	findings.RestartBlocker = m.restartBlocker(answer)
	if m.stored == nil {
		return findings, nil
	}

	rounds.Disk = m.stateOf(m.disk, passwordsOf(m.disk))
	rounds.Running = m.stateOf(m.disk, answer.Passwords)
	rounds.Datastore = m.datastore(answer)
	rounds.Desired = m.desired(rounds.Running, have)
	if rounds.Desired.OtherCluster != "" {
		// A file that was swapped by hand is not what the cluster runs, and must not be imported.
		rounds.Desired.OtherCluster = cmp.Or(findings.RestartBlocker, rounds.Desired.OtherCluster)
	}
	if m.view.Health == rollout.Ready && m.mayNeedRound(rounds) {
		rounds.Desired.RoundBlockers = m.roundBlockers(ctx, version, answer.datastore != nil)
	}
	findings.Items = m.items(rounds, answer)
	return findings, nil
}

// likelyPasswords returns the server and agent passwords to try on this server, in order.
func (m *serverObservation) likelyPasswords(configured Tokens) (server, agent []pki.Secret) {
	onDisk := passwordsOf(m.disk)
	if m.stored == nil {
		return []pki.Secret{onDisk.Server}, nil
	}
	server = candidates(m.stored.ServerToken, onDisk.Server, identity.TokenPassword(configured.Own))
	agent = candidates(m.stored.AgentToken, onDisk.Agent)
	return server, agent
}

// datastore returns nil if the server does not hand its bootstrap data out.
func (m *serverObservation) datastore(answer live) *rollout.Datastore {
	if answer.datastore == nil {
		return nil
	}
	differs := func(name string) bool {
		saved := answer.datastore[name]
		return !saved.IsZero() && !saved.Equal(m.disk[name])
	}
	return &rollout.Datastore{
		State:   m.stateOf(answer.datastore, passwordsOf(answer.datastore)),
		Differs: differs(supervisor.IPSecKey) || differs(supervisor.EncryptionConfig) || differs(supervisor.EncryptionState),
	}
}

// mayNeedRound spares an idle server the work of finding what would block one.
func (m *serverObservation) mayNeedRound(rounds *rollout.Rounds) bool {
	oldTokens := rounds.Running.ServerToken < rounds.Desired.ServerToken || rounds.Running.AgentToken < rounds.Desired.AgentToken
	oldKeys := rounds.Desired.Next != nil
	roundOpen := m.view.Cluster != nil && m.view.Cluster.Lock.Round != nil
	datastoreDiffers := rounds.Datastore != nil && rounds.Datastore.State != rounds.Running
	return oldTokens || oldKeys || roundOpen || datastoreDiffers
}

func lineage(s *records.Records) string {
	return steps.Digest(s.CA.Lineage, s.ServiceKeys.Lineage, s.ServerToken.Lineage, s.AgentToken.Lineage)
}

func (m *serverObservation) desired(running rollout.State, have steps.Set) *rollout.Desired {
	s := m.stored
	desired := &rollout.Desired{
		Lineage: lineage(s),
		Serials: rollout.Serials{CA: s.CA.Serial, ServiceKeys: s.ServiceKeys.Serial, ServerToken: s.ServerToken.Generation, AgentToken: s.AgentToken.Generation},
	}
	if s.CA.Distribution == identity.K3os && s.AgentToken.Pending && running.AgentToken == 0 {
		desired.AgentToken = 0 // nothing can introduce it, and nobody asked for it
	}
	const wayOut = "; check --cluster, or store the running cluster with `k3spki import`"
	switch step, err := steps.Next(have, s.CA, s.ServiceKeys, m.view.Now); {
	case errors.Is(err, steps.ErrOtherCluster):
		desired.OtherCluster = err.Error() + wayOut
	case err != nil:
		desired.Refusal = "the stored CAs and keys cannot be reached without force: " + err.Error()
	case step != nil:
		hash, _ := pki.CAHash(step.Bundles[identity.PurposeServer], m.view.Now) // Next has parsed it
		desired.Next, m.next = &rollout.Step{KeysDigest: step.Digest(), CAHash: hash, Summary: step.Summary, WaitsForAllNodes: step.WaitsForAllNodes}, changes(have, step.Set)
	}
	if m.view.Health == rollout.Ready && running.ServerToken == 0 {
		desired.OtherCluster = fmt.Sprintf("this server runs with a server token that cluster %q never had", s.CA.Cluster) + wayOut
	}
	return desired
}

// roundBlockers says which kinds of round would strand this server. running is the
// version of its kubelet, and peers is set if it is on embedded etcd.
func (m observation) roundBlockers(ctx context.Context, running string, peers bool) map[rollout.Kind]string {
	if m.config.Distribution == identity.K3os {
		const reason = "k3os has neither `certificate rotate-ca` nor `token rotate`, so only its leaves are renewed; move the workloads to a new cluster"
		return map[rollout.Kind]string{rollout.ServerToken: reason, rollout.AgentToken: reason, rollout.CAsAndKeys: reason}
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
	roundBlockers := map[rollout.Kind]string{}
	for kind, err := range map[rollout.Kind]error{
		rollout.ServerToken: cmp.Or(override, same, token),
		rollout.AgentToken:  cmp.Or(override, same, rotateCA),
		rollout.CAsAndKeys:  cmp.Or(override, rotateCA),
	} {
		if err != nil {
			roundBlockers[kind] = err.Error()
		}
	}
	return roundBlockers
}

// submit makes the datastore hold the round's To.
func (m *serverObservation) submit(ctx context.Context, round rollout.Round) error {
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
