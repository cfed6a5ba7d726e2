package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Report reads the cluster's report with one call, and holds it against the
// records that the caller knows. A report that is missing, damaged, stale or
// about another identity is a result, with the state unknown. An error means
// that the store could not be asked.
func (l *Ledger) Report(ctx context.Context, known ...identity.Header) (report.Reading, error) {
	name := l.Name(identity.KindStatus)
	secret, err := l.peekShared(ctx, name)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return report.NoReport(l.Cluster), nil
	case errors.Is(err, store.ErrScheduled):
		return report.Unusable(l.Cluster, err.Error()), nil
	case err != nil:
		return report.Reading{}, err
	}
	record, err := report.Decode(l.Cluster, secret.Value)
	if err != nil {
		return report.Unusable(l.Cluster, fmt.Sprintf("secret %q %v", name, err)), nil
	}
	return report.Judge(record.Cluster, l.Now(), known...), nil
}

// CheckedReport is Report for a caller that knows no record. It reads those of
// kinds that the report speaks of. With WithoutKeys, that is only trust. A record
// with keys that the caller is denied goes unchecked.
func (l *Ledger) CheckedReport(ctx context.Context, kinds ...identity.Kind) (report.Reading, error) {
	reading, err := l.Report(ctx)
	if err != nil {
		return report.Reading{}, err
	}
	if !reading.Exists && l.lacksCAs(ctx) {
		return report.NoCluster(l.Cluster), nil
	}
	for _, kind := range kinds {
		if _, reported := reading.Items[report.SubjectOf(kind)]; !reported || !l.mayRead(kind) {
			continue
		}
		found, err := l.fetchOnce(ctx, kind)
		if kind != identity.KindTrust && errors.Is(err, store.ErrDenied) {
			continue
		}
		if err != nil {
			return report.Reading{}, err
		}
		if found.fault != nil {
			return report.Unusable(l.Cluster, fmt.Sprintf("the report cannot be checked: %v", found.fault)), nil
		}
		reading = reading.Against(found.record.Head())
	}
	return reading, nil
}

// Headers returns those of the rotated records that are intact and may be read.
// It passes over any other, since the report's own dates can stand in.
func (l *Ledger) Headers(ctx context.Context) []identity.Header {
	var headers []identity.Header
	for _, kind := range ReportedKinds() {
		if !l.mayRead(kind) {
			continue
		}
		if found, err := l.fetchOnce(ctx, kind); err == nil && found.fault == nil {
			headers = append(headers, found.record.Head())
		}
	}
	return headers
}

// lacksCAs only chooses a reason, so a store that does not answer counts as having them.
func (l *Ledger) lacksCAs(ctx context.Context) bool {
	found, err := l.fetchTrust(ctx)
	return err == nil && found.absent()
}

// ReportedKinds lists the records that a report is checked against. Only the
// first holds no key or token.
func ReportedKinds() []identity.Kind {
	return []identity.Kind{identity.KindTrust, identity.KindServiceKeys, identity.KindServerToken, identity.KindAgentToken}
}
