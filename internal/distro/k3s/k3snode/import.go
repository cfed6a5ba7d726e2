package k3snode

import (
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Import implements node.Driver.
func (Driver) Import(in node.Import) ([]identity.Primary, error) {
	if predatesEtcd(in) {
		return nil, fmt.Errorf("%s is missing, so this release is too old: k3s makes its etcd CAs from v1.19 on, whatever its datastore. "+
			"Upgrade the server first, start it once, and import again. If it is newer, copy its whole server directory", in.TLS("etcd"))
	}
	cas, casErr := in.CAs()
	keys, keysErr := importServiceKeys(in)
	tokens, tokensErr := importTokens(in)
	if err := errors.Join(casErr, keysErr, tokensErr); err != nil {
		return nil, err
	}
	return append([]identity.Primary{cas, keys}, tokens...), nil
}

// predatesEtcd reports whether a server has made its other CAs, and none for etcd.
// Spare ones would not do, as an upgrade makes its own.
func predatesEtcd(in node.Import) bool {
	etcdFiles, err := in.Host.Files(in.TLS("etcd"))
	return err == nil && len(etcdFiles) == 0 && in.Host.Exists(in.TLS("server-ca.key"))
}

func importServiceKeys(in node.Import) (identity.Primary, error) {
	serviceKey, err := in.Require(in.TLS(k3s.ServiceKey))
	if err != nil {
		return nil, err
	}
	serving := kubeletKey(in, k3s.ServingKubeletKey)
	client := kubeletKey(in, k3s.ClientKubeletKey)
	keys, err := identity.ImportServiceKeys(in.Cluster, pki.NewSecret(serviceKey), serving, client, in.Now)
	if err != nil {
		return nil, node.Unreadable(err, in.TLS(k3s.ServiceKey), serviceKey)
	}
	return keys, nil
}

// kubeletKey gives nothing for a key that is missing or unreadable. The cluster
// does not share these keys, so such a one is simply made anew. See
// ControlRuntimeBootstrap in k3s-io/k3s, pkg/daemons/config/types.go.
func kubeletKey(in node.Import, name string) pki.Secret {
	text, _ := in.Host.Read(in.TLS(name))
	if _, err := pki.ParseKey(pki.NewSecret(text)); err != nil {
		return pki.Secret{}
	}
	return pki.NewSecret(text)
}

func importTokens(in node.Import) ([]identity.Primary, error) {
	layout := k3s.NewLayout(in.Distribution, in.DataDir)
	tokenFile := layout.Server("token")
	passwords, err := layout.Passwords(in.Host.Disk)
	if err != nil {
		return nil, err
	}
	text, err := in.Require(tokenFile)
	inTokenFile := identity.TokenPassword(pki.NewSecret(text))
	switch {
	case passwords.Server.IsZero() && err != nil:
		return nil, err
	case passwords.Server.IsZero():
		return nil, fmt.Errorf("%s holds no password; import from another server", tokenFile)
	case err == nil && !inTokenFile.Equal(passwords.Server):
		return nil, fmt.Errorf("%s and %s hold different server passwords; restart the server, or import from another", tokenFile, layout.Server(supervisor.Passwd))
	}
	server, err := identity.ImportToken(identity.KindServerToken, in.Cluster, passwords.Server, in.Now)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tokenFile, err)
	}
	agent, err := identity.ImportToken(identity.KindAgentToken, in.Cluster, passwords.Agent, in.Now)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", layout.Server("agent-token"), err)
	}
	return []identity.Primary{server, agent}, nil
}
