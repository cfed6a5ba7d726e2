package report

import (
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
	"time"
)

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// WriteTable writes the reading for a person. The conclusion comes last.
func (r Reading) WriteTable(w io.Writer, now time.Time) error {
	table := newTable(w)
	fmt.Fprintln(table, heading(r.Cluster.Cluster, r.ReportedBy, r.ReportedAt, now))
	if r.State != Unknown {
		r.writeItems(table, now)
		r.writeNodes(table)
		fmt.Fprintf(table, "\nThe first leaf expires %s, and the first CA %s.\n", expiry(r.LeafExpiry, now), expiry(r.CAExpiry, now))
	}
	fmt.Fprintf(table, "\n%s: %s\n", r.State, r.Reason)
	return table.Flush()
}

func heading(cluster, reportedBy string, reportedAt, now time.Time) string {
	if reportedAt.IsZero() {
		return "cluster " + cluster
	}
	return fmt.Sprintf("cluster %s, as %s reported %s", cluster, reportedBy, relative(reportedAt, now))
}

func (c Cluster) writeItems(table io.Writer, now time.Time) {
	if len(c.Items) == 0 {
		return
	}
	writeRow(table, "\nITEM", "STORED", "ON EVERY NODE", "SINCE", "OLDEST TRUSTED")
	for _, subject := range Subjects() {
		if progress, reported := c.Items[subject]; reported {
			writeRow(table, string(subject), generationText(progress.Stored), generationText(progress.Generation),
				relative(progress.Since, now), generationText(progress.OldestTrusted))
		}
	}
}

func (c Cluster) writeNodes(table io.Writer) {
	writeRow(table, "\nNODES", "CURRENT", "BEHIND", "DOWN", "IGNORED")
	row := func(role string, counts Counts) {
		writeRow(table, role, strconv.Itoa(counts.Current), strconv.Itoa(counts.Behind), strconv.Itoa(counts.Down), strconv.Itoa(counts.Ignored))
	}
	row("servers", c.Servers)
	if c.Agents.Total() > 0 {
		row("agents", c.Agents)
	}
	if c.Agents.Unbounded > 0 {
		fmt.Fprintf(table, "\nAgents whose k3spki does not wait for waves: %d\n", c.Agents.Unbounded)
	}
	if len(c.Laggards) == 0 {
		return
	}
	writeRow(table, "\nNODE", "WHY IT LAGS")
	for _, laggard := range c.Laggards {
		writeRow(table, laggard.Name, laggard.Reason)
	}
	if unnamed := c.Servers.Behind + c.Servers.Down + c.Agents.Behind + c.Agents.Down - len(c.Laggards); unnamed > 0 {
		fmt.Fprintf(table, "and %d more\n", unnamed)
	}
}

// WriteOverview writes one line for each cluster.
func WriteOverview(w io.Writer, readings []Reading, now time.Time) error {
	table := newTable(w)
	writeRow(table, "CLUSTER", "STATE", "CURRENT NODES", "REPORTED", "REASON")
	for _, r := range readings {
		var nodes string
		if r.State != Unknown {
			nodes = fmt.Sprintf("%d of %d", r.Servers.Current+r.Agents.Current, r.Servers.Total()+r.Agents.Total())
		}
		writeRow(table, r.Cluster.Cluster, string(r.State), nodes, relative(r.ReportedAt, now), r.Reason)
	}
	return table.Flush()
}

func generationText(generation int) string {
	if generation == 0 {
		return "unknown"
	}
	return strconv.Itoa(generation)
}

func expiry(t, now time.Time) string {
	if t.IsZero() {
		return "at an unknown time"
	}
	return fmt.Sprintf("on %s (%s)", t.UTC().Format(time.DateOnly), relative(t, now))
}
