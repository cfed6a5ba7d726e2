package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/schedule"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

func incidentArgument() schema.StringAttribute {
	return schema.StringAttribute{
		Optional:   true,
		Validators: []validator.String{checks("label", validateLabel)},
		MarkdownDescription: "A label that says that the keys or tokens have leaked. Give all four resources the same one. " +
			"A new label is one rotation that also retires all that came before; with a fixed `generation`, raise that too. " +
			"Removing a label, reusing one or giving one to a new identity rotates nothing. It is stored and shown, so it must not be secret. " +
			"See [after a leak](../guides/runbooks.md#after-a-leak).",
	}
}

// validateLabel refuses what would rotate everything by accident: a blank for "none",
// or a known label with a space or a line ending that nobody sees.
func validateLabel(label string) error {
	trimmed := strings.TrimSpace(label)
	switch {
	case trimmed == "":
		return errors.New("the label is blank; if nothing has leaked, leave incident out or set it to null")
	case len(label) > identity.MaxLabelLength:
		return fmt.Errorf("the label has %d bytes, and may have at most %d", len(label), identity.MaxLabelLength)
	case trimmed != label || strings.ContainsFunc(label, unicode.IsControl):
		return fmt.Errorf("the label %q must be one line with no space at either end; if it comes from a file, use trimspace()", label)
	}
	return nil
}

// labelOf returns plan's label. prior is nil if Terraform shows no object.
func labelOf(plan, prior identityModel) identity.Label {
	label := plan.common().Incident
	return identity.Label{
		Text:    label.ValueString(),
		Applied: prior != nil && prior.common().Incident.Equal(label),
	}
}

// hasLostLabel reports whether record lacks a label that was applied to it. record may be nil.
func (p planner) hasLostLabel(record identity.Primary) bool {
	label := p.request.Target().Incident
	return record != nil && label.Applied && record.Head().IsNewLabel(label.Text)
}

// knowsIncident reports whether the configuration names an incident, or the record has had one.
func (p planner) knowsIncident(ctx context.Context, prior identityModel) (bool, error) {
	if !p.plan.common().Incident.IsNull() {
		return true, nil
	}
	if prior != nil {
		record := p.priorRecord(prior)
		return record != nil && record.Head().IncidentGeneration > 0, nil
	}
	// Only a later generation's retire_before or root_generation can depend on the answer.
	retires := p.plan.counters()["retire_before"] != nil
	if !retires || p.request.Target().Generation <= 1 || !p.canDecide() {
		return false, nil
	}
	record, err := p.storedRecord(ctx, nil)
	if errors.Is(err, store.ErrScheduled) {
		return false, nil // The dry run reports it.
	}
	return record != nil && record.Head().IncidentGeneration > 0, err
}

// incidentStep returns the step that a new label asks for, if there is one. record may be nil.
func incidentStep(label identity.Label, record identity.Primary) (schedule.Step, bool) {
	if record == nil || label.Applied || !record.Head().IsNewLabel(label.Text) {
		return schedule.Step{}, false
	}
	next := record.Head().Generation + 1
	return schedule.Step{Generation: next, RootGeneration: next, RetireBefore: next}, true
}

func isIncident(outcome ledger.Outcome) bool {
	return outcome.Action == identity.Rotate && outcome.Record.Head().IsIncident()
}

// checkIncident refuses an incident that would leave a leaked key in use, or that a
// server might not carry out in order.
func (p planner) checkIncident(ctx context.Context, l *ledger.Ledger, outcome ledger.Outcome) error {
	if !isIncident(outcome) {
		return nil
	}
	if keys, isKeys := p.plan.(*serviceKeysModel); isKeys && keys.IncludeRetired.ValueBool() {
		return identity.Refuse("include_retired", "The leaked keys would stay in jwks",
			"include_retired = true publishes the keys that this incident retires, so whatever relies on jwks would accept forged tokens. "+
				"Remove it here, and from any k3spki_cluster or k3spki_kubeconfig.")
	}
	roots, isCA := outcome.Record.(*identity.Roots)
	hasServerToken := !isCA || roots.Distribution.Shape().Kubernetes
	if !hasServerToken || p.backend.arguments.AssumeNodesUpgraded.ValueBool() {
		return nil
	}
	reading := reportOn(ctx, l, outcome.Before)
	if reading.SupportsIncidents {
		return nil
	}
	reason := "the report shows a server that runs an earlier release of k3spki, or none"
	if reading.State == report.Unknown {
		reason = strings.TrimSuffix(reading.Reason, ".")
	}
	return identity.Refuse("incident", "The cluster may not support incidents",
		"A server with an earlier release of k3spki ignores the label, and could hand the new keys to the leaked server token. "+
			"Nothing shows that cluster %q has none: %s.\n\n"+
			"If you know that every server is upgraded, set assume_nodes_upgraded = true on the provider. "+
			"Otherwise remove incident, and follow \"Rotating everything in stages\" in the runbooks.",
		l.Cluster, reason)
}

