package k3snode

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// installer is one run of install on a node of these distributions.
type installer struct{ node.Install }

// HasJoined implements node.Driver.
func (Driver) HasJoined(in node.Install) bool { return installer{in}.canStartAlone() }

// Plan implements node.Driver.
func (Driver) Plan(ctx context.Context, in node.Install, stored records.Records) (node.Plan, error) {
	in.Profile.Seen = stored.Seen
	plan, err := installer{in}.plan(ctx, stored)
	plan.Profile = in.Profile
	return plan, err
}

func (i installer) config() (k3s.Config, error) {
	return k3s.LoadConfig(i.Host.Disk, i.Profile.Distribution, i.IsServer(), i.Profile.DataDir)
}

func (i installer) hasRun(layout k3s.Layout) bool {
	if i.IsServer() {
		return layout.ServerHasRun(i.Host.Disk)
	}
	return layout.AgentHasJoined(i.Host.Disk)
}

func (i installer) canStartAlone() bool {
	config, err := i.config()
	return err == nil && i.hasRun(config.Layout) && i.Host.Exists(config.TokenFile())
}

func (i installer) plan(ctx context.Context, stored records.Records) (node.Plan, error) {
	config, err := i.config()
	if err != nil {
		return node.Plan{}, err
	}
	var seeds []host.File
	if i.IsServer() {
		if seeds, err = i.bootstrapFiles(config.Layout, stored); err != nil {
			return node.Plan{}, err
		}
	}
	joinSettings, err := i.joinSettings(ctx, config, stored)
	if err != nil {
		return node.Plan{}, err
	}
	seedFrom(seeds, config.Layout, joinSettings.Bootstrap)
	tokens := joinSettings.Tokens
	if tokens.Own.IsZero() {
		if tokens, err = i.chooseTokens(ctx, config, stored); err != nil {
			return node.Plan{}, err
		}
	}
	if tokens.Own.IsZero() {
		// An agent that came with an imported cluster goes on with the token it has.
		return node.Plan{}, nil
	}
	tokens.Settings = i.dropInSettings(config)
	files, err := tokens.Files(config, i.Profile)
	if err != nil {
		return node.Plan{}, err
	}
	if i.IsServer() && config.ServerHasRun(i.Host.Disk) && i.TokenGeneration == 0 {
		return i.planRestart(ctx, config, stored, tokens)
	}
	return node.Plan{Files: append(seeds, files...)}, nil
}

// dropInSettings says whether the node founds the cluster, or where it joins.
func (i installer) dropInSettings(config k3s.Config) k3s.DropInSettings {
	switch {
	case i.Founds:
		return foundingSettings(config.Distribution)
	case i.Profile.Join != "" && i.joinsByURL(config) && i.TokenGeneration == 0:
		return k3s.DropInSettings{"server": i.Profile.Join}
	}
	return nil
}

// bootstrapFiles returns the shared files to seed: all of them, or none on a
// server that has run.
func (i installer) bootstrapFiles(layout k3s.Layout, stored records.Records) ([]host.File, error) {
	spec := k3s.Spec(layout.Distribution)
	keys, err := spec.KeyFiles(stored.ServiceKeys)
	if err != nil {
		return nil, err
	}
	files := host.Place(layout.TLS(""), append(spec.RenderCAs(stored.CA), keys...), node.SeedTime)
	if !layout.ServerHasRun(i.Host.Disk) {
		return files, nil
	}
	if err := i.checkSameCluster(layout.CA(identity.PurposeServer), stored.Trust); err != nil {
		return nil, err
	}
	var differing []string
	for _, file := range files {
		// Each server may have kubelet keys of its own.
		name := path.Base(file.Path)
		if text, _ := i.Host.Read(file.Path); text != file.Content.Reveal() && name != k3s.ServingKubeletKey && name != k3s.ClientKubeletKey {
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
func (i installer) checkSameCluster(file string, trust *identity.Trust) error {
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
func (i installer) chooseTokens(ctx context.Context, config k3s.Config, stored records.Records) (Tokens, error) {
	var chosen Tokens
	var err error
	switch {
	case i.canStartAlone():
		chosen, err = ReadTokens(i.Host, config)
	case !i.IsServer() && i.hasRun(config.Layout) && stored.AgentToken.Pending:
	case !i.IsServer() && stored.AgentToken.Pending && config.Distribution == identity.K3os:
		err = errors.New("this cluster's agents join with the server token, which k3spki never gives an agent, and k3os cannot learn another; give this agent its token in k3os.token, and run only `k3spki sync` on it")
	case !i.IsServer():
		chosen.Own, err = i.awaitAgentToken(ctx, stored)
	case config.ServerHasRun(i.Host.Disk):
		chosen, err = i.liveTokens(config.Layout, stored)
	default:
		if chosen, err = storedTokens(stored); err == nil {
			chosen, err = i.fallBack(config, stored, chosen)
		}
	}
	if err != nil || i.TokenGeneration == 0 {
		return chosen, err
	}
	if !i.IsServer() {
		return Tokens{}, errors.New("--token-generation picks a server password, which an agent never gets; leave it out")
	}
	// With no hash in it, the token suits whichever CAs the snapshot brings back.
	chosen.Own, err = stored.ServerToken.At(i.TokenGeneration)
	return chosen, err
}

func storedTokens(stored records.Records) (Tokens, error) {
	if stored.AgentToken.Current().Equal(stored.ServerToken.Current()) {
		return Tokens{}, identity.ErrSameTokens
	}
	chosen := Tokens{Own: stored.ServerToken.Secure(stored.Trust.CAHash)}
	if !stored.AgentToken.Pending {
		chosen.Agent = stored.AgentToken.Current()
	}
	return chosen, nil
}

// liveTokens takes over the passwords of a server that has run without k3spki.
func (i installer) liveTokens(layout k3s.Layout, stored records.Records) (Tokens, error) {
	live, err := layout.Passwords(i.Host.Disk)
	switch {
	case err != nil:
		return Tokens{}, err
	case live.Server.IsZero():
		return storedTokens(stored)
	case stored.ServerToken.GenerationOf(live.Server) == 0:
		return Tokens{}, fmt.Errorf("%s has already run here with a server token that cluster %q never had, so nothing was changed: with another one it would not start. "+
			"Store this cluster with `k3spki import`, then rotate with Terraform and `k3spki sync`", layout.Distribution, i.Profile.Cluster)
	}
	hash := stored.Trust.CAHash
	if bundle, err := i.Host.Read(layout.CA(identity.PurposeServer)); err == nil {
		if liveHash, err := pki.CAHash(bundle, i.Now()); err == nil {
			hash = liveHash
		}
	}
	return Tokens{Own: identity.SecureToken(identity.KindServerToken, hash, live.Server), Agent: live.Agent}, nil
}

// awaitAgentToken waits while the cluster may not know the agent password.
func (i installer) awaitAgentToken(ctx context.Context, stored records.Records) (pki.Secret, error) {
	token, reread := stored.AgentToken, false
	err := records.Retry(ctx, i.Log, "the cluster to learn its agent token", func() (bool, error) {
		if reread {
			fresh, err := i.Fetcher(stored).Await(ctx, identity.KindAgentToken)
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
	return token.Secure(stored.Trust.CAHash), err
}
