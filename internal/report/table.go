package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// WriteTable writes the report for a person. The conclusion comes last, where the eye is.
func (r Node) WriteTable(w io.Writer, now time.Time) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, r.heading())
	r.writeIdentity(table)
	r.writeCertificates(table, now)
	r.writeServers(table)
	r.writeAgents(table, now)
	fmt.Fprintln(table)
	for _, warning := range r.Warnings {
		fmt.Fprintln(table, "warning:", warning)
	}
	fmt.Fprintln(table, r.Conclusion())
	return table.Flush()
}

func (r Node) heading() string {
	if r.Role == "" {
		return r.Node
	}
	kind := r.Role
	if !strings.HasPrefix(r.Role, r.Distribution) {
		kind = r.Distribution + " " + r.Role
	}
	if r.Cluster == "" {
		return fmt.Sprintf("%s: %s, no store", r.Node, kind)
	}
	return fmt.Sprintf("%s: %s, cluster %s", r.Node, kind, r.Cluster)
}

func (r Node) writeIdentity(table io.Writer) {
	if len(r.Identity) == 0 {
		return
	}
	writeRow(table, "\nIDENTITY", "STORED", "DATASTORE", "ON DISK", "SERVED")
	for _, item := range r.Identity {
		writeRow(table, item.Name, item.Stored, item.Datastore, item.Disk, item.Served)
	}
}

func (r Node) writeCertificates(table io.Writer, now time.Time) {
	all := slices.Concat(r.Authorities, r.Certificates)
	if len(all) == 0 {
		return
	}
	dir := commonDirectory(all)
	fmt.Fprintf(table, "\nBelow %s\n", dir)
	writeRow(table, "CERTIFICATE", "EXPIRES", "RENEWAL", "STATE")
	for _, c := range all {
		if c.Served {
			c.State += ", served"
		}
		expires := c.NotAfter.Format(time.DateOnly) + " (" + relative(c.NotAfter, now) + ")"
		writeRow(table, strings.TrimPrefix(c.Path, dir), expires, relative(c.RenewAt, now), c.State)
	}
}

func (r Node) writeServers(table io.Writer) {
	if len(r.Servers) == 0 {
		return
	}
	writeRow(table, "\nOTHER SERVER", "HEALTHY", "NOTE")
	for _, server := range r.Servers {
		healthy := "no"
		if server.Healthy {
			healthy = "yes"
		}
		writeRow(table, server.Name, healthy, server.Note)
	}
}

func writeRow(table io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	fmt.Fprintln(table, strings.Join(cells, "\t"))
}

func commonDirectory(certificates []Certificate) string {
	var dir string
	for _, c := range certificates {
		if !strings.HasPrefix(c.Path, "/") {
			continue
		}
		if dir == "" {
			dir = c.Path
		}
		for !strings.HasSuffix(dir, "/") || !strings.HasPrefix(c.Path, dir) {
			dir = dir[:len(dir)-1]
		}
	}
	return dir
}

func relative(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	var span string
	switch d := t.Sub(now).Abs(); {
	case d >= 2*pki.Day:
		span = fmt.Sprintf("%dd", d/pki.Day)
	case d >= 2*time.Hour:
		span = fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		span = fmt.Sprintf("%dm", d/time.Minute)
	default:
		span = fmt.Sprintf("%ds", d/time.Second)
	}
	if t.Before(now) {
		return span + " ago"
	}
	return "in " + span
}
