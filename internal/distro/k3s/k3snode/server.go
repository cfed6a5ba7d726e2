package k3snode

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/workloads"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// serverObservation is an observation of a server. It also keeps what submit needs later.
type serverObservation struct {
	observation

	// disk is the bootstrap data on disk.
	disk supervisor.Files
	// next has the files that the next step of a rotation replaces.
	next supervisor.Files
	// loss is what that step takes away from workloads.
	loss workloads.Loss
	// password is the server password that the supervisor accepts.
	password pki.Secret
}

// observe compares the server's disk, its process and its datastore with the
// store.
func (o *serverObservation) observe(ctx context.Context, servers kube.Servers) (syncer.Findings, error) {
	var err error
	o.disk, err = o.readBootstrap()
	if err != nil {
		return syncer.Findings{}, err
	}
	tokens, err := ReadTokens(o.host, o.config)
	if err != nil {
		return syncer.Findings{}, err
	}
	onDisk := setOf(o.disk)
	hash, _ := pki.CAHash(onDisk.Bundles[identity.PurposeServer], o.view.Now) // there is none before the first start
	rounds := &rollout.Rounds{
		Follower:   o.config.Is("disable-etcd"),
		Trust:      onDisk.Trust(),
		CAHash:     hash,
		Configured: o.generationsOf(tokens),
		// The state file holds a hash of the encryption keys, which k3s publishes too. See
		// WriteEncryptionHashAnnotation in k3s-io/k3s, pkg/secretsencrypt/config.go.
		OtherDigest: steps.Digest(o.disk[supervisor.EncryptionState].Reveal()),
	}
	findings := syncer.Findings{
		Rounds:        rounds,
		Configure:     o.writeTokens,
		Submit:        o.submit,
		BeforeRestart: func() error { return o.host.Update(o.listenerTrigger()) },
	}

	var answers serverAnswers
	if o.view.Health == rollout.Ready {
		serverPasswords, agentPasswords := o.likelyPasswords(tokens)
		answers, err = o.querySelf(ctx, serverPasswords, agentPasswords)
		if err != nil {
			o.view.Health = rollout.Unready
			findings.UnhealthyReason = err.Error()
		}
	}
	o.password = answers.Server
	findings.NothingAside = !o.setsPasswdAside(answers)
	unsaved := o.unsavedEncryption(answers)
	rounds.UnsavedEncryption = unsaved != ""
	changedFile := o.changedFileBlocker(answers)
	findings.RestartBlocker = cmp.Or(unsaved, o.reencryptionBlocker(servers), changedFile)
	if o.stored == nil {
		return findings, nil
	}

	rounds.Disk = o.stateOf(o.disk, passwordsOf(o.disk))
	rounds.Running = o.stateOf(o.disk, answers.Passwords)
	rounds.Datastore = o.datastore(answers)
	rounds.Desired = o.desired(rounds.Running, onDisk)
	if rounds.Desired.OtherCluster != "" {
		// A file that was swapped by hand is not what the cluster runs, and must not be imported.
		rounds.Desired.OtherCluster = cmp.Or(unsaved, changedFile, rounds.Desired.OtherCluster)
	}
	if o.view.Health == rollout.Ready && o.mayNeedRound(rounds) {
		embeddedEtcd := answers.datastore != nil
		rounds.Desired.RoundBlockers = o.roundBlockers(ctx, servers.Version, embeddedEtcd)
	}
	findings.Loss = o.loss
	findings.Items = o.items(rounds, answers)
	findings.Runs = o.generations(onDisk)
	return findings, nil
}

func (o *serverObservation) generations(onDisk steps.Set) rollout.Generations {
	ca, surplusCAs := onDisk.PlaceCAs(o.stored.Trust)
	keys, surplusKeys := steps.PlaceServiceKey(onDisk.ServiceKey, o.stored.ServiceKeys)
	return rollout.Generations{
		Known:       true,
		CA:          rollout.NewSpan(ca, o.stored.Trust.RetireBefore, surplusCAs),
		ServiceKeys: rollout.NewSpan(keys, o.stored.ServiceKeys.RetireBefore, surplusKeys),
	}
}

