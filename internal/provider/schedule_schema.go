package provider

import (
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// counterArgument is an argument that a schedule can take over. It has no
// Default, which would differ from the scheduled value in every plan: aim
// supplies the 1.
func counterArgument(description, whenOmitted string) schema.Int64Attribute {
	return schema.Int64Attribute{
		Optional:            true,
		Computed:            true,
		Validators:          []validator.Int64{validGeneration()},
		MarkdownDescription: description + " It must be known at plan time. Defaults to `1`, " + whenOmitted + ".",
	}
}

const followsRecord = "or with a schedule or after an incident to the stored value"

// periodArgument is one period of a schedule, which takes the place of the arguments in replaces.
func periodArgument(description string, replaces ...string) schema.StringAttribute {
	validators := []validator.String{checks("period", validatePeriod), notMonths{}}
	for _, name := range replaces {
		validators = append(validators, stringvalidator.ConflictsWith(path.MatchRoot(name)))
	}
	return schema.StringAttribute{
		Optional:            true,
		Validators:          validators,
		MarkdownDescription: description + " The units are `y`, `d`, `h`, `m` and `s`. See [schedules](../guides/schedules.md).",
	}
}

func rotateEveryArgument(alsoReplaces ...string) schema.StringAttribute {
	return periodArgument("Plans a rotation once the stored generation is this old, such as `90d`. It takes the place of `generation`, which is then a result.",
		append(alsoReplaces, "generation")...)
}

func retireAfterArgument(newer string) schema.StringAttribute {
	return periodArgument("Plans a retirement once the cluster's report shows that every node has run "+newer+" for this long, such as `7d`. "+
		"It takes the place of `retire_before`, which is then a result.", "retire_before")
}

func validatePeriod(text string) error {
	period, err := pki.ParseDuration(text)
	if err == nil && period%time.Second != 0 {
		return fmt.Errorf("the period %.40q must be a whole number of seconds, since stored dates are", text)
	}
	return err
}

func periodOf(value types.String) identity.Period { return identity.Period(durationOf(value)) }

// scheduleModel is the part of a schedule that all four resources have.
type scheduleModel struct {
	RotateEvery types.String `tfsdk:"rotate_every"`
	RotateAt    types.String `tfsdk:"rotate_at"`
	RotatedAt   types.String `tfsdk:"rotated_at"`
}

func (m *scheduleModel) schedule() identity.Schedule {
	return identity.Schedule{RotateEvery: periodOf(m.RotateEvery)}
}

func (m *serviceKeysModel) schedule() identity.Schedule {
	return identity.Schedule{RotateEvery: periodOf(m.RotateEvery), RetireAfter: periodOf(m.RetireAfter)}
}

func (m *clusterCAModel) schedule() identity.Schedule {
	return identity.Schedule{
		RotateEvery:      periodOf(m.RotateEvery),
		RotateRootsEvery: periodOf(m.RotateRootsEvery),
		RetireAfter:      periodOf(m.RetireAfter),
	}
}

func (m *scheduleModel) setDates(head identity.Header) {
	m.RotatedAt = timeValue(head.RotatedAt())
	m.RotateAt = types.StringNull()
	if head.Rotates() {
		m.RotateAt = timeValue(head.RotateAt())
	}
}

// markDatesUnknown leaves rotate_at null if the apply is sure to.
func markDatesUnknown(m identityModel) {
	c := m.common()
	c.RotatedAt = types.StringUnknown()
	c.RotateAt = types.StringNull()
	if m.schedule().Rotates() {
		c.RotateAt = types.StringUnknown()
	}
}

// counters has the arguments that a schedule can take over, by name.
type counters map[string]*types.Int64

func (c *commonModel) counters() counters { return counters{"generation": &c.Generation} }

func (m *serviceKeysModel) counters() counters {
	return counters{"generation": &m.Generation, "retire_before": &m.RetireBefore}
}

func (m *clusterCAModel) counters() counters {
	return counters{"generation": &m.Generation, "root_generation": &m.RootGeneration, "retire_before": &m.RetireBefore}
}

// differ reports whether the counter called name differs. It need not exist.
func (c counters) differ(other counters, name string) bool {
	return c[name] != nil && !c[name].Equal(*other[name])
}
