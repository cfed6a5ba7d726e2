package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
)

// identityModel is the plan or state of one of the four identity resources. It
// is a pointer to a struct that embeds commonModel. A "result" is an attribute
// that the provider computes.
type identityModel interface {
	common() *commonModel
	// schedule returns the configured periods.
	schedule() identity.Schedule
	counters() counters
	// request returns what target and the resource's own arguments ask for. An
	// unknown argument counts as unset. config has the write-only arguments,
	// which the framework removes from a plan. See NullifyWriteOnlyAttributes in
	// hashicorp/terraform-plugin-framework, internal/fwserver/server_planresourcechange.go.
	request(target identity.Target, config map[string]tftypes.Value) (identity.Request, error)
	// setResults sets the resource's own results, and any argument whose value
	// the record decides.
	setResults(record identity.Primary) error
	// markKeysUnknown makes unknown the resource's own results that depend on
	// keys yet to be made. planned is the record from a dry run, or nil if there
	// was no dry run.
	markKeysUnknown(planned identity.Primary)
}

// commonModel is the attributes that all four identity resources have.
type commonModel struct {
	recordModel
	scheduleModel

	Cluster    types.String `tfsdk:"cluster"`
	Generation types.Int64  `tfsdk:"generation"`
	Owner      types.String `tfsdk:"owner"`
	Incident   types.String `tfsdk:"incident"`
	MustExist  types.Bool   `tfsdk:"must_exist"`
	Summary    types.String `tfsdk:"summary"`
	Impact     types.String `tfsdk:"impact"`
	Outline    types.Object `tfsdk:"outline"`
}

func (c *commonModel) common() *commonModel { return c }

// stateCopy returns the state's copy of the record, with the state's owner.
func (c *commonModel) stateCopy() (*ledger.Copy, error) {
	inState, err := c.recordCopy()
	if err != nil {
		return nil, err
	}
	inState.Owner = c.Owner.ValueString()
	inState.Outline = c.outline()
	return inState, nil
}

// setAllResults sets m's results from a record, on the assumption that the store has it.
func setAllResults(m identityModel, entry *ledger.Entry, settings types.Object) error {
	summary, impact := entry.Record.Describe()
	c := m.common()
	c.Generation = intValue(entry.Record.Head().Generation)
	c.Summary = types.StringValue(summary)
	c.Impact = types.StringValue(string(impact))
	c.setDates(entry.Record.Head())
	c.setRecord(entry.Copy, entry.ARN, settings)
	if err := c.setOutline(entry.Record); err != nil {
		return err
	}
	return m.setResults(entry.Record)
}

// setPlannedResults sets the results that a dry run can promise, and makes the
// rest unknown. They depend only on the store and the configuration, so they
// agree with the second plan that Terraform makes during the apply. If another
// run has made the change by then, that plan merely has fewer unknown values.
func setPlannedResults(m identityModel, outcome *ledger.Outcome, settings types.Object) error {
	if err := setAllResults(m, &outcome.Entry, settings); err != nil {
		return err
	}
	c := m.common()
	stored := storedOf(c.Stored)
	if outcome.ARN == "" {
		c.SecretARN = types.StringUnknown()
	}
	stored.Versions = types.MapUnknown(types.StringType) // A repair writes too.
	if outcome.Changes {
		stored.Checksum = types.StringUnknown()
		c.markOutlineUnknown()
	}
	if outcome.Changes || outcome.Data.IsZero() {
		c.Record = c.secret(types.StringUnknown())
	}
	switch outcome.Action {
	case identity.Create:
		if outcome.Location == "" {
			stored.Location = types.StringUnknown()
		}
		stored.Lineage = types.StringUnknown()
		markDatesUnknown(m)
		m.markKeysUnknown(outcome.Record)
	case identity.Rotate:
		markDatesUnknown(m)
		m.markKeysUnknown(outcome.Record)
	case identity.Adopt:
		if isAnnouncement(outcome) { // Otherwise the keys exist already.
			m.markKeysUnknown(outcome.Record)
		}
	}
	c.Stored = stored.value()
	return nil
}

// markAllUnknown leaves all of m's results to the apply.
func markAllUnknown(m identityModel) {
	c := m.common()
	c.Summary = types.StringUnknown()
	c.Impact = types.StringUnknown()
	c.markRecordUnknown()
	c.markOutlineUnknown()
	markDatesUnknown(m)
	m.markKeysUnknown(nil)
}
