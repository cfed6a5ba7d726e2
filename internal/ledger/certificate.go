package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Issued is a certificate and where it stands.
type Issued struct {
	Copy

	Record *identity.Certificate
	ARN    string
	// Warnings are for the author of the configuration.
	Warnings []identity.Notice
}

// CertificateStatus is how the store compares with the state's copy of a certificate.
type CertificateStatus struct {
	// Issued is the newer of the two, or nil if neither can be had. Its Location
	// stays that of the copy.
	Issued *Issued
	// Drift says what MendCertificate would mend, or is nil.
	Drift error
	// Due says why IssueCertificate is needed.
	Due identity.Due
}

// certificateSurvey is a certificate's secret, held against the state's copy.
type certificateSurvey struct {
	slot slot
	// base is the newest intact record, or nil if that is lost.
	base  *Issued
	drift error
}

func (l *Ledger) lookAtCertificate(ctx context.Context, kind identity.Kind, held *Copy) (certificateSurvey, error) {
	here, err := l.locate(ctx, held)
	if err != nil {
		return certificateSurvey{}, err
	}
	var found certificateSurvey
	for n := 0; ; n++ {
		if found.slot, err = l.fetch(ctx, kind); err != nil {
			return found, err
		}
		if stored, ok := found.slot.record.(*identity.Certificate); ok && (held == nil || stored.Serial >= held.Serial) {
			data := pki.NewSecret(string(found.slot.secret.Value))
			found.base = &Issued{Copy: Copy{Stamp: found.slot.stamp, Location: here, Data: data}, Record: stored, ARN: found.slot.secret.ARN}
			return found, nil
		}
		if held == nil {
			found.drift = found.slot.fault
			return found, nil
		}
		if !l.pause(ctx, n) {
			break
		}
	}
	found.drift = found.slot.problem(l.Name(kind), held.Serial)
	// Nodes may hold the newer one that was damaged, and would refuse the state's.
	if record, stamp, err := identity.Decode(l.Cluster, kind, []byte(held.Data.Reveal())); err == nil && found.slot.stamp.Serial <= held.Serial {
		copied, _ := record.(*identity.Certificate)
		found.base = &Issued{Copy: Copy{Stamp: stamp, Location: here, Data: held.Data}, Record: copied, ARN: found.slot.secret.ARN}
	}
	return found, nil
}

// RefreshCertificate compares the store with held, which is nil for an import.
// It is the only place where a plan depends on the clock.
func (l *Ledger) RefreshCertificate(ctx context.Context, name string, held *Copy) (CertificateStatus, error) {
	found, err := l.lookAtCertificate(ctx, identity.CertificateKind(name), held)
	switch {
	case held != nil && errors.Is(err, store.ErrScheduled):
		return CertificateStatus{Drift: err}, nil
	case err != nil:
		return CertificateStatus{}, err
	case found.base == nil:
		return CertificateStatus{Drift: found.drift, Due: identity.DueByLoss}, nil
	}
	trust, err := l.trustIfAny(ctx)
	if err != nil {
		return CertificateStatus{}, err
	}
	if held != nil && found.base.Location != held.Location {
		found.drift = errors.Join(found.drift, fmt.Errorf("the certificate is to move to %q", found.base.Location))
		found.base.Location = held.Location
	}
	return CertificateStatus{Issued: found.base, Drift: found.drift, Due: found.base.Record.Due(trust, l.Now())}, nil
}

// trustIfAny gives nil for a record that the CA's own resource has yet to make or mend.
func (l *Ledger) trustIfAny(ctx context.Context) (*identity.Trust, error) {
	found, err := l.fetch(ctx, identity.KindTrust)
	if errors.Is(err, store.ErrScheduled) {
		err = nil
	}
	trust, _ := found.record.(*identity.Trust)
	return trust, err
}

// PlanCertificate fails where IssueCertificate is known to, and returns the
// Record and ARN that are stored, if there are any.
func (l *Ledger) PlanCertificate(ctx context.Context, request identity.CertificateRequest) (Issued, error) {
	trust, err := l.trustIfAny(ctx)
	if err == nil && trust != nil {
		err = request.CheckCA(trust)
	}
	if err != nil {
		return Issued{}, err
	}
	found, err := l.fetch(ctx, request.Kind())
	stored, _ := found.record.(*identity.Certificate)
	return Issued{Record: stored, ARN: found.secret.ARN}, err
}

