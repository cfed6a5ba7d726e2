package schedule

import (
	"fmt"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// hold reports whether a rotation that is due has to wait for the cluster.
func (f facts) hold(rotation Step) (bool, []identity.Notice) {
	reason := f.reasonToWait()
	if reason == "" && f.awaitsRetirement(rotation) && !f.hasRoom(rotation) {
		reason = "the record has no room for it until the old roots are retired"
	}
	if reason == "" {
		return false, nil
	}
	notice := identity.Notice{
		Argument: periodArgument(f.head.Schedule),
		Title:    "A scheduled rotation is held back: " + name(f.head),
		Detail: fmt.Sprintf("Generation %d has been due since %s, but %s. Run `k3spki report --cluster %s` to see more. "+
			"The first plan after that has changed rotates. To rotate regardless, put generation = %d in place of the schedule for one apply.",
			f.head.Generation+1, stamp(f.head.RotateAt()), reason, f.head.Cluster, f.head.Generation+1),
	}
	roots, isCA := f.record.(*identity.Roots)
	if !isCA {
		return true, []identity.Notice{notice}
	}

	start, end := roots.Window()
	start = start.Add(pki.Backdate)
	validity := end.Sub(start)
	holdEnds := start.Add(validity / 3 * 2)
	if !f.now.Before(holdEnds) {
		notice.Title = "Rotating although the cluster is not ready: " + name(f.head)
		notice.Detail = fmt.Sprintf("The CAs end on %s, so the rotation waits no longer, although %s. "+
			"Nodes that do not take the new CAs by then will fail. Run `k3spki report --cluster %s` to see more.",
			stamp(end), reason, f.head.Cluster)
		return false, []identity.Notice{notice}
	}
	if pastHalf := f.now.After(start.Add(validity / 2)); pastHalf {
		notice.Title = fmt.Sprintf("The CAs expire in %s, and their rotation is held back: %s", roughly(end.Sub(f.now)), name(f.head))
	}
	notice.Detail += fmt.Sprintf("\n\nThe CAs end on %s. From %s they are rotated whatever the report says.", stamp(end), stamp(holdEnds))
	return true, []identity.Notice{notice}
}

// reasonToWait is a clause, or "" if the cluster is ready or has never reported.
func (f facts) reasonToWait() string {
	progress, reported := f.reading.Items[report.SubjectOf(f.head.Kind)]
	switch {
	case !f.reading.Exists:
		return ""
	case f.reading.State == report.Unknown:
		return "there is no usable report: " + reasonIn(f.reading)
	case f.reading.State == report.Attention:
		return "the cluster needs attention: " + reasonIn(f.reading)
	case reported && f.head.Generation > 1 && progress.Generation < f.head.Generation:
		return fmt.Sprintf("not every node runs generation %d yet: %s", f.head.Generation, reasonIn(f.reading))
	}
	return ""
}

func reasonIn(reading report.Reading) string { return strings.TrimSuffix(reading.Reason, ".") }

// name goes in a title, because the CLIs show only one of the warnings that share one.
func name(head identity.Header) string {
	return fmt.Sprintf("%s of %q", report.SubjectOf(head.Kind), head.Cluster)
}

// shortest returns the period after which a schedule rotates at the latest, and its argument.
func shortest(s identity.Schedule) (argument string, period identity.Period) {
	rootsFirst := s.RotateRootsEvery != 0 && s.RotateRootsEvery < s.RotateEvery
	if s.RotateEvery == 0 || rootsFirst {
		return "rotate_roots_every", s.RotateRootsEvery
	}
	return "rotate_every", s.RotateEvery
}

func periodArgument(s identity.Schedule) string {
	argument, _ := shortest(s)
	return argument
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// roughly rounds d down to a unit that a reader cares about.
func roughly(d time.Duration) string {
	if d >= 3*pki.Year {
		return pki.FormatDuration(d.Truncate(pki.Year))
	}
	return pki.FormatDuration(d.Truncate(unitFor(d)))
}

func unitFor(d time.Duration) time.Duration {
	for _, unit := range []time.Duration{pki.Day, time.Hour, time.Minute} {
		if d >= 2*unit {
			return unit
		}
	}
	return time.Second
}
