package provider

import (
	"context"
	"fmt"
	"math"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

func keepPasswordsArgument() schema.Int64Attribute {
	return schema.Int64Attribute{
		Optional:   true,
		Validators: []validator.Int64{int64validator.Between(identity.MinKeptPasswords, math.MaxInt32)},
		MarkdownDescription: fmt.Sprintf("Keeps only this many of the newest passwords, at least %d, and deletes older ones for good. "+
			"Snapshots from their time may no longer be usable, and nodes of the first release refuse the shortened record. "+
			"By default all are kept, which leaves room for about 400 rotations.", identity.MinKeptPasswords),
	}
}

// reviewGivingUp adds the warning to a plan that gives up passwords, and refuses
// one that gives up the password in use. The report is only evidence, so one that
// cannot be read stops no plan.
func reviewGivingUp(ctx context.Context, l *ledger.Ledger, outcome *ledger.Outcome) error {
	before, isToken := outcome.Before.(*identity.Token)
	if !isToken {
		return nil
	}
	token, err := identity.As[*identity.Token](outcome.Record)
	if err != nil {
		return err
	}
	notice, givesUp := token.GivenUpSince(before)
	if !givesUp {
		return nil
	}
	outcome.Warnings = append(outcome.Warnings, notice)

	reading, err := l.Report(ctx, token.Header)
	if err != nil {
		reading = report.Unusable(l.Cluster, err.Error())
	}
	live := reading.Cluster.Items[report.SubjectOf(token.Kind)].Generation
	if live < before.Oldest() || live >= token.Oldest() {
		return nil
	}
	return identity.Refuse("keep_passwords", "The cluster still uses a password that would be given up",
		"Cluster %q reports generation %d of the %s%s, and could not follow the store without that password. "+
			"Wait until it has caught up, or set keep_passwords = %d.",
		l.Cluster, live, token.Kind, firstLaggard(reading.Cluster), token.Generation-live+1)
}

// mayGiveUpPasswords reports whether a token's keep_passwords has changed. Like
// a retirement, that is always checked against the record.
func mayGiveUpPasswords(prior, plan identityModel) bool {
	was, isToken := prior.(*tokenModel)
	planned, _ := plan.(*tokenModel)
	return isToken && !planned.KeepPasswords.IsNull() && !planned.KeepPasswords.Equal(was.KeepPasswords)
}
