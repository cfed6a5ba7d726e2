package adopt

import (
	"crypto"
	"fmt"
	"path"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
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
	signer, err := pki.ParseKey(pki.NewSecret(key))
	if err != nil {
		return nil, blame(err, keyName, key)
	}
	trusted, err := pki.ParsePublicKeys(public)
	if err != nil {
		return nil, blame(err, publicName, public)
	}
	others := slices.DeleteFunc(slices.Clone(trusted), func(other crypto.PublicKey) bool { return pki.SameKey(signer.Public(), other) })
	if len(others) == len(trusted) {
		return nil, fmt.Errorf("%s lacks the public half of %s, so this controller refuses its own tokens; import from another", publicName, keyName)
	}
	file, err := identity.ServiceKeyFile(signer, others)
	if err != nil {
		return nil, blame(err, keyName)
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
