package k3snode

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Tokens is how a node is configured to join.
type Tokens struct {
	// Own and Agent are the content of its two token files. An empty one is not configured.
	Own, Agent pki.Secret
	// Settings has the drop-in's flags that say where to join, or that it founds.
	Settings k3s.DropInSettings
}

// ReadTokens returns what the token files and the drop-in hold.
func ReadTokens(h host.Host, config k3s.Config) (Tokens, error) {
	own, ownErr := h.ReadIfPresent(config.TokenFile())
	agent, agentErr := h.ReadIfPresent(config.AgentTokenFile())
	tokens := Tokens{
		Own:      pki.NewSecret(strings.TrimSpace(own)),
		Agent:    pki.NewSecret(strings.TrimSpace(agent)),
		Settings: k3s.DropInSettings{},
	}
	if url := config.Ours("server"); url != "" {
		tokens.Settings["server"] = url
	}
	if config.Ours("cluster-init") == "true" {
		tokens.Settings["cluster-init"] = true
	}
	return tokens, cmp.Or(ownErr, agentErr)
}

// caHash returns the CA hash in the node's own token, or "" if it is a bare password.
func (t Tokens) caHash() string {
	head, _, hasSeparator := strings.Cut(t.Own.Reveal(), "::")
	hash, hasPrefix := strings.CutPrefix(head, "K10")
	if !hasSeparator || !hasPrefix {
		return ""
	}
	return hash
}

// Files returns the token files, and last the drop-in that names them.
func (t Tokens) Files(config k3s.Config, profile state.Profile) ([]host.File, error) {
	settings := k3s.DropInSettings{"token-file": config.TokenFile()}
	files := []host.File{tokenFile(config.TokenFile(), t.Own)}
	if profile.Role == identity.RoleServer && !t.Agent.IsZero() {
		settings["agent-token-file"] = config.AgentTokenFile()
		files = append(files, tokenFile(config.AgentTokenFile(), t.Agent))
	}
	// Where a script works the directory out, --data-dir only tells us the result.
	if profile.DataDir != "" && !config.IsComputed("data-dir") {
		if err := checkDataDir(config); err != nil {
			return nil, err
		}
		// Without this, k3s would start in its default directory with keys of its own.
		settings["data-dir"] = config.DataDir
	}
	maps.Copy(settings, t.Settings)
	text, err := config.RenderDropIn(settings)
	if err != nil {
		return nil, err
	}
	dropIn := pki.NewSecret(text)
	if name := config.DropInCopy(); name != "" {
		files = append(files, host.File{Path: name, Content: dropIn, Mode: 0o600})
	}
	return append(files, host.File{Path: config.DropIn(), Content: dropIn, Mode: 0o600, DirMode: 0o755}), nil
}

func tokenFile(name string, token pki.Secret) host.File {
	file := host.File{Path: name, Content: pki.NewSecret(token.Reveal() + "\n"), Mode: 0o600, DirMode: 0o700}
	if path.Dir(name) == path.Dir(state.ProfilePath) {
		file.DirMode = 0o755 // anyone may read the profile
	}
	return file
}

// checkDataDir fails if the service's own configuration names another data directory.
func checkDataDir(config k3s.Config) error {
	elsewhere := config.SetElsewhere("data-dir")
	if len(elsewhere) == 0 {
		return nil
	}
	winner := elsewhere[len(elsewhere)-1]
	if config.Command.Path(winner.Value) == config.DataDir {
		return nil
	}
	return fmt.Errorf("--data-dir is %s, but %s sets another; leave the flag out, or make them agree", config.DataDir, winner.File)
}

// effectiveToken returns the token that the node would start with, ours or the operator's.
func (m *Machine) effectiveToken() pki.Secret {
	if file := m.config.Get("token-file"); file != "" {
		text, _ := m.host.Read(file) // it is only a candidate
		return pki.NewSecret(text)
	}
	return pki.NewSecret(m.config.Get("token"))
}

// generationsOf describes the token files without their secrets.
func (o observation) generationsOf(tokens Tokens) rollout.TokenFiles {
	if tokens.Own.IsZero() || o.stored == nil {
		return rollout.TokenFiles{}
	}
	own := identity.TokenPassword(tokens.Own)
	hash := tokens.caHash()
	if o.config.Ours("token-file") == "" {
		hash = "" // the drop-in is gone, and a hash that differs has it written again
	}
	if !o.isServer() {
		return rollout.TokenFiles{AgentToken: o.stored.AgentToken.GenerationOf(own), CAHash: hash}
	}
	return rollout.TokenFiles{
		ServerToken: cmp.Or(o.stored.ServerToken.GenerationOf(own), rollout.Unknown),
		AgentToken:  o.stored.AgentToken.GenerationOf(identity.TokenPassword(tokens.Agent)),
		CAHash:      hash,
	}
}

// writeTokens puts the wanted generations in the token files.
func (o observation) writeTokens(wanted rollout.TokenFiles) error {
	tokens, err := ReadTokens(o.host, o.config)
	if err != nil {
		return err
	}
	if wanted.AgentToken > 0 {
		tokens.Agent, err = o.stored.AgentToken.At(wanted.AgentToken)
		if err != nil {
			return err
		}
	}
	if o.isServer() {
		password, err := o.stored.ServerToken.At(wanted.ServerToken)
		if err != nil {
			return err
		}
		tokens.Own = identity.SecureToken(identity.KindServerToken, wanted.CAHash, password)
	} else {
		tokens.Own = identity.SecureToken(identity.KindAgentToken, wanted.CAHash, tokens.Agent)
	}
	files, err := tokens.Files(o.config, o.profile)
	if err != nil {
		return err
	}
	return o.host.Update(files...)
}

// candidates returns the likely passwords, and then all of token's, newest first.
func candidates(token *identity.Token, likely ...pki.Secret) []pki.Secret {
	for _, password := range slices.Backward(token.Passwords) {
		likely = append(likely, password.Text)
	}
	return likely
}