// likelyPasswords returns the server and agent passwords to try on this server, in order.
func (o *serverObservation) likelyPasswords(configured Tokens) (server, agent []pki.Secret) {
	onDisk := passwordsOf(o.disk)
	if o.stored == nil {
		return []pki.Secret{onDisk.Server}, nil
	}
	server = candidates(o.stored.ServerToken, onDisk.Server, identity.TokenPassword(configured.Own))
	agent = candidates(o.stored.AgentToken, onDisk.Agent)
	return server, agent
}

// stateOf describes bootstrap data and passwords without their secrets.
func (o *serverObservation) stateOf(files supervisor.Files, passwords k3s.Passwords) rollout.State {
	return rollout.State{
		ServerToken: o.stored.ServerToken.GenerationOf(passwords.Server),
		AgentToken:  o.stored.AgentToken.GenerationOf(passwords.Agent),
		KeysDigest:  setOf(files).Digest(),
	}
}

// datastore returns nil if the server does not hand its bootstrap data out.
func (o *serverObservation) datastore(answers serverAnswers) *rollout.Datastore {
	if answers.datastore == nil {
		return nil
	}
	differs := func(name string) bool {
		saved := answers.datastore[name]
		return !saved.IsZero() && !saved.Equal(o.disk[name])
	}
	return &rollout.Datastore{
		State:   o.stateOf(answers.datastore, passwordsOf(answers.datastore)),
		Differs: differs(supervisor.IPSecKey) || differs(supervisor.EncryptionConfig) || differs(supervisor.EncryptionState),
	}
}

// mayNeedRound spares an idle server the work of finding what would block one.
func (o *serverObservation) mayNeedRound(rounds *rollout.Rounds) bool {
	oldServerToken := rounds.Running.ServerToken < rounds.Desired.ServerToken
	oldAgentToken := rounds.Running.AgentToken < rounds.Desired.AgentToken
	oldTokens := oldServerToken || oldAgentToken
	oldKeys := rounds.Desired.Next != nil
	roundOpen := o.view.Cluster != nil && o.view.Cluster.Lock.Round != nil
	datastoreDiffers := rounds.Datastore != nil && rounds.Datastore.State != rounds.Running
	return oldTokens || oldKeys || roundOpen || datastoreDiffers
}

// lineage changes whenever one of the four records is made anew.
func lineage(stored *records.Records) string {
	return steps.Digest(stored.CA.Lineage, stored.ServiceKeys.Lineage, stored.ServerToken.Lineage, stored.AgentToken.Lineage)
}

// desired says what the store wants, and which step leads there from the keys on
// disk. It keeps that step's files in o.next.
func (o *serverObservation) desired(running rollout.State, onDisk steps.Set) *rollout.Desired {
	stored := o.stored
	desired := &rollout.Desired{
		Lineage: lineage(stored),
		Serials: rollout.Serials{
			CA:          stored.CA.Serial,
			ServiceKeys: stored.ServiceKeys.Serial,
			ServerToken: stored.ServerToken.Generation,
			AgentToken:  stored.AgentToken.Generation,
		},
	}
	agentTokenUnused := stored.AgentToken.Pending && running.AgentToken == 0
	if agentTokenUnused && stored.CA.Distribution == identity.K3os {
		desired.AgentToken = 0 // k3os cannot introduce it, and nobody asked for it
	}

	const wayOut = "; check --cluster, or store the running cluster with `k3spki import`"
	step, err := steps.Next(onDisk, stored.CA, stored.ServiceKeys, o.view.Now)
	switch {
	case errors.Is(err, steps.ErrOtherCluster):
		desired.OtherCluster = err.Error() + wayOut
	case err != nil:
		desired.Refusal = "the stored CAs and keys cannot be reached without force: " + err.Error()
	case step != nil:
		hash, _ := pki.CAHash(step.Bundles[identity.PurposeServer], o.view.Now) // Next has parsed it
		desired.Next = &rollout.Step{
			KeysDigest:       step.Digest(),
			CAHash:           hash,
			Summary:          step.Summary,
			WaitsForAllNodes: step.WaitsForAllNodes,
		}
		o.next = changedFiles(onDisk, step.Set)
		o.loss = workloads.LossOf(onDisk, step.Set, o.view.Now)
	}
	if o.view.Health == rollout.Ready && running.ServerToken == 0 {
		desired.OtherCluster = fmt.Sprintf("this server runs with a server token that cluster %q never had", stored.CA.Cluster) + wayOut
	}
	return desired
}
