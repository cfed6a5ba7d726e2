package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// This file is what a ledger does in place of reading keys, when WithoutKeys is set.

// withKeys returns the ledger for an apply, which always may read keys.
func (l *Ledger) withKeys() *Ledger {
	keyed := *l
	keyed.WithoutKeys = false
	return &keyed
}

// mayRead reports whether the ledger may read the value of a record's secret.
func (l *Ledger) mayRead(kind identity.Kind) bool {
	return !l.WithoutKeys || kind == identity.KindTrust
}

func (l *Ledger) refuseToRead(kind identity.Kind) error {
	return identity.Refuse("", "This needs to read keys",
		"Secret %q holds keys or tokens, and the provider has plan_reads_keys = false. "+
			"For an import, set it to true for that run, with a role that may apply. "+
			"Terraform opens an ephemeral resource in every plan, so put that in another configuration, or give it a provider without the setting.",
		l.Name(kind))
}

// Recall returns the record that a Copy stands for, with no call to the store.
// If keys are kept out of state, that is its outline. It returns nil for a state
// from a release that kept no outline.
func Recall(cluster string, kind identity.Kind, inState Copy) (*Entry, error) {
	var record identity.Record
	var err error
	switch {
	case !inState.Data.IsZero():
		record, _, err = identity.Decode(cluster, kind, []byte(inState.Data.Reveal()))
	case len(inState.Outline) > 0:
		record, err = identity.DecodeOutline(cluster, kind, inState.Outline)
	default:
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the state's copy of the %s record of cluster %q %w; refresh with plan_reads_keys = true to replace it", kind, cluster, err)
	}
	primary, err := identity.As[identity.Primary](record)
	if err != nil {
		return nil, err
	}
	entry := &Entry{Copy: inState, Record: primary}
	entry.Owner = primary.Head().Owner
	return entry, nil
}

// refreshWithoutKeys is Refresh by versions alone, with one call for each secret.
func (l *Ledger) refreshWithoutKeys(ctx context.Context, kind identity.Kind, inState Copy) (Status, error) {
	seen, err := l.glanceAgainst(ctx, kind, inState.Versions)
	if errors.Is(err, store.ErrScheduled) {
		return Status{Drift: err}, nil
	}
	if err != nil {
		return Status{}, err
	}
	here, err := l.location(ctx, &inState)
	if err != nil {
		return Status{}, err
	}
	if absence := seen[0].absence; absence != nil && inState.Data.IsZero() {
		return Status{}, refuseLost(absence, seen[0].name, inState.Serial)
	}
	entry, err := Recall(l.Cluster, kind, inState)
	if err != nil {
		return Status{}, err
	}
	drift := errors.Join(seen.drift(inState.Versions), l.lacks(seen))
	if here != inState.Location {
		if err := seen.refuseReplicas(); err != nil {
			return Status{}, err
		}
		drift = errors.Join(drift, fmt.Errorf("the identity is to move to %q", here))
	}
	if entry == nil {
		return Status{Drift: drift}, nil
	}
	if entry.Owner != inState.Owner {
		drift = errors.Join(drift, fmt.Errorf("secret %q now has owner %q", l.Name(kind), entry.Owner))
		entry.Owner = inState.Owner
	}
	entry.ARN = seen.arn()
	return Status{Entry: entry, Drift: drift}, nil
}

// surveyWithoutKeys takes the store to hold what the state does, which a refresh
// has checked. It then makes no call, so that the plan which Terraform makes
// again during the apply is the same whatever has happened to the store.
func (l *Ledger) surveyWithoutKeys(ctx context.Context, kind identity.Kind, inState *Copy, wantedGeneration int) (survey, error) {
	if inState == nil {
		return l.surveyUnknown(ctx, kind, wantedGeneration)
	}
	entry, err := Recall(l.Cluster, kind, *inState)
	if err != nil {
		return survey{}, err
	}
	if entry == nil {
		return survey{}, identity.Refuse("", "The state does not describe the record yet",
			"The state of the %s record of cluster %q is from an earlier release, and a plan that reads no keys has nothing to check this change against. "+RecordAdvice,
			kind, l.Cluster)
	}
	return survey{newest: entry}, nil
}

// RecordAdvice says how to give a state the versions and outlines that it lacks.
const RecordAdvice = "Run `terraform apply -refresh-only` once with plan_reads_keys = true and a role that may apply."

