package k3snode

import (
	"cmp"
	"fmt"
	"io/fs"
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
	own, err := h.ReadIfPresent(config.TokenFile())
	agent, agentErr := h.ReadIfPresent(config.AgentTokenFile())
	tokens := Tokens{pki.NewSecret(strings.TrimSpace(own)), pki.NewSecret(strings.TrimSpace(agent)), k3s.DropInSettings{}}
	if url := config.Ours("server"); url != "" {
		tokens.Settings["server"] = url
	}
	if config.Ours("cluster-init") == "true" {
		tokens.Settings["cluster-init"] = true
	}
	return tokens, cmp.Or(err, agentErr)
}

// hash returns the CA hash in the node's own token, or "".
func (t Tokens) hash() string {
	head, _, secure := strings.Cut(t.Own.Reveal(), "::")
	if hash, found := strings.CutPrefix(head, "K10"); found && secure {
		return hash
	}
	return ""
}

// Files returns the token files, and last the drop-in that names them.
func (t Tokens) Files(config k3s.Config, p state.Profile) ([]host.File, error) {
	dirMode := fs.FileMode(0o700)
	if path.Dir(config.TokenFile()) == path.Dir(state.ProfilePath) {
		dirMode = 0o755 // anyone may read the profile
	}
	tokenFile := func(name string, token pki.Secret) host.File {
		return host.File{Path: name, Content: pki.NewSecret(token.Reveal() + "\n"), Mode: 0o600, DirMode: dirMode}
	}
	settings := k3s.DropInSettings{"token-file": config.TokenFile()}
	files := []host.File{tokenFile(config.TokenFile(), t.Own)}
	if p.Role == identity.RoleServer && !t.Agent.IsZero() {
		settings["agent-token-file"] = config.AgentTokenFile()
		files = append(files, tokenFile(config.AgentTokenFile(), t.Agent))
	}
	if p.DataDir != "" {
		// Without this, k3s would start in its default directory with keys of its own.
		settings["data-dir"] = config.DataDir
		if foreign := config.SetElsewhere("data-dir"); len(foreign) > 0 && path.Clean(foreign[len(foreign)-1].Value) != config.DataDir {
			return nil, fmt.Errorf("--data-dir is %s, but %s sets another; leave the flag out, or make them agree", config.DataDir, foreign[len(foreign)-1].File)
		}
	}
	maps.Copy(settings, t.Settings)
	text, err := config.RenderDropIn(settings)
	if name := config.DropInCopy(); name != "" {
		files = append(files, host.File{Path: name, Content: pki.NewSecret(text), Mode: 0o600})
	}
	return append(files, host.File{Path: config.DropIn(), Content: pki.NewSecret(text), Mode: 0o600, DirMode: 0o755}), err
}

// configured returns the token files by generation.
func (m observation) configured() (rollout.TokenFiles, Tokens, error) {
	tokens, err := ReadTokens(m.host, m.config)
	if err != nil || tokens.Own.IsZero() || m.stored == nil {
		return rollout.TokenFiles{}, tokens, err
	}
	own, hash := identity.TokenPassword(tokens.Own), tokens.hash()
	if m.config.Ours("token-file") == "" {
		hash = "" // the drop-in is gone, and this has it written again
	}
	if !m.isServer() {
		return rollout.TokenFiles{AgentToken: m.stored.AgentToken.GenerationOf(own), CAHash: hash}, tokens, nil
	}
	return rollout.TokenFiles{
		ServerToken: cmp.Or(m.stored.ServerToken.GenerationOf(own), rollout.Unknown),
		AgentToken:  m.stored.AgentToken.GenerationOf(identity.TokenPassword(tokens.Agent)), CAHash: hash,
	}, tokens, nil
}

// configure writes the token files.
func (m observation) configure(config rollout.TokenFiles) error {
	tokens, err := ReadTokens(m.host, m.config)
	if err == nil && config.AgentToken > 0 {
		tokens.Agent, err = m.stored.AgentToken.At(config.AgentToken)
	}
	if tokens.Own = identity.SecureToken(identity.KindAgentToken, config.CAHash, tokens.Agent); err == nil && m.isServer() {
		tokens.Own, err = m.stored.ServerToken.At(config.ServerToken)
		tokens.Own = identity.SecureToken(identity.KindServerToken, config.CAHash, tokens.Own)
	}
	if err != nil {
		return err
	}
	files, err := tokens.Files(m.config, m.profile)
	if err != nil {
		return err
	}
	return m.host.Update(files...)
}

// candidates returns the likely passwords, and then all of token's, newest first.
func candidates(token *identity.Token, likely ...pki.Secret) []pki.Secret {
	for _, password := range slices.Backward(token.Passwords) {
		likely = append(likely, password.Text)
	}
	return likely
}
