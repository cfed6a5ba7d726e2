package identity

import (
	"crypto"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ServiceKeys holds the keys that servers share besides the CAs.
type ServiceKeys struct {
	Header

	// ServiceKey is the file service.key: the signing key, then the public keys
	// of the next generation and of earlier ones. k3s signs with the first key.
	// See genServiceAccount in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
	ServiceKey pki.Secret
	// NextKey will sign in the next generation. An imported record has none.
	NextKey           pki.Secret
	ServingKubeletKey pki.Secret
	ClientKubeletKey  pki.Secret
	// RetireBefore is the lowest generation whose key is still trusted.
	RetireBefore int
	// generations has the generation of each key of ServiceKey, in order.
	generations []int
	// retired has public keys in PEM. See [ServiceKeys.Retired].
	retired string
}

// Family implements Primary.
func (k *ServiceKeys) Family() []Record { return []Record{k} }

func (k *ServiceKeys) withHeader(h Header) Primary {
	next := *k
	next.Header = h
	return &next
}

// Signer returns the key that signs service-account tokens.
func (k *ServiceKeys) Signer() (crypto.Signer, error) { return pki.ParseKey(k.ServiceKey) }

// Trusted returns the keys that verify service-account tokens, in file order.
func (k *ServiceKeys) Trusted() ([]crypto.PublicKey, error) {
	return pki.ParsePublicKeys(k.ServiceKey.Reveal())
}

// GenerationOf returns the generation in which key signs, or 0 if it is not trusted.
func (k *ServiceKeys) GenerationOf(key crypto.PublicKey) int {
	trusted, _ := k.Trusted() // verify has checked that the file parses
	i := indexOfKey(trusted, key)
	if i < 0 {
		return 0
	}
	return k.generations[i]
}

func (k *ServiceKeys) verify() error {
	trusted, err := verifyServiceKey(k.ServiceKey)
	if err != nil {
		return fmt.Errorf("service_key: %w", err)
	}
	if len(trusted) != len(k.generations) {
		return errors.New("key_generations does not match service_key")
	}
	if !k.NextKey.IsZero() {
		next, err := pki.ParseKey(k.NextKey)
		if err != nil || !containsKey(trusted, next.Public()) {
			return errors.New("next_service_key is not one of the keys of service_key")
		}
	}
	if _, err := pki.ParseKey(k.ServingKubeletKey); err != nil {
		return fmt.Errorf("serving_kubelet_key: %w", err)
	}
	if _, err := pki.ParseKey(k.ClientKubeletKey); err != nil {
		return fmt.Errorf("client_kubelet_key: %w", err)
	}
	return nil
}

// verifyServiceKey checks a service.key file, and returns the keys that it trusts.
func verifyServiceKey(file pki.Secret) ([]crypto.PublicKey, error) {
	signer, err := pki.ParseKey(file)
	if err != nil {
		return nil, err
	}
	trusted, err := pki.ParsePublicKeys(file.Reveal())
	if err != nil {
		return nil, err
	}
	if !containsKey(trusted, signer.Public()) {
		return nil, errors.New("the signing key would not verify its own tokens; it must be RSA, or ECDSA in SEC1 form (`openssl ec`)")
	}
	return trusted, nil
}

// Describe implements Primary. Terraform state holds the summary, so its wording is fixed.
func (k *ServiceKeys) Describe() (string, Impact) {
	return k.summary(k.describeStep()), k.Change.impact()
}

func (k *ServiceKeys) describeStep() string {
	retirement := fmt.Sprintf("tokens signed by keys of generations below %d are refused", k.RetireBefore)
	oldTokens := "earlier tokens stay valid"
	if k.Change.Retires {
		oldTokens = retirement
	}
	switch {
	case k.Change.Step == StepCreated:
		return "a new service-account signing key, with the next one already trusted"
	case k.Change.Step == StepImported:
		return "the service-account key of a running cluster, unchanged"
	case k.Change.Step == StepAnnounced:
		return "the same signing key, and a next one that can be published before it signs; no server restarts"
	case k.Change.Step == StepRetired:
		return retirement
	case k.IsIncident():
		return "a signing key that was never announced; tokens signed by any earlier key, or by the one that was to be next, are refused"
	case k.Change.TwoRounds:
		return "a new signing key that servers do not trust yet, so they restart in two rounds (add trust, then switch); " + oldTokens
	}
	return "the key that servers already trust now signs, and " + oldTokens +
		"; a leak exposes the next key too, so it takes two rotations and then retirement"
}

// ServiceKeyFile renders a service.key in which signer signs and others verify too.
func ServiceKeyFile(signer crypto.Signer, others []crypto.PublicKey) (pki.Secret, error) {
	private, err := pki.EncodeKey(signer)
	if err != nil {
		return pki.Secret{}, err
	}
	public, err := pki.EncodePublicKeys(others...)
	return pki.NewSecret(private.Reveal() + public), err
}
