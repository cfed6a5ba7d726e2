package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	firstReportPause   = 500 * time.Millisecond
	longestReportPause = 10 * time.Second
)

// AwaitReport reads the checked report until enough accepts it, and returns the
// last reading. It outlasts a store that is away. If ctx ends first, the error is ctx's.
func (l *Ledger) AwaitReport(ctx context.Context, enough func(report.Reading) bool) (report.Reading, error) {
	last := report.Unusable(l.Cluster, "the store has not answered")
	for pause := firstReportPause; ; pause = min(pause*5/4, longestReportPause) {
		reading, err := l.CheckedReport(ctx, ReportedKinds()...)
		switch {
		case err == nil:
			last = reading
		case ctx.Err() != nil:
			return last, ctx.Err()
		case errors.Is(err, store.ErrUnavailable):
			last = report.Unusable(l.Cluster, err.Error())
		default:
			return last, err
		}
		if enough(last) {
			return last, nil
		}
		select {
		case <-ctx.Done():
			return last, ctx.Err()
		case <-time.After(pause):
		}
	}
}
