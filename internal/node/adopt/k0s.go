package adopt

import (
	"path"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// doesWithout reports whether the server has no such CA and needs none: k0s
// makes an etcd CA only for an etcd of its own.
func (s server) doesWithout(purpose identity.Purpose) bool {
	certificate, key := distro.CAPaths(s.Distribution, purpose)
	return s.Distribution == identity.K0s && purpose == identity.PurposeEtcd &&
		!slices.ContainsFunc([]string{s.tls(certificate), s.tls(key), path.Join(s.DataDir, "etcd/member")}, s.host.Exists)
}

func (s server) k0sServiceKeys() ([]identity.Primary, error) {
	keyName, publicName := s.tls(distro.K0sServiceKey), s.tls(distro.K0sServicePub)
	key, err := s.require(keyName)
	if err != nil {
		return nil, err
	}
	public, err := s.require(publicName)
	if err != nil {
		return nil, err
	}
	file, err := k0s.JoinServiceKeys(pki.NewSecret(key), public)
	if err != nil {
		return nil, blame(err, keyName+" and "+publicName, key, public)
	}
	keys, err := identity.ImportServiceKeys(s.cluster, file, pki.Secret{}, pki.Secret{}, s.now)
	if err != nil {
		return nil, blame(err, keyName+" and "+publicName)
	}
	return []identity.Primary{keys}, nil
}

// k0sTokens makes both passwords anew: k0s's own tokens stem from none.
func (s server) k0sTokens() ([]identity.Primary, error) {
	var tokens []identity.Primary
	for _, kind := range []identity.Kind{identity.KindServerToken, identity.KindAgentToken} {
		token, err := identity.ImportToken(kind, s.cluster, pki.Secret{}, s.now)
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}
