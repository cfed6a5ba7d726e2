package install

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/k3snode"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// seedTime is the modification time of seeded files. Where they differ from the
// datastore, k3s then replaces them; with a recent time it would refuse to start.
var seedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

func (i Installer) isServer() bool { return i.Profile.Role == identity.RoleServer }

func (i Installer) k3sConfig() (k3s.Config, error) {
	return k3s.LoadConfig(i.Host.Disk, i.Profile.Distribution, i.isServer(), i.Profile.DataDir)
}

func (i Installer) k3sHasRun(layout k3s.Layout) bool {
	if i.isServer() {
		return layout.ServerHasRun(i.Host.Disk)
	}
	return layout.AgentHasJoined(i.Host.Disk)
}

func (i Installer) k3sEstablished() bool {
	config, err := i.k3sConfig()
	return err == nil && i.k3sHasRun(config.Layout) && i.Host.Exists(config.TokenFile())
}

func (i Installer) planK3s(ctx context.Context, material fetch.Material) ([]host.File, error) {
	config, err := i.k3sConfig()
	if err != nil {
		return nil, err
	}
	var files []host.File
	if i.isServer() {
		if files, err = i.bootstrapFiles(config.Layout, material); err != nil {
			return nil, err
		}
	}
	invitation, err := i.invitation(ctx, config, material)
	if err != nil {
		return nil, err
	}
	seedFrom(files, config.Layout, invitation.Bootstrap)
	chosen := invitation.Tokens
	if chosen.Own.IsZero() {
		// An agent that came with an imported cluster goes on with the token it has.
		if chosen, err = i.chooseTokens(ctx, config, material); err != nil || chosen.Own.IsZero() {
			return nil, err
		}
	}
	if chosen.Settings = nil; i.founds {
		chosen.Settings = foundingSettings(config.Distribution)
	} else if i.Profile.Join != "" && i.joinsByURL(config) && i.TokenGeneration == 0 {
		chosen.Settings = k3s.DropInSettings{"server": i.Profile.Join}
	}
	if _, err := chosen.Files(config, i.Profile); err != nil {
		return nil, err
	}
	if i.isServer() && config.ServerHasRun(i.Host.Disk) && i.TokenGeneration == 0 {
		if chosen, files, err = i.rescue(ctx, material, chosen); err != nil {
			return nil, err
		}
	}
	configured, err := chosen.Files(config, i.Profile)
	return append(files, configured...), err
}

// bootstrapFiles returns the shared files to seed: all of them, or none on a
// server that has run.
func (i Installer) bootstrapFiles(layout k3s.Layout, material fetch.Material) ([]host.File, error) {
	keys, err := distro.ServiceKeyFiles(layout.Distribution, material.ServiceKeys)
	if err != nil {
		return nil, err
	}
	files := host.Place(layout.TLS(""), append(distro.CAFiles(material.CA), keys...), seedTime)
	if !layout.ServerHasRun(i.Host.Disk) {
		return files, nil
	}
	certificate, _ := distro.CAPaths(layout.Distribution, identity.PurposeServer)
	if err := i.checkSameCluster(layout.TLS(certificate), material.Trust); err != nil {
		return nil, err
	}
	var differing []string
	for _, file := range files {
		// Each server may have kubelet keys of its own.
		name := path.Base(file.Path)
		if text, _ := i.Host.Read(file.Path); text != file.Content.Reveal() && name != distro.ServingKubeletKey && name != distro.ClientKubeletKey {
			differing = append(differing, file.Path)
		}
	}
	if len(differing) > 0 {
		i.Log.Warn("this server has run, so its bootstrap files are left alone although they differ from the store; `k3spki sync` carries a rotation into the cluster",
			"files", differing)
	}
	return nil, nil
}

// checkSameCluster fails if the CA in a file was never one of trust's. A file
// that is missing or unreadable proves nothing.
func (i Installer) checkSameCluster(file string, trust *identity.Trust) error {
	text, _ := i.Host.Read(file)
	certs, _ := pki.ParseCertificates(text)
	if len(certs) == 0 || trust.GenerationOf(certs[0]) != 0 {
		return nil
	}
	return fmt.Errorf("%s has already run here with a CA that cluster %q never had (%q in %s), so nothing was changed: replacing a live CA stops the server and rotates nothing. "+
		"To keep this cluster, store it with `k3spki import`, then rotate with Terraform and `k3spki sync`. If the files are left over from building the image, build it without starting the service",
		trust.Distribution, trust.Cluster, certs[0].Subject, i.Host.Path(file))
}