// incidentBreaks says what stops working.
//
//exhaustive:enforce
var incidentBreaks = map[report.Subject]string{
	report.ClusterCA: "Every existing kubeconfig and client certificate will be refused, and a new kubeconfig works only once the servers have the new CAs. " +
		"Pods that read ca.crt once lose the API until they restart. No new node joins until the servers have the new CAs.",
	report.ServiceKeys: "Every existing service-account token will be refused. Pods get 401 until they restart or the kubelet replaces their token, " +
		"and tokens in Secrets or outside the cluster must be issued again.",
	report.ServerToken: "Whatever holds the server token without reading the store can no longer join. " +
		"Earlier snapshots still open with the leaked token, so take a new one afterwards.",
	report.AgentToken: "Whatever holds the agent token without reading the store can no longer join.",
}

const aboutIncidentPace = "The cluster waits for no grace period, maintenance window or workload. A Kubernetes cluster needs the same label on all four resources."

// sharedTokenAdvice is empty unless leaked is an agent token that an imported cluster may not have learned.
func sharedTokenAdvice(leaked identity.Primary) string {
	token, isToken := leaked.(*identity.Token)
	if !isToken || token.Kind != identity.KindAgentToken || !token.Pending {
		return ""
	}
	return " If the agents still use the server token, its holder can read the new agent token too. The cluster then asks you to rotate that once more."
}

// companyRootAdvice is empty unless the CAs are under a company's root both before and after.
func companyRootAdvice(outcome ledger.Outcome) string {
	leaked, wasCA := outcome.Before.(*identity.Roots)
	next, isCA := outcome.Record.(*identity.Roots)
	if !wasCA || !isCA || !leaked.HasIssuer() || !next.HasIssuer() {
		return ""
	}
	return "\n\nThe leaked CAs under the company's root are NOT revoked while that root stays in use. " +
		"To revoke them, remove issuer or change it to another root in this apply."
}

// warnOfReusedLabel is for an update, which rotates nothing. Whoever has just
// written the label may believe that it answers a new leak.
func (p planner) warnOfReusedLabel(record identity.Primary) {
	label := p.request.Target().Incident
	if label.Text == "" || label.Applied {
		return
	}
	head := record.Head()
	warn(p.diags, identity.Notice{
		Argument: "incident",
		Title:    fmt.Sprintf("This label rotates nothing: %s of %q", report.SubjectOf(head.Kind), head.Cluster),
		Detail:   fmt.Sprintf("The label %q was applied before, here or by another run. For a new leak, choose a new label.", label.Text),
	})
}

// incidentNotices returns the warnings about a rotation under a label.
func incidentNotices(label identity.Label, outcome ledger.Outcome) []identity.Notice {
	if outcome.Action != identity.Rotate || label.Text == "" {
		return nil
	}
	head := outcome.Record.Head()
	subject := report.SubjectOf(head.Kind)
	switch {
	case head.IsIncident():
		return []identity.Notice{{
			Argument: "incident",
			Title:    fmt.Sprintf("An incident revokes the old %s of %q", subject, head.Cluster),
			Detail:   incidentBreaks[subject] + sharedTokenAdvice(outcome.Before) + companyRootAdvice(outcome) + "\n\n" + aboutIncidentPace,
		}}
	case head.Incident != "" && head.Incident != label.Text:
		return []identity.Notice{{
			Argument: "incident",
			Title:    fmt.Sprintf("This rotation of %s is no incident", subject),
			Detail:   fmt.Sprintf("The label %q was used before, so this is an ordinary rotation. For a new leak, choose a new label.", label.Text),
		}}
	}
	return nil
}
