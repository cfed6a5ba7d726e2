package k3snode

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
)

// joinsByURL reports whether the node gets into its cluster through a server,
// and not through an external datastore.
func (i installer) joinsByURL(config k3s.Config) bool {
	return !i.IsServer() || config.Get("datastore-endpoint") == ""
}

// hasJoined reports whether the node can start without being let in. A server
// that was turned away halfway has run, but has not joined.
func (i installer) hasJoined(config k3s.Config) bool {
	if i.IsServer() && i.joinsByURL(config) && !config.Is("disable-etcd") {
		return i.Host.Exists(config.Server("db/etcd/member/wal"))
	}
	return i.hasRun(config.Layout)
}

// joinSettings asks the servers at the join address which CA and passwords they
// have. It returns nothing where the node can do without their answer.
func (i installer) joinSettings(ctx context.Context, config k3s.Config, stored records.Records) (JoinSettings, error) {
	var joinSettings JoinSettings
	joined := i.hasJoined(config)
	switch {
	case i.Profile.Join == "" || i.Founds || i.TokenGeneration != 0 || joined && i.IsServer():
		return joinSettings, nil
	case i.IsServer() && i.joinsByURL(config) && i.Host.Exists(config.Server("db/state.db")):
		return joinSettings, fmt.Errorf("this server has a datastore of its own in %s, which joining %s would abandon; leave --join out", i.Host.Path(config.Server("db")), i.Profile.Join)
	}
	joiner := Joiner{Config: config, URL: i.Profile.Join, Stored: stored, Log: i.Log}
	if joined {
		ctx, cancel := context.WithTimeout(ctx, node.JoinedTimeout)
		defer cancel()
		joinSettings, err := joiner.Agent(ctx)
		if err != nil {
			i.Log.Warn("the servers cannot be asked, so this node starts with what it has", "reason", err)
			return JoinSettings{}, nil
		}
		return joinSettings, nil
	}
	ask := Joiner.Agent
	if i.IsServer() {
		ask = Joiner.Server
	}
	err := records.Retry(ctx, i.Log, "the cluster at "+i.Profile.Join, func() (again bool, err error) {
		joinSettings, err = ask(joiner, ctx)
		switch {
		case errors.Is(err, ErrNoAnswer) && !i.joinsByURL(config):
			// This may be the first server, and the datastore settles that.
			i.Log.Warn("going by the store alone", "reason", err)
			return false, nil
		case errors.Is(err, supervisor.ErrRefused):
			// The cluster may have taken a password since the store was read.
			if fresh, err := (i.Fetcher(stored)).Once(ctx, i.Profile.Role.Reads()...); err == nil {
				joiner.Stored = fresh
			}
		}
		return true, err
	})
	return joinSettings, err
}

// seedFrom gives files the content that the cluster has. A joining server
// checks its peer against the CA on its own disk.
func seedFrom(files []host.File, layout k3s.Layout, bootstrap supervisor.Files) {
	for n, file := range files {
		if content, found := bootstrap[strings.TrimPrefix(file.Path, layout.Server("")+"/")]; found {
			files[n].Content = content
		}
	}
}

// fallBack returns the tokens for a server that an external datastore has
// refused: the password before the last one tried, and after the first, the
// current one again. k3s makes cred before it reads the datastore, and fills it
// only afterwards.
func (i installer) fallBack(config k3s.Config, stored records.Records, chosen Tokens) (Tokens, error) {
	if i.joinsByURL(config) || !i.Host.Exists(config.Server("cred")) {
		return chosen, nil
	}
	last, err := ReadTokens(i.Host, config)
	tried := stored.ServerToken.GenerationOf(identity.TokenPassword(last.Own))
	if err != nil || tried < 2 {
		return chosen, err
	}
	i.Log.Warn("the last start failed, perhaps as the datastore has an earlier server token; trying that", "generation", tried-1)
	password, err := stored.ServerToken.At(tried - 1)
	chosen.Own = identity.SecureToken(identity.KindServerToken, stored.Trust.CAHash, password)
	return chosen, err
}

// planRestart readies a server that has run for a start, which may come in the middle of a rotation.
func (i installer) planRestart(ctx context.Context, config k3s.Config, stored records.Records, tokens Tokens) (node.Plan, error) {
	machine := &Machine{host: i.Host, profile: i.Profile, config: config}
	rescue, err := machine.BeforeStart(ctx, stored, tokens)
	if err != nil {
		return node.Plan{}, err
	}
	if rescue.Doubted != 0 {
		i.Log.Warn("the server token is being rotated; if this start is refused, the next tries another", "generation", rescue.Doubted)
	}
	files, err := rescue.Tokens.Files(config, i.Profile)
	return node.Plan{Remove: rescue.Remove, Files: append(rescue.Files, files...)}, err
}

// PlanOffline keeps the tokens that the node has. On k3os it also puts back the drop-in.
func (Driver) PlanOffline(ctx context.Context, in node.Install) (node.Plan, error) {
	i := installer{in}
	config, err := i.config()
	if err != nil {
		return node.Plan{}, err
	}
	tokens, err := ReadTokens(i.Host, config)
	if err != nil {
		return node.Plan{}, err
	}
	if i.IsServer() {
		return i.planRestart(ctx, config, records.Records{}, tokens)
	}
	files, err := tokens.Files(config, i.Profile)
	return node.Plan{Files: files}, err
}
