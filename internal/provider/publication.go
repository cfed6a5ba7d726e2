package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// This file keeps the service keys in step with an OIDC issuer. Terraform writes
// the store before anything that uses jwks, and an apply can die in between.

const publishedArgumentName = "published_jwks_wo"

// publishedArgument is write-only because its value changes after the apply that
// it guards, and must not make the next plan show a change.
func publishedArgument() schema.StringAttribute {
	return schema.StringAttribute{
		Optional:  true,
		WriteOnly: true,
		MarkdownDescription: "The JSON Web Key Set that an OIDC issuer serves now, as read back from it. " +
			"A rotation to a key that it lacks is then refused, or on a schedule held back. " +
			"So is a retirement, unless the report shows that every node runs a newer key or `include_retired` is set. " +
			"An imported cluster first gets a next key to publish. An `incident` waits for none of this. " +
			"A value that is not known yet, or is no key set, counts as empty.",
	}
}

// publicationOf returns nil if the argument is left out.
func publicationOf(config map[string]tftypes.Value) *identity.Publication {
	value := config[publishedArgumentName]
	if value.IsNull() {
		return nil
	}
	// A document that is damaged must not stop the apply that replaces it.
	return &identity.Publication{KeyIDs: pki.KeyIDsIn(textOf(value))}
}

// keysRequest returns the zero request, which has no issuer, for the other resources.
func (p planner) keysRequest() identity.ServiceKeysRequest {
	request, _ := p.request.(identity.ServiceKeysRequest)
	return request
}

// isAnnouncement reports whether outcome gives an imported record its next key.
func isAnnouncement(outcome *ledger.Outcome) bool {
	announced := func(record identity.Primary) bool {
		return record != nil && record.Head().Change.Step == identity.StepAnnounced
	}
	return outcome.Changes && announced(outcome.Record) && !announced(outcome.Before)
}

func awaitsPublicationNotice(head identity.Header) identity.Notice {
	return identity.Notice{
		Argument: "rotate_every",
		Title:    fmt.Sprintf("A scheduled rotation waits for its key to be published: %s of %q", report.ServiceKeys, head.Cluster),
		Detail: fmt.Sprintf("Generation %d is due, but its signing key is not in %s. Apply this plan to publish it, and the next plan rotates.",
			head.Generation+1, publishedArgumentName),
	}
}

// checkWithdrawal refuses to take a key out of a published jwks while a server may
// sign with it. retire_after has seen to that already.
func (p planner) checkWithdrawal(ctx context.Context, l *ledger.Ledger, outcome ledger.Outcome) error {
	keys, isKeys := p.plan.(*serviceKeysModel)
	if !isKeys || p.keysRequest().Published == nil || keys.IncludeRetired.ValueBool() || !keys.RetireAfter.IsNull() {
		return nil
	}
	planned, retires := retirementIn(outcome)
	if !retires || isIncident(outcome) {
		return nil
	}
	cluster := reportOn(ctx, l, outcome.Record).Cluster
	if cluster.Items[report.ServiceKeys].Generation >= planned.before {
		return nil
	}
	return identity.Refuse("retire_before", "A server may still sign with a key that would be withdrawn",
		"No report shows that every node of cluster %q runs generation %d%s, and this apply would take the earlier keys out of the published jwks. "+
			"Wait until `k3spki report --cluster %s` shows it. "+
			"To retire regardless, set include_retired = true, and remove that once `k3spki status` on a server says settled.",
		l.Cluster, planned.before, firstLaggard(cluster), l.Cluster)
}
