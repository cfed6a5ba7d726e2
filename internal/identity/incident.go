package identity

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"
)

// An incident is a rotation after a leak. It makes what the old material cannot
// lead to, and retires that material in the same step.

// MaxLabelLength is the longest label of an incident, in bytes.
const MaxLabelLength = 128

// Label is the incident that a configuration names, if any.
type Label struct {
	Text string
	// Applied is set if Terraform's state shows that the label was applied before.
	// A record may still lack it, because earlier releases drop fields that they do not know.
	Applied bool
}

// Incidents is what a record remembers of labels.
type Incidents struct {
	// Incident is the label of the latest incident, which made
	// IncidentGeneration at IncidentAt. All three are zero if there was none.
	Incident           string    `json:"incident,omitempty"`
	IncidentGeneration int       `json:"incident_generation,string,omitempty"`
	IncidentAt         time.Time `json:"incident_at,omitzero"`
	// Labels has a digest of every label that the record was given, with spaces between them.
	Labels string `json:"incident_labels,omitempty"`
}

func labelDigest(label string) string {
	sum := sha256.Sum256([]byte(label))
	return hex.EncodeToString(sum[:6])
}

// IsNewLabel reports whether label asks this record for an incident.
func (i Incidents) IsNewLabel(label string) bool {
	return label != "" && !slices.Contains(strings.Fields(i.Labels), labelDigest(label))
}

// IsIncident reports whether an incident made the record's generation.
func (h Header) IsIncident() bool { return h.IncidentGeneration == h.Generation }

// incidentIsNext reports whether the generation after the record's is to be an incident's.
func (h Header) incidentIsNext() bool { return h.IncidentGeneration > h.Generation }

// rememberLabel returns record with a label that is to rotate nothing.
func rememberLabel(record Primary, label string) Primary {
	header := record.Head()
	if !header.IsNewLabel(label) {
		return record
	}
	header.Labels = strings.TrimSpace(header.Labels + " " + labelDigest(label))
	return record.withHeader(header)
}

// beforeRotation returns the record that a rotation builds on. A new label is
// put in first, so that the successor is measured with it.
func (l Label) beforeRotation(stored Primary, now time.Time) (Primary, error) {
	if !stored.Head().IsNewLabel(l.Text) {
		return stored, nil
	}
	if l.Applied {
		return nil, Refuse("generation", "Repair the store before rotating",
			"The label %q was applied before, but an earlier release has since rewritten the secret without it. Apply with generation = %d to put it back, then rotate.",
			l.Text, stored.Head().Generation)
	}
	header := rememberLabel(stored, l.Text).Head()
	header.Incident = l.Text
	header.IncidentGeneration = header.Generation + 1
	header.IncidentAt = now.UTC().Truncate(time.Second)
	return stored.withHeader(header), nil
}

// withoutRotation returns record as it is to be when its generation stays.
func (l Label) withoutRotation(record Primary, now time.Time) (Primary, error) {
	header := record.Head()
	switch {
	case !header.IsNewLabel(l.Text):
		return record, nil
	case l.Applied:
		return rememberLabel(record.withHeader(header.nextSerial(header.Change, now)), l.Text), nil
	}
	return nil, Refuse("incident", "An incident needs a new generation",
		"The label %q is new to the %s secret of cluster %q, so it asks for a rotation. Set generation = %d as well. If nothing has leaked, remove incident.",
		l.Text, header.Kind, header.Cluster, header.Generation+1)
}

// requireForIncident refuses an argument that an incident would have to override.
func requireForIncident(argument string, asked, generation int) error {
	if asked == generation {
		return nil
	}
	return Refuse(argument, "An incident leaves nothing old in use",
		"The incident makes generation %d and retires all before it, but the configuration has %s = %d. Set %s = %d, or leave it out.",
		generation, argument, asked, argument, generation)
}
