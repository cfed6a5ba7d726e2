package k3snode

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/versioned"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Rescue is what a server that has run needs before its next start.
type Rescue struct {
	Tokens Tokens
	// Files go before the tokens.
	Files []host.File
	// Doubted is the generation in Tokens, if the datastore may have another.
	Doubted int
	// Remove has files that could stop the start.
	Remove []string
}

// peerPatience bounds the questions to other servers, which may all be down too.
const peerPatience = 15 * time.Second

// BeforeStart readies a server that may have gone down in the middle of a
// rotation, or been taken back to a snapshot. It works without the store, whose
// records are then nil, and changes nothing for a server that is running.
func (m *Machine) BeforeStart(ctx context.Context, stored records.Records, tokens Tokens) (Rescue, error) {
	rescue := Rescue{Tokens: tokens}
	j, err := state.LoadJournal(m.host)
	if errors.Is(err, versioned.ErrNewer) {
		return rescue, nil // what a later release was doing is not known
	}
	if err != nil {
		return rescue, err
	}
	server, agent := stored.ServerToken, stored.AgentToken
	configured := j.GenerationOf(identity.TokenPassword(tokens.Own), server)
	inRound := j.Memory.Round != "" || j.Memory.Passwords != nil
	rotated := server == nil || server.Generation > 1 || agent.Generation > 1 || agent.Pending || stored.Trust.Generation > 1
	// A server that nothing of ours has led into a rotation is left as it is.
	involved := m.host.Exists(state.JournalPath) || m.profile.Join != "" || m.config.Get("datastore-endpoint") != ""
	reset := m.host.Exists(m.config.ResetFlag())
	if !reset && (!involved || !inRound && !rotated) || syncer.Listening(ctx, m.config.SupervisorAddress()) {
		return rescue, nil
	}
	// Were cred left empty, k3s would make new CAs.
	if passwd := m.config.Server(supervisor.Passwd); m.host.Exists(passwd) && m.host.Exists(m.config.Server(supervisor.IPSecKey)) {
		rescue.Remove = []string{passwd}
	}
	if reset {
		// The reset has proved the password, and made this server the whole
		// cluster. What it knew of the old one no longer holds, and its
		// listener's certificate may be from a CA that is yet to come.
		file, err := state.Journal{Memory: rollout.Memory{Enrolled: true}, Flags: j.Flags}.File(m.host)
		rescue.Files = []host.File{file, m.listenerTrigger()}
		return rescue, err
	}
	if configured == 0 {
		return rescue, nil
	}

	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	written, _ := m.host.Read(m.config.Server("token")) // only a hint
	start := rollout.Start{Configured: configured, Written: j.GenerationOf(identity.TokenPassword(pki.NewSecret(written)), server)}
	if inRound || server != nil && server.Generation > configured {
		start.Record = m.record(ctx, j, stored)
	}
	if server != nil && m.profile.Join != "" {
		start.Stored = server.Generation
	}
	generation, memory := j.Memory.ChoosePassword(start)
	hash := tokens.hash()
	if inRound || start.Record != nil || m.config.Is("disable-etcd") {
		hash = m.peerHash(ctx, hash)
	}
	if password := j.Password(generation, server); !password.IsZero() && (generation != configured || hash != tokens.hash()) {
		if rescue.Tokens.Own = password; hash != "" {
			rescue.Tokens.Own = identity.SecureToken(identity.KindServerToken, hash, password)
		}
	}
	if memory.Passwords == nil && j.Memory.Passwords == nil {
		return rescue, nil
	}
	j.Remember(memory, server)
	file, err := j.File(m.host)
	rescue.Files, rescue.Doubted = []host.File{file}, memory.Tried
	return rescue, err
}

// record asks the other servers for the shared record, with this one's credentials.
func (m *Machine) record(ctx context.Context, j state.Journal, stored records.Records) *rollout.Record {
	facts := m.Facts()
	api, err := kube.New(m.host, "", facts.Access)
	if err != nil {
		return nil
	}
	for _, url := range slices.Concat(facts.APIs[1:], j.Peers) {
		if lock, err := api.At(url).ReadLock(ctx); err == nil && lock.Newer == nil && (stored.CA == nil || lock.Lineage == lineage(&stored)) {
			return &lock.Record
		}
	}
	return nil
}

// peerHash returns the hash of the CA at the join address, or else fallback. A
// server that pins another cannot ask that peer for the bootstrap data.
func (m *Machine) peerHash(ctx context.Context, fallback string) string {
	url, err := distro.ParseServerURL(m.config.Get("server"))
	if err != nil {
		return fallback
	}
	client := supervisor.New(m.config.Program(), url, pki.Pool(m.certificates(m.config.TLS("server-ca.crt"))...))
	defer client.Close()
	bundle, err := client.ServerCA(ctx)
	if err != nil {
		return fallback
	}
	hash, err := pki.CAHash(bundle, time.Now())
	if err != nil {
		return fallback
	}
	return hash
}
