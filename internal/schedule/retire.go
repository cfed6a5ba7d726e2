package schedule

import (
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// Retirement returns the retire_before that retire_after allows at now, and a
// warning if only the report keeps it lower.
func Retirement(after identity.Period, record identity.Primary, reading report.Reading, now time.Time) (int, []identity.Notice) {
	retired := Keep(record).RetireBefore
	newest, earlier, storedAt := retirable(record)
	if after == 0 || newest <= retired || now.Before(after.After(storedAt)) {
		return retired, nil
	}
	head := record.Head()
	subject := report.SubjectOf(head.Kind)
	hasRunLongEnough := func(generation int) bool {
		since := reading.LiveSince(subject, generation)
		return !since.IsZero() && !now.Before(after.After(since))
	}
	switch {
	case hasRunLongEnough(newest):
		return newest, nil
	case earlier > retired && hasRunLongEnough(earlier):
		// Otherwise a cluster that takes each rotation late would never retire anything.
		return earlier, nil
	case !reading.LiveSince(subject, newest).IsZero():
		return retired, nil
	}
	return retired, []identity.Notice{{
		Argument: "retire_after",
		Title:    "A scheduled retirement is held back: " + name(head),
		Detail: fmt.Sprintf("Generation %d was stored on %s, but no report shows that every node runs it: %s. Until one does, what came before stays trusted. "+
			"If you have checked the nodes yourself, put retire_before = %d in place of retire_after for one apply.",
			newest, stamp(storedAt), reasonIn(reading), newest),
	}}
}

// retirable returns the highest retire_before that record allows, the one that
// the rotation before allowed, and when the former became possible.
func retirable(record identity.Primary) (newest, earlier int, storedAt time.Time) {
	switch record := record.(type) {
	case *identity.Roots:
		return record.RootGeneration, record.EarlierRootGeneration(), record.RootsRotatedAt()
	case *identity.ServiceKeys:
		return record.Generation, record.Generation - 1, record.RotatedAt()
	}
	return 1, 1, time.Time{}
}