// IssueCertificate returns the stored certificate if that answers request and
// is not due, and otherwise writes a new one over it. It depends on nothing but
// request and the store, so repeating it adds no version. It waits up to
// caPatience for a CA that the same apply has yet to write.
func (l *Ledger) IssueCertificate(ctx context.Context, request identity.CertificateRequest, caPatience time.Duration) (Issued, error) {
	ca, err := l.AwaitCA(ctx, request.CAGeneration, caPatience)
	if err != nil {
		return Issued{}, err
	}
	var stored *identity.Certificate
	issued, err := l.writeCertificate(ctx, request.Kind(), nil, func(found certificateSurvey) (*identity.Certificate, error) {
		stored, _ = found.slot.record.(*identity.Certificate)
		return request.Next(stored, found.slot.stamp.Serial, ca, l.Now())
	})
	if err != nil {
		return Issued{}, err
	}
	if issued.Warnings = issued.Record.Advise(); stored != nil && stored.PEM() == issued.Record.PEM() {
		issued.Warnings = append(issued.Warnings, identity.Notice{Title: "Adopting the stored certificate", Detail: fmt.Sprintf(
			"Secret %q already holds such a certificate, which is not due and is kept. For a new one with a new key, raise generation.", l.Name(request.Kind()))})
	}
	return issued, nil
}

// MendCertificate gives a certificate another renewal window, and puts it back
// from held if the store has lost it. It never issues, and fails if the store
// has moved on from the certificate whose PEM is given.
func (l *Ledger) MendCertificate(ctx context.Context, name, pem string, window pki.RenewalWindow, held Copy) (Issued, error) {
	return l.writeCertificate(ctx, identity.CertificateKind(name), &held, func(found certificateSurvey) (*identity.Certificate, error) {
		switch {
		case found.base == nil:
			return nil, fmt.Errorf("%w, and the state cannot repair it; plan again to have it issued anew", found.drift)
		case found.base.Record.PEM() != pem:
			return nil, fmt.Errorf("secret %q holds a newer certificate than the plan knew of; plan again, with a refresh", l.Name(found.base.Record.Kind))
		}
		return found.base.Record.WithWindow(window, l.Now()), nil
	})
}

func (l *Ledger) writeCertificate(ctx context.Context, kind identity.Kind, held *Copy, next func(certificateSurvey) (*identity.Certificate, error)) (Issued, error) {
	for n := 0; ; n++ {
		found, err := l.lookAtCertificate(ctx, kind, held)
		if err != nil {
			return Issued{}, err
		}
		var issued Issued
		if issued.Record, err = next(found); err != nil {
			return Issued{}, err
		}
		if err := l.encode(&issued.Copy, issued.Record); err != nil {
			return Issued{}, err
		}
		if err = l.put(ctx, &found.slot, issued.Record, []byte(issued.Data.Reveal())); err == nil {
			issued.ARN = found.slot.secret.ARN
			issued.Location, err = l.Store.Location(ctx)
			return issued, err
		}
		if !errors.Is(err, store.ErrConflict) || !l.pause(ctx, n) {
			return Issued{}, err
		}
	}
}

// AwaitCA returns the signing CAs at generation or later, waiting up to patience
// for them to be written or mended.
func (l *Ledger) AwaitCA(ctx context.Context, generation int, patience time.Duration) (*identity.CA, error) {
	deadline := time.After(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		found, err := l.fetch(ctx, identity.KindCA)
		if err != nil {
			return nil, err
		}
		ca, ok := found.record.(*identity.CA)
		if ok && ca.Generation >= generation {
			return ca, nil
		}
		select {
		case <-time.After(pause):
			continue
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for secret %q: %w", l.Name(identity.KindCA), ctx.Err())
		case <-deadline:
		}
		if ok {
			return nil, identity.Refuse("ca_generation", "No such CA generation",
				"The CAs of cluster %q are at generation %d, not %d. Set ca_generation to the generation attribute of the k3spki_cluster_ca resource.", l.Cluster, ca.Generation, generation)
		}
		return nil, identity.Refuse("cluster", "The cluster has no CA to sign with",
			"Cluster %q has no usable CA: %v. Check its name and the provider's store. If this configuration makes the CA, set cluster to the cluster attribute of the k3spki_cluster_ca resource, so that the CA comes first.", l.Cluster, found.fault)
	}
}
