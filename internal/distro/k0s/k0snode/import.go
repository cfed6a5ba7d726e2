package k0snode

import (
	"errors"
	"path"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Import makes both tokens anew: k0s's own stem from no password.
func (Driver) Import(in node.Import) ([]identity.Primary, error) {
	cas, casErr := in.CAs(unusedCAs(in)...)
	keys, keysErr := importServiceKeys(in)
	server, serverErr := identity.ImportToken(identity.KindServerToken, in.Cluster, pki.Secret{}, in.Now)
	agent, agentErr := identity.ImportToken(identity.KindAgentToken, in.Cluster, pki.Secret{}, in.Now)
	if err := errors.Join(casErr, keysErr, serverErr, agentErr); err != nil {
		return nil, err
	}
	return []identity.Primary{cas, keys, server, agent}, nil
}

// unusedCAs lists the CAs that the controller lacks and does not need. k0s makes
// an etcd CA only for an etcd of its own. See k0sproject/k0s, pkg/component/controller/etcd.go.
func unusedCAs(in node.Import) []identity.Purpose {
	names := k0s.Spec.CAFiles[identity.PurposeEtcd]
	signsOfEtcd := []string{in.TLS(names.Certificate), in.TLS(names.Key), path.Join(in.DataDir, "etcd/member")}
	if slices.ContainsFunc(signsOfEtcd, in.Host.Exists) {
		return nil
	}
	return []identity.Purpose{identity.PurposeEtcd}
}

func importServiceKeys(in node.Import) (identity.Primary, error) {
	keyPath := in.TLS(k0s.ServiceKey)
	publicPath := in.TLS(k0s.ServicePublicKey)
	key, err := in.Require(keyPath)
	if err != nil {
		return nil, err
	}
	public, err := in.Require(publicPath)
	if err != nil {
		return nil, err
	}
	joined, err := k0s.JoinServiceKeys(pki.NewSecret(key), public)
	if err != nil {
		return nil, node.Unreadable(err, keyPath+" and "+publicPath, key, public)
	}
	keys, err := identity.ImportServiceKeys(in.Cluster, joined, pki.Secret{}, pki.Secret{}, in.Now)
	if err != nil {
		return nil, node.Unreadable(err, keyPath+" and "+publicPath)
	}
	return keys, nil
}
