package provider

import (
	"encoding/base64"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// model is the plan or state of one of the four identity resources. It is a
// pointer to a struct that embeds common.
type model interface {
	base() *common
	// request returns the request for target and the resource's own arguments,
	// taking one that is unknown as unset. config is there for the write-only
	// arguments, which no plan has.
	request(target identity.Target, config map[string]tftypes.Value) (identity.Request, error)
	// show sets the resource's own results, and the arguments that record settles.
	show(record identity.Primary) error
	// blur makes unknown the resource's own results that depend on keys yet to
	// be made. next is the rehearsed record, or nil if there was no rehearsal.
	blur(next identity.Primary)
}

// common is the attributes that all four have.
type common struct {
	holding

	Cluster    types.String `tfsdk:"cluster"`
	Generation types.Int64  `tfsdk:"generation"`
	Owner      types.String `tfsdk:"owner"`
	Summary    types.String `tfsdk:"summary"`
	Impact     types.String `tfsdk:"impact"`
}

func (c *common) base() *common { return c }

// held returns the state's copy of the record, under the state's owner.
func (c *common) held() (*ledger.Copy, error) {
	held, err := c.copy()
	if err == nil {
		held.Owner = c.Owner.ValueString()
	}
	return held, err
}

// holding is the attributes with which any resource remembers its record.
type holding struct {
	KeepKeys  types.Bool   `tfsdk:"keep_keys_in_state"`
	SecretARN types.String `tfsdk:"secret_arn"`
	InSync    types.Bool   `tfsdk:"in_sync"`
	Stored    types.Object `tfsdk:"stored"`
	// Record is base64 because Terraform normalises the Unicode of a string.
	Record types.String `tfsdk:"record"`
}

// hold remembers a record, as if the store had it.
func (c *holding) hold(held ledger.Copy, arn string, settings types.Object) {
	c.InSync, c.SecretARN = types.BoolValue(true), optionalValue(arn)
	c.Record = c.secret(types.StringValue(base64.StdEncoding.EncodeToString([]byte(held.Data.Reveal()))))
	c.Stored = storedModel{
		Location: types.StringValue(held.Location), Lineage: types.StringValue(held.Lineage),
		Serial: intValue(held.Serial), Checksum: types.StringValue(held.Checksum), Settings: settings,
	}.value()
}

// copy undoes hold.
func (c *holding) copy() (*ledger.Copy, error) {
	data, err := base64.StdEncoding.DecodeString(c.Record.ValueString())
	if err != nil {
		return nil, fmt.Errorf("the state's copy of the record is damaged (%w); run `terraform state rm` on this resource and apply, to adopt the stored one", err)
	}
	stored := storedOf(c.Stored)
	return &ledger.Copy{
		Stamp: identity.Stamp{
			Mark:     identity.Mark{Lineage: stored.Lineage.ValueString(), Serial: intOf(stored.Serial)},
			Checksum: stored.Checksum.ValueString(),
		},
		Location: stored.Location.ValueString(), Data: pki.NewSecret(string(data)),
	}, nil
}

// secret returns text if the state may hold it, and otherwise null.
func (c *holding) secret(text types.String) types.String {
	if c.KeepKeys.Equal(types.BoolValue(false)) {
		return types.StringNull()
	}
	return text
}

func (c *common) files(files []distro.File) types.Map {
	if !c.KeepKeys.ValueBool() {
		return types.MapNull(types.StringType)
	}
	return filesValue(files)
}

func (c *common) unknownFiles() types.Map {
	if !c.KeepKeys.ValueBool() {
		return types.MapNull(types.StringType)
	}
	return types.MapUnknown(types.StringType)
}

// show sets all of m's results from a record, as if the store had it.
func show(m model, entry *ledger.Entry, settings types.Object) error {
	c := m.base()
	summary, impact := entry.Record.Describe()
	c.Generation = intValue(entry.Record.Head().Generation)
	c.Summary, c.Impact = types.StringValue(summary), types.StringValue(string(impact))
	c.hold(entry.Copy, entry.ARN, settings)
	return m.show(entry.Record)
}

// foresee sets m's results to those of a rehearsal that will come true. It uses
// only the store and the configuration, so the second plan during an apply
// agrees. If another run has made the change by then, that plan knows more.
func foresee(m model, outcome *ledger.Outcome, settings types.Object) error {
	if err := show(m, &outcome.Entry, settings); err != nil {
		return err
	}
	c := m.base()
	stored := storedOf(c.Stored)
	if outcome.ARN == "" {
		c.SecretARN = types.StringUnknown()
	}
	if outcome.Changes {
		stored.Checksum, c.Record = types.StringUnknown(), c.secret(types.StringUnknown())
	}
	switch outcome.Action {
	case identity.Create:
		stored.Location, stored.Lineage = types.StringUnknown(), types.StringUnknown()
		m.blur(outcome.Record)
	case identity.Rotate:
		m.blur(outcome.Record)
	case identity.Adopt:
	}
	c.Stored = stored.value()
	return nil
}

// postpone leaves all of m's results to the apply.
func postpone(m model) {
	c := m.base()
	c.SecretARN, c.Summary, c.Impact = types.StringUnknown(), types.StringUnknown(), types.StringUnknown()
	c.InSync, c.Stored, c.Record = types.BoolValue(true), types.ObjectUnknown(storedTypes), c.secret(types.StringUnknown())
	m.blur(nil)
}

// writeOnly returns the text of a write-only argument, or none if it is unset or unknown.
func writeOnly(value tftypes.Value) pki.Secret {
	var text string
	if value.Type() == nil || value.As(&text) != nil {
		return pki.Secret{}
	}
	return pki.NewSecret(text)
}
