package k3snode

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// This file decides when a start must do without the server's own cred/passwd.
//
// Each start rewrites that file to agree with the configured tokens, and saves
// nothing. So after a change of token it can be newer than the datastore's, which
// stops the next start, while a missing one is taken from the datastore. See
// genUsers in k3s-io/k3s, pkg/daemons/control/deps/deps.go, and isNewerFile in
// pkg/cluster/bootstrap.go.

// canSparePasswd reports whether a start with token is sure to end with the
// cluster's passwords if cred/passwd is missing.
//
// Up to v1.22.3, which includes every k3os, a stamp file makes a start skip the
// datastore: see shouldBootstrapLoad in k3s-io/k3s, pkg/cluster/bootstrap.go. With no
// token configured, k3s then invents a password: see getServerPass in
// pkg/daemons/control/deps/deps.go.
func (m *Machine) canSparePasswd(token pki.Secret) bool {
	tokenConfigured := !identity.TokenPassword(token).IsZero()
	// Were cred left empty, k3s would make new CAs. See certDirsExist in
	// k3s-io/k3s, pkg/cluster/bootstrap.go.
	credHasMore := m.host.Exists(m.config.Server(supervisor.IPSecKey))
	return tokenConfigured && credHasMore && m.config.Distribution != identity.K3os
}

// passwdWasRewritten reports whether a password has changed since the cluster's
// first start. That start also wrote the IPsec key, which nothing changes.
func (m *Machine) passwdWasRewritten() bool {
	passwd, err := m.host.Stat(leaves.Locate(m.host, m.config.Server(supervisor.Passwd)))
	if err != nil {
		return false
	}
	first, err := m.host.Stat(m.config.Server(supervisor.IPSecKey))
	return err == nil && supervisor.Newer(passwd.ModTime(), first.ModTime())
}

// setsPasswdAside reports whether the next restart goes without cred/passwd.
func (o *serverObservation) setsPasswdAside(answers serverAnswers) bool {
	return o.tokensAreChanging(answers) && o.canSparePasswd(o.effectiveToken())
}

// tokensAreChanging reports whether the passwords on disk may not be the datastore's.
func (o *serverObservation) tokensAreChanging(answers serverAnswers) bool {
	if o.view.Memory.Passwords != nil {
		return true
	}
	if o.view.Cluster != nil {
		round := o.view.Cluster.Lock.Round
		if round != nil && round.Kind != rollout.CAsAndKeys {
			return true
		}
	}
	// With an old server token, the server answers from its disk in the datastore's place.
	hasOldToken := o.stored != nil && !answers.Server.Equal(o.stored.ServerToken.Current())
	if answers.datastore == nil || hasOldToken {
		return o.passwdWasRewritten()
	}
	return !answers.datastore[supervisor.Passwd].Equal(o.disk[supervisor.Passwd])
}