// chooseTokens decides which passwords and which CA hash to configure. A node
// that has run keeps its own, since the store may be ahead of the cluster.
func (i Installer) chooseTokens(ctx context.Context, config k3s.Config, material fetch.Material) (k3snode.Tokens, error) {
	var chosen k3snode.Tokens
	var err error
	switch {
	case i.k3sEstablished():
		chosen, err = k3snode.ReadTokens(i.Host, config)
	case !i.isServer() && i.k3sHasRun(config.Layout) && material.AgentToken.Pending:
	case !i.isServer() && material.AgentToken.Pending && config.Distribution == identity.K3os:
		err = errors.New("this cluster's agents join with the server token, which k3spki never gives an agent, and k3os cannot learn another; give this agent its token in k3os.token, and run only `k3spki sync` on it")
	case !i.isServer():
		chosen.Own, err = i.awaitAgentToken(ctx, material)
	case config.ServerHasRun(i.Host.Disk):
		chosen, err = i.liveTokens(config.Layout, material)
	default:
		if chosen, err = storedTokens(material); err == nil {
			chosen, err = i.fallBack(config, material, chosen)
		}
	}
	if err != nil || i.TokenGeneration == 0 {
		return chosen, err
	}
	if !i.isServer() {
		return k3snode.Tokens{}, errors.New("--token-generation picks a server password, which an agent never gets; leave it out")
	}
	// With no hash in it, the token suits whichever CAs the snapshot brings back.
	chosen.Own, err = material.ServerToken.At(i.TokenGeneration)
	return chosen, err
}

func storedTokens(material fetch.Material) (k3snode.Tokens, error) {
	if material.AgentToken.Current().Equal(material.ServerToken.Current()) {
		return k3snode.Tokens{}, identity.ErrSameTokens
	}
	chosen := k3snode.Tokens{Own: material.ServerToken.Secure(material.Trust.CAHash)}
	if !material.AgentToken.Pending {
		chosen.Agent = material.AgentToken.Current()
	}
	return chosen, nil
}

// liveTokens takes over the passwords of a server that has run without k3spki.
func (i Installer) liveTokens(layout k3s.Layout, material fetch.Material) (k3snode.Tokens, error) {
	live, err := layout.Passwords(i.Host.Disk)
	switch {
	case err != nil:
		return k3snode.Tokens{}, err
	case live.Server.IsZero():
		return storedTokens(material)
	case material.ServerToken.GenerationOf(live.Server) == 0:
		return k3snode.Tokens{}, fmt.Errorf("%s has already run here with a server token that cluster %q never had, so nothing was changed: with another one it would not start. "+
			"Store this cluster with `k3spki import`, then rotate with Terraform and `k3spki sync`", layout.Distribution, i.Profile.Cluster)
	}
	hash := material.Trust.CAHash
	certificate, _ := distro.CAPaths(layout.Distribution, identity.PurposeServer)
	if bundle, err := i.Host.Read(layout.TLS(certificate)); err == nil {
		if liveHash, err := pki.CAHash(bundle, i.Now()); err == nil {
			hash = liveHash
		}
	}
	return k3snode.Tokens{Own: identity.SecureToken(identity.KindServerToken, hash, live.Server), Agent: live.Agent}, nil
}

// awaitAgentToken waits while the cluster may not know the agent password.
func (i Installer) awaitAgentToken(ctx context.Context, material fetch.Material) (pki.Secret, error) {
	token, reread := material.AgentToken, false
	err := fetch.Retry(ctx, i.Log, "the cluster to learn its agent token", func() (bool, error) {
		if reread {
			fresh, err := fetch.Fetcher{Ledger: i.Ledger, Seen: material.Seen, Log: i.Log}.Await(ctx, identity.KindAgentToken)
			if err != nil {
				return false, err
			}
			token = fresh.AgentToken
		}
		if reread = token.Pending; reread {
			return true, errors.New("the cluster was imported without a separate agent token, and the stored one is pending; once `k3spki sync` on the servers has introduced it, pass --join, or run `k3spki import` again on a server to record that")
		}
		return false, nil
	})
	return token.Secure(material.Trust.CAHash), err
}