// surveyUnknown is for a record that no state describes. If one is stored, this
// is the only case in which keys are read after all. It is an adoption, or else
// the plan that Terraform makes again during the apply of a replacement with
// create_before_destroy, and the two look the same.
func (l *Ledger) surveyUnknown(ctx context.Context, kind identity.Kind, wantedGeneration int) (survey, error) {
	seen, err := l.glanceAt(ctx, kind)
	if err != nil {
		return survey{}, err
	}
	exists := func(secret glance) bool { return secret.absence == nil }
	if !slices.ContainsFunc(seen, exists) {
		for _, secret := range seen {
			l.Absences.remember(secret.name, secret.absence)
		}
		return survey{}, nil
	}

	found, err := l.withKeys().survey(ctx, kind, nil, wantedGeneration)
	if errors.Is(err, store.ErrDenied) {
		return survey{}, identity.Refuse("", "Adopting an identity needs its keys",
			"The store has the %s record of cluster %q and the state does not, so even with plan_reads_keys = false the plan has to read it. "+
				"Nothing is lost: plan and apply once with the role that applies. For a fresh identity, choose another cluster name. "+
				"To finish a destroy, add -refresh=false.\n\nThe store's answer: %v.",
			kind, l.Cluster, err)
	}
	if err != nil || found.newest == nil || wantedGeneration <= found.generation() {
		return found, err
	}
	// A refusal that only the keys show is left to Create, after which Terraform
	// restores the old object. After a failed plan it would leave that deposed.
	found.newest.Data = pki.Secret{}
	found.newest.Record, err = identity.Outline(found.newest.Record)
	return found, err
}

// CheckUnseen makes the refusals that are certain although a resource's secrets
// have changed and cannot be read. Only the CAs have a public record to ask.
func (l *Ledger) CheckUnseen(ctx context.Context, target identity.Target, inState Copy) error {
	if target.Kind != identity.KindRoots {
		return nil
	}
	found, err := l.fetchTrust(ctx)
	if errors.Is(err, store.ErrScheduled) {
		return nil
	}
	if err != nil {
		return err
	}
	public := survey{names: []string{l.Name(identity.KindTrust)}, readings: []reading{found}}
	if err := public.checkLineage(&inState); err != nil {
		return err
	}
	if found.record == nil || found.stamp.Serial <= inState.Serial {
		return nil
	}
	stored := found.record.Head()
	if target.Schedule.Rotates() {
		target.Generation = stored.Generation // The apply follows the store.
	}
	if stored.Owner == inState.Owner && stored.Generation == target.Generation {
		stored.Owner = target.Owner // The owner may name a successor.
	}
	_, err = identity.Decide(target, &stored)
	return err
}

// RefreshCertificateWithoutKeys is RefreshCertificate by the secret's version.
// known is what the state says of the certificate, which needs no key.
func (l *Ledger) RefreshCertificateWithoutKeys(ctx context.Context, known identity.Certificate, inState Copy) (CertificateStatus, error) {
	seen, err := l.glanceAgainst(ctx, known.Kind, inState.Versions)
	if errors.Is(err, store.ErrScheduled) {
		return CertificateStatus{Drift: err}, nil
	}
	if err != nil {
		return CertificateStatus{}, err
	}
	here, err := l.location(ctx, &inState)
	if err != nil {
		return CertificateStatus{}, err
	}
	trust, err := l.trustIfAny(ctx, &inState)
	if err != nil {
		return CertificateStatus{}, err
	}
	known.Capped = trust != nil && trust.Caps(known.CA, known.Chain[0])
	status := CertificateStatus{Drift: seen.drift(inState.Versions), Due: known.Due(trust, l.Now()), Warnings: known.Advise()}

	// Another version may be a newer certificate, which an update would refuse to
	// write over. A replacement keeps it if it is right, and else issues one.
	stateCanRepair := seen[0].absence != nil && !inState.Data.IsZero()
	if status.Drift != nil && !stateCanRepair && status.Due == identity.NotDue {
		status.Due = identity.DueByLoss
	}
	status.Drift = errors.Join(status.Drift, l.lacks(seen))
	if here != inState.Location {
		if err := seen.refuseReplicas(); err != nil {
			return CertificateStatus{}, err
		}
		status.Drift = errors.Join(status.Drift, fmt.Errorf("the certificate is to move to %q", here))
	}
	return status, nil
}
