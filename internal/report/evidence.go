package report

import (
	"fmt"
	"io"
	"maps"
	"strconv"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// History is the part of a reading that shows an auditor how a cluster rotates.
type History struct {
	Cluster    string    `json:"cluster"`
	State      State     `json:"state"`
	Reason     string    `json:"reason"`
	ReportedAt time.Time `json:"reported_at,omitzero"`
	ReportedBy string    `json:"reported_by,omitempty"`

	Items     []Age      `json:"items"`
	Rotations []Rotation `json:"rotations"`
}

// Age is how old one subject's stored generation is.
type Age struct {
	Subject    Subject   `json:"item"`
	Generation int       `json:"generation"`
	RotatedAt  time.Time `json:"rotated_at"`
	Seconds    int64     `json:"age_seconds"`
	// RotateAt is zero without a schedule.
	RotateAt time.Time `json:"rotate_at,omitzero"`
}

// HistoryAt returns the reading's history, with the ages at now. Those come from the
// stored records where the caller could read them, and otherwise from the report.
func (r Reading) HistoryAt(now time.Time, stored ...identity.Header) History {
	history := History{
		Cluster:    r.Cluster.Cluster,
		State:      r.State,
		Reason:     r.Reason,
		ReportedAt: r.ReportedAt,
		ReportedBy: r.ReportedBy,
		Items:      []Age{},
		Rotations:  r.History,
	}
	items := map[Subject]Progress{}
	maps.Copy(items, r.Items)
	for _, record := range stored {
		items[SubjectOf(record.Kind)] = Progress{Stored: record.Generation, RotatedAt: record.RotatedAt(), RotateAt: record.RotateAt()}
	}
	for _, subject := range Subjects() {
		if progress, known := items[subject]; known {
			history.Items = append(history.Items, Age{
				Subject:    subject,
				Generation: progress.Stored,
				RotatedAt:  progress.RotatedAt,
				Seconds:    int64(max(0, now.Sub(progress.RotatedAt)) / time.Second),
				RotateAt:   progress.RotateAt,
			})
		}
	}
	return history
}

// WriteHistories writes each history for a person.
func WriteHistories(w io.Writer, histories []History, now time.Time) error {
	table := newTable(w)
	for i, history := range histories {
		if i > 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintln(table, heading(history.Cluster, history.ReportedBy, history.ReportedAt, now))
		history.writeAges(table, now)
		history.writeRotations(table)
		fmt.Fprintf(table, "\n%s: %s\n", history.State, history.Reason)
	}
	return table.Flush()
}

func (h History) writeAges(table io.Writer, now time.Time) {
	if len(h.Items) == 0 {
		return
	}
	writeRow(table, "\nITEM", "GENERATION", "STORED", "NEXT ROTATION")
	for _, age := range h.Items {
		next := "not scheduled"
		if !age.RotateAt.IsZero() {
			next = timeAndSpan(age.RotateAt, now)
		}
		writeRow(table, string(age.Subject), strconv.Itoa(age.Generation), timeAndSpan(age.RotatedAt, now), next)
	}
}

func (h History) writeRotations(table io.Writer) {
	if len(h.Rotations) == 0 {
		return
	}
	writeRow(table, "\nROTATION", "FROM", "TO", "STORED", "LIVE ON EVERY NODE", "RETIRED")
	for _, r := range h.Rotations {
		writeRow(table, string(r.Subject), strconv.Itoa(r.From), strconv.Itoa(r.To), timeText(r.StoredAt), timeText(r.LiveAt), timeText(r.RetiredAt))
	}
}

func timeAndSpan(t, now time.Time) string {
	return fmt.Sprintf("%s (%s)", timeText(t), relative(t, now))
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
