package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Issued is a certificate's record, with its stored form and its place in the store.
type Issued struct {
	Copy

	Record *identity.Certificate
	ARN    string
	// Warnings are for the author of the configuration.
	Warnings []identity.Notice
}

// CertificateStatus is how the store compares with the state's copy of a certificate.
type CertificateStatus struct {
	// Issued is the newer of the two, or nil if neither is usable. Its Location
	// stays that of the copy.
	Issued *Issued
	// Drift says what RepairCertificate would repair, or is nil.
	Drift error
	// Due says why IssueCertificate is needed.
	Due identity.Due
	// Warnings are for the author of the configuration.
	Warnings []identity.Notice
}

// RefreshCertificate compares the store with the state's copy, which is nil for
// an import. It is the only place where a plan depends on the clock.
func (l *Ledger) RefreshCertificate(ctx context.Context, name string, inState *Copy) (CertificateStatus, error) {
	found, err := l.surveyCertificate(ctx, identity.CertificateKind(name), inState)
	switch {
	case inState != nil && errors.Is(err, store.ErrScheduled):
		return CertificateStatus{Drift: err}, nil
	case err != nil:
		return CertificateStatus{}, err
	case found.newest == nil:
		return CertificateStatus{Drift: found.drift, Due: identity.DueByLoss}, nil
	}
	trust, err := l.trustIfAny(ctx, inState)
	if err != nil {
		return CertificateStatus{}, err
	}
	issued := found.newest
	lacks, err := l.settingsDrift(ctx, issued.Record.Kind)
	if err != nil {
		return CertificateStatus{}, err
	}
	drift := errors.Join(found.drift, lacks)
	if inState != nil && issued.Location != inState.Location {
		if err := l.requireWritable(ctx, issued.Record.Kind); err != nil {
			return CertificateStatus{}, err
		}
		drift = errors.Join(drift, fmt.Errorf("the certificate is to move to %q", issued.Location))
		issued.Location = inState.Location
	}
	return CertificateStatus{Issued: issued, Drift: drift, Due: issued.Record.Due(trust, l.Now()), Warnings: issued.Record.Advise()}, nil
}

// PlanCertificate fails if IssueCertificate is already known to fail. It returns
// the stored Record and ARN, if there are any.
func (l *Ledger) PlanCertificate(ctx context.Context, request identity.CertificateRequest) (Issued, error) {
	trust, err := l.trustIfAny(ctx, nil)
	if err != nil {
		return Issued{}, err
	}
	if trust != nil {
		if err := request.CheckCA(trust); err != nil {
			return Issued{}, err
		}
	}
	if l.WithoutKeys {
		seen, err := l.glanceAt(ctx, request.Kind())
		return Issued{ARN: seen.arn()}, err
	}
	found, err := l.fetch(ctx, request.Kind())
	if err != nil {
		return Issued{}, err
	}
	return Issued{Record: found.certificate(), ARN: found.secret.ARN}, nil
}

// trustIfAny returns nil if the CA's own resource has yet to create or repair
// the trust record.
func (l *Ledger) trustIfAny(ctx context.Context, inState *Copy) (*identity.Trust, error) {
	found, err := l.fetchTrust(ctx)
	awaitsNewKey := errors.Is(err, store.ErrKeyUnusable) && inState != nil && inState.KMSKeyID != l.KMSKeyID
	if err != nil && !errors.Is(err, store.ErrScheduled) && !awaitsNewKey {
		return nil, err
	}
	trust, _ := found.record.(*identity.Trust)
	return trust, nil
}

// certificate is nil unless the secret holds an intact certificate.
func (r reading) certificate() *identity.Certificate {
	certificate, _ := r.record.(*identity.Certificate)
	return certificate
}

// A certificateSurvey is a certificate's secret, compared with the state's copy.
type certificateSurvey struct {
	stored reading
	// newest is the newest intact record, or nil if that is lost.
	newest *Issued
	drift  error
}

func (l *Ledger) surveyCertificate(ctx context.Context, kind identity.Kind, inState *Copy) (certificateSurvey, error) {
	here, err := l.location(ctx, inState)
	if err != nil {
		return certificateSurvey{}, err
	}
	for try := 0; ; try++ {
		stored, err := l.fetchAgainst(inState)(ctx, kind)
		if err != nil {
			return certificateSurvey{}, err
		}
		certificate := stored.certificate()
		behindState := inState != nil && stored.stamp.Serial < inState.Serial
		if certificate != nil && !behindState {
			newest := &Issued{
				Copy:   Copy{Stamp: stored.stamp, Location: here, Data: stored.data(), Versions: Versions{kind: stored.secret.Version}},
				Record: certificate,
				ARN:    stored.secret.ARN,
			}
			return certificateSurvey{stored: stored, newest: newest}, nil
		}
		if inState == nil {
			return certificateSurvey{stored: stored, drift: stored.fault}, nil
		}
		if !l.waitToRetry(ctx, try) {
			return l.fallBackOnState(kind, stored, inState, here), nil
		}
	}
}

// fallBackOnState is the survey of a secret that is absent, damaged or older
// than the state's copy.
func (l *Ledger) fallBackOnState(kind identity.Kind, stored reading, inState *Copy, here string) certificateSurvey {
	found := certificateSurvey{stored: stored, drift: stored.mismatch(l.Name(kind), inState.Serial)}
	if stored.stamp.Serial > inState.Serial {
		// Nodes may hold the newer one that was damaged, and would refuse the state's.
		return found
	}
	record, stamp, err := identity.Decode(l.Cluster, kind, []byte(inState.Data.Reveal()))
	if err != nil {
		return found // The state holds no usable copy.
	}
	certificate, _ := record.(*identity.Certificate)
	found.newest = &Issued{
		Copy:   Copy{Stamp: stamp, Location: here, Data: inState.Data, Versions: Versions{}},
		Record: certificate,
		ARN:    stored.secret.ARN,
	}
	if stored.locked {
		found.newest.Versions[kind] = stored.secret.Version
	}
	return found
}
