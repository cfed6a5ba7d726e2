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

// IssueCertificate returns the stored certificate if that matches request and is
// not due, and otherwise writes a new one over it. It depends only on request and
// the store, so repeating it adds no version. It waits up to caTimeout for a CA
// that the same apply has yet to write.
func (l *Ledger) IssueCertificate(ctx context.Context, request identity.CertificateRequest, caTimeout time.Duration) (Issued, error) {
	l = l.withKeys()
	ca, err := l.AwaitCA(ctx, request.CAGeneration, caTimeout)
	if err != nil {
		return Issued{}, err
	}
	var before *identity.Certificate
	issued, err := l.writeCertificate(ctx, request.Kind(), nil, func(found certificateSurvey) (*identity.Certificate, error) {
		before = found.stored.certificate()
		return request.Next(before, found.stored.stamp.Serial, ca, l.Now())
	})
	if err != nil {
		return Issued{}, err
	}
	issued.Warnings = issued.Record.Advise()
	if before != nil && before.PEM() == issued.Record.PEM() {
		issued.Warnings = append(issued.Warnings, identity.Notice{
			Title: "Adopting the stored certificate",
			Detail: fmt.Sprintf(
				"Secret %q already holds such a certificate, which is not due and is kept. For a new one with a new key, raise generation.",
				l.Name(request.Kind())),
		})
	}
	return issued, nil
}

// RepairCertificate sets a certificate's renewal window, and puts the certificate
// back from the state's copy if the store has lost it. It never issues one, and
// fails if the store holds a newer certificate than the one in pem.
func (l *Ledger) RepairCertificate(ctx context.Context, name, pem string, window pki.RenewalWindow, inState Copy) (Issued, error) {
	l = l.withKeys()
	kind := identity.CertificateKind(name)
	return l.writeCertificate(ctx, kind, &inState, func(found certificateSurvey) (*identity.Certificate, error) {
		if found.newest == nil {
			return nil, fmt.Errorf("%w, and the state cannot repair it; plan again to have a new one issued", found.drift)
		}
		if found.newest.Record.PEM() != pem {
			return nil, fmt.Errorf("secret %q holds a newer certificate than the plan knew of; plan again, with a refresh", l.Name(kind))
		}
		return found.newest.Record.WithWindow(window, l.Now()), nil
	})
}

// A certificateChooser returns the record to store, given what is there.
type certificateChooser func(certificateSurvey) (*identity.Certificate, error)

// writeCertificate reads, chooses and writes. It starts again if another writer came first.
func (l *Ledger) writeCertificate(ctx context.Context, kind identity.Kind, inState *Copy, choose certificateChooser) (Issued, error) {
	for try := 0; ; try++ {
		found, err := l.surveyCertificate(ctx, kind, inState)
		if err != nil {
			return Issued{}, err
		}
		record, err := choose(found)
		if err != nil {
			return Issued{}, err
		}
		issued := Issued{Record: record}
		if err := l.encode(&issued.Copy, record); err != nil {
			return Issued{}, err
		}
		if err := l.unlock(ctx, l.Name(kind), found.stored, inState); err != nil {
			return Issued{}, err
		}
		err = l.write(ctx, &found.stored, record, []byte(issued.Data.Reveal()))
		if err == nil {
			issued.ARN = found.stored.secret.ARN
			issued.Versions = Versions{kind: found.stored.secret.Version}
			issued.Location, err = l.Store.Location(ctx)
			return issued, err
		}
		if !errors.Is(err, store.ErrConflict) || !l.waitToRetry(ctx, try) {
			return Issued{}, err
		}
	}
}

// AwaitCA returns the signing CAs at generation or later. It waits up to timeout
// for them to be written or repaired.
func (l *Ledger) AwaitCA(ctx context.Context, generation int, timeout time.Duration) (*identity.CA, error) {
	deadline := time.After(timeout)
	delay := 50 * time.Millisecond
	for {
		found, err := l.fetch(ctx, identity.KindCA)
		if err != nil {
			return nil, err
		}
		if ca, ok := found.record.(*identity.CA); ok && ca.Generation >= generation {
			return ca, nil
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for secret %q: %w", l.Name(identity.KindCA), ctx.Err())
		case <-deadline:
			return nil, l.refuseMissingCA(found, generation)
		case <-time.After(delay):
			delay = min(2*delay, time.Second)
		}
	}
}

// refuseMissingCA says why the CA's secret cannot sign at generation.
func (l *Ledger) refuseMissingCA(found reading, generation int) error {
	if found.record != nil {
		return identity.Refuse("ca_generation", "No such CA generation",
			"The CAs of cluster %q are at generation %d, not %d. "+
				"Set ca_generation to the generation attribute of the k3spki_cluster_ca resource.",
			l.Cluster, found.record.Head().Generation, generation)
	}
	return identity.Refuse("cluster", "The cluster has no CA to sign with",
		"Cluster %q has no usable CA: %v. Check its name and the provider's store. "+
			"If this configuration makes the CA, set cluster to the cluster attribute of the k3spki_cluster_ca resource, so that the CA comes first.",
		l.Cluster, found.fault)
}
