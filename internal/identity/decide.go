package identity

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Target is the record that a configuration asks for.
type Target struct {
	Policy

	Kind       Kind
	Cluster    string
	Owner      string
	Generation int
	Incident   Label
}

// Action is how a Target is reached from what is stored.
type Action string

// The actions.
const (
	// Create starts a new identity.
	Create Action = "create"
	// Adopt keeps the stored generation.
	Adopt Action = "adopt"
	// Rotate makes the stored generation's successor.
	Rotate Action = "rotate"
)

// Decide chooses the Action, for plan and apply alike. stored is nil when none
// of the resource's secrets exists. It uses only the configuration and the store,
// because Terraform gives a create no state of the object that it replaces.
func Decide(t Target, stored *Header) (Action, error) {
	switch {
	case stored == nil && t.Generation == 1:
		return Create, nil
	case stored == nil:
		return "", Refuse("generation", "Nothing to rotate",
			"The store has no %s secret for cluster %q, but generation is %d. "+
				"If the cluster exists, check its name and the provider's store, region and account. For a new cluster, set generation = 1.",
			t.Kind, t.Cluster, t.Generation)
	case stored.Owner != t.Owner && !stored.unclaimed():
		return "", refuseOwner(t, stored.Owner)
	case t.Generation == stored.Generation:
		return Adopt, nil
	case t.Generation == stored.Generation+1:
		return Rotate, nil
	}
	return "", Refuse("generation", "Generation does not follow the stored one",
		"The %s secret of cluster %q is at generation %d, and the configuration asks for %d. "+
			"Set generation = %d to keep it, or %d to rotate. A generation is never undone or skipped.",
		t.Kind, t.Cluster, stored.Generation, t.Generation, stored.Generation, stored.Generation+1)
}

// unclaimed reports whether any configuration may take the record as its own.
func (h Header) unclaimed() bool { return h.Owner == "" && h.Change.Step == StepImported }

func refuseOwner(t Target, owner string) error {
	fix := fmt.Sprintf("set owner = %q", owner)
	if owner == "" {
		fix = "remove owner"
	}
	return Refuse("owner", "Another configuration owns this identity",
		"The %s secret of cluster %q has owner %q, not %q. If this configuration is meant to manage it, %s. Otherwise choose another cluster name.",
		t.Kind, t.Cluster, owner, t.Owner, fix)
}

// Attempt says when and why a record is being made.
type Attempt struct {
	Now time.Time
	// Rehearsal is set when the record is only for a plan and will be thrown
	// away. It may then get cheaper keys.
	Rehearsal bool
	// Context bounds the calls to an issuer. It may be nil.
	Context context.Context
	// RSAKey, if set, takes the place of generating an RSA key of so many bits. It
	// is for tests that need hundreds, and is called concurrently.
	RSAKey func(bits int) crypto.Signer

	// outline is the real record's, where the step is made on a double of it.
	outline Primary
}

var rsaBits = map[pki.Algorithm]int{pki.RSA2048: 2048, pki.RSA3072: 3072, pki.RSA4096: 4096}

// newKey makes a key for a CA or for service accounts. A rehearsal uses the
// fastest kind, because sizes are forecast and nothing else depends on it.
func (at Attempt) newKey(algorithm pki.Algorithm) (crypto.Signer, pki.Secret, error) {
	bits, isRSA := rsaBits[algorithm]
	switch {
	case isRSA && at.Rehearsal:
		return pki.NewKey(pki.ECDSAP256)
	case isRSA && at.RSAKey != nil:
		key := at.RSAKey(bits)
		text, err := pki.EncodeKey(key)
		return key, text, err
	}
	return pki.NewKey(algorithm)
}

// Request is one resource's configuration.
type Request interface {
	Target() Target
	// Advise returns the warnings about record under this configuration.
	Advise(record Primary, now time.Time) []Notice

	// create makes generation 1.
	create(at Attempt) (Primary, error)
	// amend applies the settings that change in place. With nothing to change
	// it returns stored itself.
	amend(stored Primary, at Attempt) (Primary, error)
	// rotate makes the generation after stored.
	rotate(stored Primary, at Attempt) (Primary, error)
}

// Next decides and returns the record that the store should hold. That is
// stored itself when nothing changes. stored is nil when there is none.
func Next(request Request, stored Primary, at Attempt) (Action, Primary, error) {
	target := request.Target()
	if err := ValidateName("cluster", target.Cluster); err != nil {
		return "", nil, refuseBecause("cluster", "Unusable cluster name", err)
	}
	if err := target.checkExists(stored); err != nil {
		return "", nil, err
	}
	var header *Header
	if stored != nil {
		header = new(stored.Head())
	}
	action, err := Decide(target, header)
	if err != nil {
		return "", nil, withStoredSettings(target.refuseMovedOn(err), stored)
	}
	next, err := perform(action, request, target.withSchedule(stored), at)
	if err != nil {
		return "", nil, target.explainByHand(action, err)
	}
	next = target.finish(action, stored, next, at.Now)
	return action, Reown(next, target.Owner, at.Now), nil
}

// perform makes the record that action leads to.
func perform(action Action, request Request, stored Primary, at Attempt) (Primary, error) {
	label := request.Target().Incident
	switch action {
	case Create:
		first, err := request.create(at)
		if err != nil {
			return nil, err
		}
		return rememberLabel(first, label.Text), nil
	case Rotate:
		old, err := label.beforeRotation(stored, at.Now)
		if err != nil {
			return nil, err
		}
		return request.rotate(old, at)
	case Adopt:
	}
	kept, err := label.withoutRotation(stored, at.Now)
	if err != nil {
		return nil, err
	}
	return request.amend(kept, at)
}

// withStoredSettings adds to a refusal of generation the other arguments that
// must match stored. Someone who has lost their state can then fix all at once.
func withStoredSettings(err error, stored Primary) error {
	refusal, ok := errors.AsType[*RefusalError](err)
	if !ok || refusal.Argument != "generation" {
		return err
	}
	switch stored := stored.(type) {
	case *Roots:
		refusal.Detail += fmt.Sprintf(" It has root_generation = %d and retire_before = %d.", stored.RootGeneration, stored.RetireBefore)
	case *ServiceKeys:
		refusal.Detail += fmt.Sprintf(" It has retire_before = %d.", stored.RetireBefore)
	}
	return refusal
}

// Reown returns record under another owner, or record itself if it has that one.
func Reown(record Primary, owner string, now time.Time) Primary {
	header := record.Head()
	if header.Owner == owner {
		return record
	}
	header.Owner = owner
	return record.withHeader(header.nextSerial(header.Change, now))
}

// checkRetirement enforces that retire_before only rises, and only as far as
// limit, which comes from the record before this apply. whyLimited explains the
// limit to someone who asks for more.
func checkRetirement(asked, stored, limit int, whyLimited string) error {
	switch {
	case asked < stored:
		return Refuse("retire_before", "Retirement cannot be undone",
			"Generations below %d are already retired, and the configuration has retire_before = %d. Set retire_before = %d.", stored, asked, stored)
	case asked > limit:
		return Refuse("retire_before", "Retirement would cut off the running cluster",
			"retire_before can be at most %d in this apply, not %d. %s", limit, asked, whyLimited)
	}
	return nil
}

// checkNothingRetired is checkRetirement for a new cluster.
func checkNothingRetired(asked int) error {
	return checkRetirement(asked, 1, 1, "A new cluster has nothing to retire.")
}
