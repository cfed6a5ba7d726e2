package k3snode

import (
	"cmp"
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

// startPlan is what a server that has run needs before its next start.
type startPlan struct {
	tokens Tokens
	// files are written before the tokens.
	files []host.File
	// remove has files that could stop the start.
	remove []string
	// trying is the generation of the password in tokens, if the datastore may have another.
	trying int
}

// peerTimeout bounds the requests to other servers, which may all be down too.
const peerTimeout = 15 * time.Second

// planStart prepares a server that may have gone down in the middle of a
// rotation, or been restored from a snapshot. It works without the store, whose
// records are then nil, and changes nothing for a server that is running.
func (m *Machine) planStart(ctx context.Context, stored records.Records, tokens Tokens) (startPlan, error) {
	plan := startPlan{tokens: tokens}
	journal, err := state.LoadJournal(m.host)
	if errors.Is(err, versioned.ErrNewer) {
		return plan, nil // what a later release was doing is not known
	}
	if err != nil {
		return plan, err
	}
	wasReset := m.host.Exists(m.config.ResetFlag())
	if !wasReset && !m.mayHaveRotated(journal, stored) {
		return plan, nil
	}
	if syncer.Listening(ctx, m.config.SupervisorAddress()) {
		return plan, nil
	}

	passwd := m.config.Server(supervisor.Passwd)
	passwdMayDiffer := wasReset || inRound(journal) || hasNewTokens(stored) || m.passwdWasRewritten()
	if passwdMayDiffer && m.host.Exists(passwd) && m.canSparePasswd(tokens.Own) {
		plan.remove = []string{passwd}
	}
	if wasReset {
		// The reset has proved the password, and made this server the whole
		// cluster. What it knew of the old one no longer holds, and its
		// listener's certificate may be from a CA that is newer than the snapshot.
		fresh := state.Journal{Memory: rollout.Memory{Enrolled: true}, Flags: journal.Flags}
		file, err := fresh.File(m.host)
		plan.files = []host.File{file, m.listenerTrigger()}
		return plan, err
	}
	return m.chooseStartToken(ctx, plan, journal, stored)
}

func inRound(journal state.Journal) bool {
	return journal.Memory.Round != "" || journal.Memory.Passwords != nil
}

// mayHaveRotated reports whether k3spki may have led this server, or its cluster, into a rotation.
func (m *Machine) mayHaveRotated(journal state.Journal, stored records.Records) bool {
	syncHasRun := m.host.Exists(state.JournalPath)
	hasPeers := m.profile.Join != "" || m.config.Get("datastore-endpoint") != ""
	if !syncHasRun && !hasPeers {
		return false
	}
	storeAway := stored.ServerToken == nil
	if storeAway || inRound(journal) {
		return true
	}
	return hasNewTokens(stored) || stored.Trust.Generation > 1
}

// hasNewTokens reports whether the store has other passwords than the cluster began with.
func hasNewTokens(stored records.Records) bool {
	if stored.ServerToken == nil {
		return false
	}
	return stored.ServerToken.Generation > 1 || stored.AgentToken.Generation > 1 || stored.AgentToken.Pending
}

// chooseStartToken gives plan the password and the CA hash that the cluster most likely has now.
func (m *Machine) chooseStartToken(ctx context.Context, plan startPlan, journal state.Journal, stored records.Records) (startPlan, error) {
	serverToken := stored.ServerToken
	configured := journal.GenerationOf(identity.TokenPassword(plan.tokens.Own), serverToken)
	if configured == 0 {
		return plan, nil
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()

	written, _ := m.host.Read(m.config.Server("token")) // only a hint
	start := rollout.Start{
		Configured: configured,
		Written:    journal.GenerationOf(identity.TokenPassword(pki.NewSecret(written)), serverToken),
	}
	storeIsAhead := serverToken != nil && serverToken.Generation > configured
	if inRound(journal) || storeIsAhead {
		start.Record = m.readRecordFromPeers(ctx, journal, stored)
	}
	if serverToken != nil && m.profile.Join != "" {
		start.Stored = serverToken.Generation
	}
	generation, memory := journal.Memory.ChoosePassword(start)

	hash := plan.tokens.caHash()
	if inRound(journal) || start.Record != nil || m.config.Is("disable-etcd") {
		hash = cmp.Or(m.peerCAHash(ctx), hash)
	}
	password := journal.Password(generation, serverToken)
	changed := generation != configured || hash != plan.tokens.caHash()
	if changed && !password.IsZero() {
		plan.tokens.Own = password
		if hash != "" {
			plan.tokens.Own = identity.SecureToken(identity.KindServerToken, hash, password)
		}
	}

	if memory.Passwords == nil && journal.Memory.Passwords == nil {
		return plan, nil
	}
	journal.Remember(memory, serverToken)
	file, err := journal.File(m.host)
	plan.files = append(plan.files, file)
	plan.trying = memory.Tried
	return plan, err
}

// readRecordFromPeers reads the servers' shared record through the other servers,
// with this one's credentials. It returns nil if none of them gives it.
func (m *Machine) readRecordFromPeers(ctx context.Context, journal state.Journal, stored records.Records) *rollout.Record {
	facts := m.Facts()
	api, err := kube.New(m.host, "", facts.Access)
	if err != nil {
		return nil
	}
	for _, url := range slices.Concat(facts.APIs[1:], journal.Peers) {
		lock, err := api.At(url).ReadLock(ctx)
		if err != nil || lock.Newer != nil {
			continue
		}
		if stored.CA == nil || lock.Lineage == lineage(&stored) {
			return &lock.Record
		}
	}
	return nil
}

// peerCAHash returns the hash of the CA at the join address, or "". A server
// whose token has another hash cannot get the bootstrap data from that peer. See
// shouldBootstrapLoad in k3s-io/k3s, pkg/cluster/bootstrap.go.
func (m *Machine) peerCAHash(ctx context.Context) string {
	url, err := distro.ParseServerURL(m.config.Get("server"))
	if err != nil {
		return ""
	}
	client := supervisor.New(m.config.Program(), url, m.serverRoots())
	defer client.Close()
	bundle, err := client.ServerCA(ctx)
	if err != nil {
		return ""
	}
	hash, err := pki.CAHash(bundle, time.Now())
	if err != nil {
		return ""
	}
	return hash
}
