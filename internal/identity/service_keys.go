package identity

import (
	"crypto"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ServiceKeys holds the keys that servers share besides the CAs.
type ServiceKeys struct {
	Header

	// ServiceKey is the file service.key: the signing key, then the public keys
	// of the next generation and of earlier ones.
	ServiceKey pki.Secret
	// NextKey will sign in the next generation. An imported record has none.
	NextKey           pki.Secret
	ServingKubeletKey pki.Secret
	ClientKubeletKey  pki.Secret
	// RetireBefore is the lowest generation whose key is still trusted.
	RetireBefore int
	// generations has the generation of each key of ServiceKey, in order.
	generations []int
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
	trusted, _ := k.Trusted() // verify rules an error out
	if i := slices.IndexFunc(trusted, func(other crypto.PublicKey) bool { return pki.SameKey(key, other) }); i >= 0 {
		return k.generations[i]
	}
	return 0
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
		if next, err := pki.ParseKey(k.NextKey); err != nil || !containsKey(trusted, next.Public()) {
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

func verifyServiceKey(file pki.Secret) ([]crypto.PublicKey, error) {
	signer, err := pki.ParseKey(file)
	if err != nil {
		return nil, err
	}
	trusted, err := pki.ParsePublicKeys(file.Reveal())
	if err == nil && !containsKey(trusted, signer.Public()) {
		err = errors.New("the signing key would not verify its own tokens; it must be RSA, or ECDSA in SEC1 form (`openssl ec`)")
	}
	return trusted, err
}

// Describe implements Primary.
func (k *ServiceKeys) Describe() (string, Impact) {
	retired := fmt.Sprintf("tokens signed by keys of generations below %d are refused", k.RetireBefore)
	earlier := "earlier tokens stay valid"
	if k.Change.Retires {
		earlier = retired
	}
	var what string
	switch {
	case k.Change.Step == StepCreated:
		what = "a new service-account signing key, with the next one already trusted"
	case k.Change.Step == StepImported:
		what = "the service-account key of a running cluster, unchanged"
	case k.Change.Step == StepRetired:
		what = retired
	case k.Change.TwoRounds:
		what = "a new signing key that servers do not trust yet, so they restart in two rounds (add trust, then switch); " + earlier
	default:
		what = "the key that servers already trust now signs, and " + earlier + "; a leak exposes the next key too, so it takes two rotations and then retirement"
	}
	return fmt.Sprintf("Generation %d: %s.", k.Generation, what), k.Change.impact()
}

// ServiceKeysRequest is the configuration of a cluster's service keys.
type ServiceKeysRequest struct {
	Cluster      string
	Owner        string
	Generation   int
	RetireBefore int
	// Algorithm applies to the next keys made.
	Algorithm pki.Algorithm
}

// NewServiceKeysRequest returns the defaults for generation 1.
func NewServiceKeysRequest(cluster string) ServiceKeysRequest {
	return ServiceKeysRequest{Cluster: cluster, Generation: 1, RetireBefore: 1, Algorithm: pki.RSA2048}
}

// Target implements Request.
func (q ServiceKeysRequest) Target() Target {
	return Target{Kind: KindServiceKeys, Cluster: q.Cluster, Owner: q.Owner, Generation: q.Generation}
}

// Advise implements Request.
func (ServiceKeysRequest) Advise(Primary, time.Time) []Notice { return nil }

func (q ServiceKeysRequest) first(at Attempt) (Primary, error) {
	if err := checkRetirement(q.RetireBefore, 1, 1, "A new cluster has nothing to retire."); err != nil {
		return nil, err
	}
	if at.Rehearsal {
		q.Algorithm = pki.ECDSAP256 // a first generation always fits
	}
	return q.promote(firstHeader(q.Target(), StepCreated, at.Now), &ServiceKeys{})
}

func (q ServiceKeysRequest) amend(stored Primary, at Attempt) (Primary, error) {
	old, err := q.check(stored)
	if err != nil || q.RetireBefore == old.RetireBefore {
		return stored, err
	}
	signer, err := old.Signer()
	if err != nil {
		return nil, err
	}
	next := *old
	next.Header, next.RetireBefore = old.amended(Change{Step: StepRetired, Retires: true}, at.Now), q.RetireBefore
	return &next, next.compose(signer, old)
}

func (q ServiceKeysRequest) successor(stored Primary, at Attempt) (Primary, error) {
	old, err := q.check(stored)
	if err != nil {
		return nil, err
	}
	change := Change{Step: StepRotated, Retires: q.RetireBefore > old.RetireBefore, TwoRounds: old.NextKey.IsZero()}
	next, err := q.promote(old.rotated(change, at.Now), old)
	if err != nil {
		return nil, err
	}
	if !fits(next, at) {
		return nil, Refuse("retire_before", "The service-key record would be too large",
			"Generation %d of cluster %q would pass the 64 KiB that a secret holds. Retire old keys with retire_before, up to %d.", next.Generation, q.Cluster, old.Generation)
	}
	return next, CheckServiceKeyRotation(old.ServiceKey, next.ServiceKey)
}

func (q ServiceKeysRequest) check(stored Primary) (*ServiceKeys, error) {
	old, err := As[*ServiceKeys](stored)
	if err != nil {
		return nil, err
	}
	return old, checkRetirement(q.RetireBefore, old.RetireBefore, old.Generation,
		"Live tokens are signed by the current key. Rotate first, let every server follow, then raise retire_before in a later apply.")
}

// promote makes the record in which old's next key signs, or a new key if it
// has none. The other keys are new: a rotation may be the answer to a leak.
func (q ServiceKeysRequest) promote(header Header, old *ServiceKeys) (*ServiceKeys, error) {
	next := &ServiceKeys{Header: header, RetireBefore: q.RetireBefore, ServiceKey: old.NextKey}
	if err := fillKeys(map[*pki.Secret]pki.Algorithm{
		&next.ServiceKey: q.Algorithm, &next.NextKey: q.Algorithm,
		&next.ServingKubeletKey: pki.ECDSAP256, &next.ClientKubeletKey: pki.ECDSAP256,
	}); err != nil {
		return nil, err
	}
	signer, err := next.Signer()
	if err != nil {
		return nil, err
	}
	return next, next.compose(signer, old)
}

// fillKeys makes a key for each empty slot, side by side.
func fillKeys(slots map[*pki.Secret]pki.Algorithm) error {
	var group sync.WaitGroup
	errs := make(chan error, len(slots))
	for slot, algorithm := range slots {
		if slot.IsZero() {
			group.Go(func() {
				var err error
				if _, *slot, err = pki.NewKey(algorithm); err != nil {
					errs <- err
				}
			})
		}
	}
	group.Wait()
	close(errs)
	return <-errs
}

// compose writes service.key for a record that is still being made: signer,
// the next key, then the earlier keys of old that are not retired.
func (k *ServiceKeys) compose(signer crypto.Signer, old *ServiceKeys) error {
	next, err := pki.ParseKey(k.NextKey)
	if err != nil {
		return err
	}
	public, generations := []crypto.PublicKey{next.Public()}, []int{k.Generation, k.Generation + 1}
	earlier, _ := old.Trusted() // none before generation 1
	for i, key := range earlier {
		if g := old.generations[i]; k.RetireBefore <= g && g < k.Generation && !containsKey(public, key) {
			public, generations = append(public, key), append(generations, g)
		}
	}
	k.generations = generations
	k.ServiceKey, err = ServiceKeyFile(signer, public)
	return err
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
