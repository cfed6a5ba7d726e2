package identity

import (
	"cmp"
	"crypto"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ServiceKeysRequest is the configuration of a cluster's service keys.
type ServiceKeysRequest struct {
	Policy

	Cluster      string
	Owner        string
	Generation   int
	Incident     Label
	RetireBefore int
	// Algorithm applies to the next keys made.
	Algorithm pki.Algorithm
	// Published is nil unless an OIDC issuer publishes the keys.
	Published *Publication
}

// NewServiceKeysRequest returns the defaults for generation 1.
func NewServiceKeysRequest(cluster string) ServiceKeysRequest {
	return ServiceKeysRequest{Cluster: cluster, Generation: 1, RetireBefore: 1, Algorithm: pki.RSA2048}
}

// Target implements Request.
func (q ServiceKeysRequest) Target() Target {
	return Target{Policy: q.Policy, Kind: KindServiceKeys, Cluster: q.Cluster, Owner: q.Owner, Generation: q.Generation, Incident: q.Incident}
}

// Advise implements Request.
func (ServiceKeysRequest) Advise(Primary, time.Time) []Notice { return nil }

func (q ServiceKeysRequest) create(at Attempt) (Primary, error) {
	if err := checkNothingRetired(q.RetireBefore); err != nil {
		return nil, err
	}
	return q.promote(firstHeader(q.Target(), StepCreated, at.Now), &ServiceKeys{}, at)
}

func (q ServiceKeysRequest) amend(stored Primary, at Attempt) (Primary, error) {
	old, err := As[*ServiceKeys](stored)
	if err != nil {
		return nil, err
	}
	if err := q.checkRetireBefore(old); err != nil {
		return nil, err
	}
	if q.Announces(old) {
		return q.announce(old, at) // Generation 1 has nothing to retire.
	}
	if q.RetireBefore == old.RetireBefore {
		return stored, nil
	}
	next := *old
	next.Header = old.nextSerial(Change{Step: StepRetired, Retires: true}, at.Now)
	next.RetireBefore = q.RetireBefore
	if err := next.rebuildServiceKey(old); err != nil {
		return nil, err
	}
	return &next, nil
}

func (q ServiceKeysRequest) rotate(stored Primary, at Attempt) (Primary, error) {
	old, err := As[*ServiceKeys](stored)
	if err != nil {
		return nil, err
	}
	if old.incidentIsNext() {
		return q.replaceLeaked(old, at)
	}
	if err := q.checkRetireBefore(old); err != nil {
		return nil, err
	}
	if err := q.checkRoom(old, at); err != nil {
		return nil, err
	}
	if err := q.checkPublished(old, at); err != nil {
		return nil, err
	}
	change := Change{
		Step:      StepRotated,
		Retires:   q.RetireBefore > old.RetireBefore,
		TwoRounds: old.NextKey.IsZero() || old.Change.Step == StepAnnounced,
	}
	next, err := q.promote(old.nextGeneration(change, at.Now), old, at)
	if err != nil {
		return nil, err
	}
	return next, CheckServiceKeyRotation(old.ServiceKey, next.ServiceKey)
}

// replaceLeaked makes an incident's generation. The next key has leaked with the
// one that signs, so it is retired without ever signing.
func (q ServiceKeysRequest) replaceLeaked(old *ServiceKeys, at Attempt) (Primary, error) {
	if err := requireForIncident("retire_before", q.RetireBefore, q.Generation); err != nil {
		return nil, err
	}
	unannounced := *old
	unannounced.NextKey = pki.Secret{}
	change := Change{Step: StepRotated, Retires: true, TwoRounds: true}
	return q.promote(old.nextGeneration(change, at.Now), &unannounced, at)
}

func (q ServiceKeysRequest) checkRetireBefore(old *ServiceKeys) error {
	return checkRetirement(q.RetireBefore, old.RetireBefore, old.Generation,
		"Live tokens are signed by the current key. Rotate first, let every server follow, then raise retire_before in a later apply.")
}

// promote makes the record in which old's next key signs, or a new key if it
// has none. All other keys are new, because a rotation may follow a leak.
func (q ServiceKeysRequest) promote(header Header, old *ServiceKeys, at Attempt) (*ServiceKeys, error) {
	next := &ServiceKeys{Header: header, RetireBefore: q.RetireBefore, ServiceKey: old.NextKey}
	if err := generateIfEmpty(at, q.Algorithm, &next.ServiceKey, &next.NextKey); err != nil {
		return nil, err
	}
	if err := next.generateKubeletKeys(); err != nil {
		return nil, err
	}
	if err := next.rebuildServiceKey(old); err != nil {
		return nil, err
	}
	return next, nil
}

// generateKubeletKeys makes those that a record that is still being made lacks.
func (k *ServiceKeys) generateKubeletKeys() error {
	return generateIfEmpty(Attempt{}, pki.ECDSAP256, &k.ServingKubeletKey, &k.ClientKubeletKey)
}

// generateIfEmpty puts a new key in each of keys that is empty. It works
// concurrently, because RSA keys are slow to generate.
func generateIfEmpty(at Attempt, algorithm pki.Algorithm, keys ...*pki.Secret) error {
	errs := make([]error, len(keys))
	var group sync.WaitGroup
	for i, key := range keys {
		if key.IsZero() {
			group.Go(func() { _, *key, errs[i] = at.newKey(algorithm) })
		}
	}
	group.Wait()
	return cmp.Or(errs...)
}

// rebuildServiceKey rewrites service.key in a record that is still being made.
// The file keeps its signing key. After it come the next key, and then the
// earlier keys of old that are not retired.
func (k *ServiceKeys) rebuildServiceKey(old *ServiceKeys) error {
	signer, err := k.Signer()
	if err != nil {
		return err
	}
	next, err := pki.ParseKey(k.NextKey)
	if err != nil {
		return err
	}
	others := []crypto.PublicKey{next.Public()}
	generations := []int{k.Generation, k.Generation + 1} // of signer and next

	oldKeys, _ := old.Trusted() // there are none before generation 1
	for i, key := range oldKeys {
		generation := old.generations[i]
		stillTrusted := k.RetireBefore <= generation && generation < k.Generation
		if stillTrusted && !containsKey(others, key) {
			others = append(others, key)
			generations = append(generations, generation)
		}
	}
	file, err := ServiceKeyFile(signer, others)
	if err != nil {
		return err
	}
	k.ServiceKey = file
	k.generations = generations
	return k.keepRetired(old)
}
