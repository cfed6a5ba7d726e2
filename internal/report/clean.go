package report

import (
	"maps"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Limits on text, in bytes.
const (
	// maxName is that of a Node.
	maxName   = 253
	maxReason = 700
	// minSecret keeps an imported password such as "k3s" from garbling the text.
	minSecret = 8
)

// secretForms matches a join token, and a private key with all that follows it.
var secretForms = regexp.MustCompile(`K10[0-9a-f]{64}::\S+|(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*`)

// CleanReason makes text fit to publish and to print: one bounded line, with no
// control characters, and none of secrets.
func CleanReason(text string, secrets ...pki.Secret) string {
	const removed = "[secret]"
	text = secretForms.ReplaceAllString(text, removed)
	for _, secret := range secrets {
		if len(secret.Reveal()) >= minSecret {
			text = strings.ReplaceAll(text, secret.Reveal(), removed)
		}
	}
	return cleanLine(text, maxReason)
}

func cleanLine(text string, limit int) string {
	printable := func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}
	text = strings.Join(strings.Fields(strings.Map(printable, text)), " ")
	if len(text) <= limit {
		return text
	}
	const ellipsis = "..."
	end := limit - len(ellipsis)
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

// cleaned bounds every text and list. Writers apply it because agents choose
// their own words, and readers because anyone may have written the report.
func (c Cluster) cleaned(secrets ...pki.Secret) Cluster {
	c.Reason = CleanReason(c.Reason, secrets...)
	c.Node = cleanLine(c.Node, maxName)
	c.ReportedBy = cleanLine(c.ReportedBy, maxName)
	c.History = latestRotations(c.History)

	laggards := []Laggard{}
	for _, laggard := range c.Laggards[:min(maxLaggards, len(c.Laggards))] {
		laggards = append(laggards, Laggard{Name: cleanLine(laggard.Name, maxName), Reason: CleanReason(laggard.Reason, secrets...)})
	}
	c.Laggards = laggards

	c.Items = maps.Clone(c.Items)
	for subject, progress := range c.Items {
		progress.Lineage = cleanLine(progress.Lineage, maxName)
		c.Items[subject] = progress
	}
	return c
}
