package k3snode

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// OwnFiles implements node.Driver.
func (Driver) OwnFiles(in node.Install) []string {
	layout := k3s.NewLayout(in.Profile.Distribution, in.Profile.DataDir)
	if config, err := (installer{Install: in}).config(); err == nil {
		layout = config.Layout
	}
	files := []string{layout.TokenFile(), layout.AgentTokenFile(), layout.DropIn()}
	if name := layout.DropInCopy(); name != "" {
		files = append(files, name)
	}
	return files
}

// hasOwnTokens reports whether k3spki has configured the node's tokens, whatever is left of them.
func (i installer) hasOwnTokens(config k3s.Config) bool {
	return i.Host.Exists(config.TokenFile()) || config.Ours("token-file") != ""
}

// dropInIsWhole goes by the last of the drop-in's settings, which are sorted.
func dropInIsWhole(config k3s.Config) bool { return config.Ours("token-file") == config.TokenFile() }

// keepDataDir and keepJoinAddress take from the drop-in what a lost profile
// said. The drop-in is written from the profile, and would lose it otherwise.
func (i *installer) keepDataDir(config k3s.Config) {
	if i.ProfileLost {
		i.Profile.DataDir = cmp.Or(i.Profile.DataDir, config.Ours("data-dir"))
	}
}

func (i *installer) keepJoinAddress(config k3s.Config) {
	if i.ProfileLost {
		i.Profile.Join = cmp.Or(i.Profile.Join, config.Ours("server"))
	}
}

// repairedTokens returns the token files of a node that has run, with the
// password that the cluster runs in place of any that is damaged. The store may
// be away, and may be ahead of the cluster.
func (i installer) repairedTokens(ctx context.Context, config k3s.Config, stored records.Records) (Tokens, error) {
	tokens, err := ReadTokens(i.Host, config)
	if err != nil {
		return Tokens{}, err
	}
	machine := &Machine{host: i.Host, profile: i.Profile, config: config}
	damaged := machine.damagedTokenFiles(tokens, stored)
	if len(damaged) > 0 {
		i.Log.Warn("a token file is damaged; it gets the password that the cluster runs, if that can be learnt", "files", damaged)
	}
	inUse, _ := config.Passwords(i.Host.Disk) // an agent has none
	if slices.Contains(damaged, config.AgentTokenFile()) {
		tokens.Agent = inUse.Agent
	}
	if !slices.Contains(damaged, config.TokenFile()) {
		return tokens, nil
	}
	if !i.IsServer() {
		// Without the store nothing can be done, as an agent keeps no other copy.
		if stored.AgentToken != nil {
			tokens.Own = i.runningAgentToken(ctx, config, stored)
		}
		return tokens, nil
	}
	if inUse.Server.IsZero() {
		return Tokens{}, fmt.Errorf("%s is damaged, and the server's own files hold no password; copy it from another server", i.Host.Path(config.TokenFile()))
	}
	tokens.Own = i.secureToken(identity.KindServerToken, config.CA(identity.PurposeServer), inUse.Server)
	return tokens, nil
}

// secureToken gives a password the hash of the CA in a file, if that can be read.
func (i installer) secureToken(kind identity.Kind, caFile string, password pki.Secret) pki.Secret {
	bundle, _ := i.Host.Read(caFile)
	hash, err := pki.CAHash(bundle, i.Now())
	if err != nil {
		return password
	}
	return identity.SecureToken(kind, hash, password)
}

// runningAgentToken asks the servers which password they take. If none answers,
// it is the one that the store had when this node last read it, which sync corrects.
func (i installer) runningAgentToken(ctx context.Context, config k3s.Config, stored records.Records) pki.Secret {
	if url, err := distro.ParseServerURL(config.Get("server")); err == nil {
		i.Profile.Join = url
		if asked := i.queryAsJoinedAgent(ctx, config, stored); !asked.tokens.Own.IsZero() {
			return asked.tokens.Own
		}
	}
	unseen := 0
	if seen, found := i.Profile.Seen[identity.KindAgentToken]; found {
		unseen = stored.AgentToken.Serial - seen.Serial
	}
	generation := max(stored.AgentToken.Oldest(), stored.AgentToken.Generation-unseen)
	password, _ := stored.AgentToken.At(generation) // it has every generation from the oldest
	return i.secureToken(identity.KindAgentToken, config.Agent("server-ca.crt"), password)
}

var (
	wholeToken    = regexp.MustCompile(`^K10[0-9a-f]{64}::[a-z]+:[[:graph:]]+$`)
	wholePassword = regexp.MustCompile(`^[[:graph:]]+$`)
)

// damagedTokenFiles names the token files that cannot hold what k3spki wrote, or
// what an operator would. A whole token with an unknown password is not among
// them: it may follow a rotation by hand.
func (m *Machine) damagedTokenFiles(tokens Tokens, stored records.Records) []string {
	journal, _ := state.LoadJournal(m.host) // it only adds passwords
	inUse, _ := m.config.Passwords(m.host.Disk)
	var damaged []string

	known := passwordsIn(stored.AgentToken)
	if m.isServer() {
		known = append(passwordsIn(stored.ServerToken), inUse.Server)
		for _, spare := range journal.Spares {
			known = append(known, pki.NewSecret(spare))
		}
	}
	// A bare password is for the restore of a snapshot.
	isBare := isAmong(tokens.Own, known)
	isWhole := wholeToken.MatchString(tokens.Own.Reveal()) && !isCutShort(tokens.Own, known)
	hasKnownPassword := tokens.caHash() != "" && isAmong(identity.TokenPassword(tokens.Own), known)
	if !isBare && !isWhole && !hasKnownPassword {
		damaged = append(damaged, m.config.TokenFile())
	}

	needsAgentToken := !tokens.Agent.IsZero() || m.config.Ours("agent-token-file") != ""
	known = append(passwordsIn(stored.AgentToken), inUse.Agent)
	if !m.isServer() || !needsAgentToken || isAmong(tokens.Agent, known) {
		return damaged
	}
	// Without the store, it may be a password that this server has yet to start with.
	mayBeNext := stored.AgentToken == nil && wholePassword.MatchString(tokens.Agent.Reveal()) && !isCutShort(tokens.Agent, known)
	if !mayBeNext {
		damaged = append(damaged, m.config.AgentTokenFile())
	}
	return damaged
}

// isCutShort reports whether a token ends in the middle of one of the known passwords.
func isCutShort(token pki.Secret, known []pki.Secret) bool {
	held := identity.TokenPassword(token).Reveal()
	return slices.ContainsFunc(known, func(password pki.Secret) bool {
		return len(held) < len(password.Reveal()) && strings.HasPrefix(password.Reveal(), held)
	})
}

// passwordsIn takes a token that may be nil.
func passwordsIn(token *identity.Token) []pki.Secret {
	if token == nil {
		return nil
	}
	return candidates(token)
}

func isAmong(password pki.Secret, known []pki.Secret) bool {
	return !password.IsZero() && slices.ContainsFunc(known, password.Equal)
}

// tokenProblems asks for attention to a token file that the next start would fail on.
func (o observation) tokenProblems() []error {
	tokens, err := ReadTokens(o.host, o.config)
	if err != nil || o.config.Ours("token-file") == "" {
		return nil
	}
	var stored records.Records
	if o.stored != nil {
		stored = *o.stored
	}
	var problems []error
	for _, name := range o.damagedTokenFiles(tokens, stored) {
		problems = append(problems, fmt.Errorf("%s is damaged; `k3spki install` repairs it", name))
	}
	return problems
}
