package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/k3snode"
)

// joinsByURL reports whether the node gets into its cluster through a server,
// and not through an external datastore.
func (i Installer) joinsByURL(config k3s.Config) bool {
	return !i.isServer() || config.Get("datastore-endpoint") == ""
}

// hasJoined reports whether the node can start without being let in. A server
// that was turned away halfway has run, but has not joined.
func (i Installer) hasJoined(config k3s.Config) bool {
	if i.isServer() && i.joinsByURL(config) && !config.Is("disable-etcd") {
		return i.Host.Exists(config.Server("db/etcd/member/wal"))
	}
	return i.k3sHasRun(config.Layout)
}

// invitation asks the servers at the join address which CA and passwords they
// have. It returns nothing where the node can do without their answer.
func (i Installer) invitation(ctx context.Context, config k3s.Config, material fetch.Material) (k3snode.Invitation, error) {
	var invitation k3snode.Invitation
	joined := i.hasJoined(config)
	switch {
	case i.Profile.Join == "" || i.founds || i.TokenGeneration != 0 || joined && i.isServer():
		return invitation, nil
	case i.isServer() && i.joinsByURL(config) && i.Host.Exists(config.Server("db/state.db")):
		return invitation, fmt.Errorf("this server has a datastore of its own in %s, which joining %s would abandon; leave --join out", i.Host.Path(config.Server("db")), i.Profile.Join)
	}
	joiner := k3snode.Joiner{Config: config, URL: i.Profile.Join, Stored: material, Log: i.Log}
	if joined {
		ctx, cancel := context.WithTimeout(ctx, restartPatience)
		defer cancel()
		invitation, err := joiner.Agent(ctx)
		if err != nil {
			i.Log.Warn("the servers cannot be asked, so this node starts with what it has", "reason", err)
			return k3snode.Invitation{}, nil
		}
		return invitation, nil
	}
	ask := k3snode.Joiner.Agent
	if i.isServer() {
		ask = k3snode.Joiner.Server
	}
	err := fetch.Retry(ctx, i.Log, "the cluster at "+i.Profile.Join, func() (again bool, err error) {
		invitation, err = ask(joiner, ctx)
		switch {
		case errors.Is(err, k3snode.ErrNoAnswer) && !i.joinsByURL(config):
			// This may be the first server, and the datastore settles that.
			i.Log.Warn("going by the store alone", "reason", err)
			return false, nil
		case errors.Is(err, supervisor.ErrRefused):
			// The cluster may have taken a password since the store was read.
			if fresh, err := (fetch.Fetcher{Ledger: i.Ledger, Seen: material.Seen, Log: i.Log}).Once(ctx, i.Profile.Role.Reads()...); err == nil {
				joiner.Stored = fresh
			}
		}
		return true, err
	})
	return invitation, err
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
func (i Installer) fallBack(config k3s.Config, material fetch.Material, chosen k3snode.Tokens) (k3snode.Tokens, error) {
	if i.joinsByURL(config) || !i.Host.Exists(config.Server("cred")) {
		return chosen, nil
	}
	last, err := k3snode.ReadTokens(i.Host, config)
	tried := material.ServerToken.GenerationOf(identity.TokenPassword(last.Own))
	if err != nil || tried < 2 {
		return chosen, err
	}
	i.Log.Warn("the last start failed, perhaps as the datastore has an earlier server token; trying that", "generation", tried-1)
	password, err := material.ServerToken.At(tried - 1)
	chosen.Own = identity.SecureToken(identity.KindServerToken, material.Trust.CAHash, password)
	return chosen, err
}

// rescue readies a server that has run for a start in the middle of a rotation.
// It returns the tokens to start with, and the files that go before them.
func (i Installer) rescue(ctx context.Context, material fetch.Material, tokens k3snode.Tokens) (k3snode.Tokens, []host.File, error) {
	machine, err := k3snode.Open(i.Host, i.Profile, "")
	if err != nil {
		return tokens, nil, err
	}
	rescue, err := machine.BeforeStart(ctx, material, tokens)
	if err != nil {
		return tokens, nil, err
	}
	if rescue.Remove != "" && !i.DryRun {
		i.Log.Info("removing a file that a rotation may have left behind; the start takes it from the datastore", "file", rescue.Remove)
		if err := os.Remove(i.Host.Path(rescue.Remove)); err != nil {
			return tokens, nil, err
		}
	}
	if rescue.Doubted != 0 {
		i.Log.Warn("the server token is being rotated; if this start is refused, the next tries another", "generation", rescue.Doubted)
	}
	return rescue.Tokens, rescue.Files, nil
}

// rescueWithoutStore is all that install does for a k3s node while the store
// is away. On k3os it also puts back the drop-in.
func (i Installer) rescueWithoutStore(ctx context.Context) (Result, error) {
	if !k3s.Runs(i.Profile.Distribution) {
		return Result{}, nil
	}
	config, err := i.k3sConfig()
	if err != nil {
		return Result{}, err
	}
	tokens, err := k3snode.ReadTokens(i.Host, config)
	if err != nil {
		return Result{}, err
	}
	var files []host.File
	if i.isServer() {
		if tokens, files, err = i.rescue(ctx, fetch.Material{}, tokens); err != nil {
			return Result{}, err
		}
	}
	configured, err := tokens.Files(config, i.Profile)
	if err != nil {
		return Result{}, err
	}
	changed, err := i.Host.Changed(append(files, configured...))
	if err != nil || i.DryRun {
		return Result{Written: changed}, err
	}
	return Result{Written: changed}, i.Host.Write(changed)
}
