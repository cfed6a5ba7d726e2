package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/schedule"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// This file fills in the counters that a configuration leaves out. The rest of a
// plan then treats them as if a person had written them.
//
// Terraform plans each change again during the apply, and fails if the two plans
// differ, but the clock and the report move in between. So each kind of change
// is decided once, and carried in the only way that Terraform allows for it:
//
//   - An update never turns into a rotation, because only a plan that follows a
//     refresh rotates, and an apply makes no refresh.
//   - A retirement is decided by the refresh, whose private state both plans get.
//   - A replacement's step goes from its first call to its second, from there to
//     Delete, and through memory to the plan that comes before Create.
//
// Nothing reaches an adoption, or a replacement with create_before_destroy. They
// decide again. Due stays due, and if they do differ, nothing has been written.

// Keys of private state.
const (
	retirementKey  = "retire_before"
	firstCallKey   = "step"
	replacementKey = "replacement_step"
)

// privateState is the private state of any request or response.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// recall reads what keep wrote, and reports whether there was any.
func recall[T any](ctx context.Context, private privateState, key string, diags *diag.Diagnostics) (T, bool) {
	data, problems := private.GetKey(ctx, key)
	diags.Append(problems...)
	var value T
	err := json.Unmarshal(data, &value)
	return value, err == nil
}

func keep[T int | schedule.Step](ctx context.Context, private privateState, key string, value T, diags *diag.Diagnostics) {
	data, _ := json.Marshal(value) // Numbers always encode.
	diags.Append(private.SetKey(ctx, key, data)...)
}

// follows reports whether a counter comes from the record. Otherwise it is as
// configured, or 1.
func (p planner) follows(name string) bool {
	if !p.config[name].IsNull() {
		return false
	}
	periods := p.plan.schedule()
	if name == "generation" {
		return periods.Rotates()
	}
	return periods != identity.Schedule{} || p.hasIncident
}

func (p planner) followsAny() bool {
	for name := range p.plan.counters() {
		if p.follows(name) {
			return true
		}
	}
	return false
}

func numbersOf(step schedule.Step) map[string]int {
	return map[string]int{"generation": step.Generation, "root_generation": step.RootGeneration, "retire_before": step.RetireBefore}
}

// aim gives every counter of the plan a value, and sets the request. prior is nil
// in a call that shows no object.
func (p *planner) aim(ctx context.Context, prior identityModel, config tfsdk.Config, private privateState) (err error) {
	// A schedule needs the request's other settings.
	p.request, err = p.requestOf(p.plan, prior, config)
	if err != nil {
		return err
	}
	p.hasIncident, err = p.knowsIncident(ctx, prior)
	if err != nil {
		return err
	}
	step, err := p.step(ctx, prior, private)
	if err != nil {
		return err
	}
	numbers := numbersOf(step)
	for name, counter := range p.plan.counters() {
		switch {
		case p.follows(name):
			*counter = intValue(numbers[name])
		case p.config[name].IsNull():
			*counter = intValue(1)
		}
	}
	p.request, err = p.requestOf(p.plan, prior, config)
	return err
}

// step returns the values of the counters that follow the record.
func (p planner) step(ctx context.Context, prior identityModel, private privateState) (schedule.Step, error) {
	if !p.followsAny() {
		return schedule.Step{}, nil
	}
	if err := p.checkDistribution(ctx); err != nil {
		return schedule.Step{}, err
	}
	if prior != nil {
		step, err := p.stepFromState(ctx, prior, private)
		keep(ctx, private, firstCallKey, step, p.diags)
		return step, err
	}
	step, carried := recall[schedule.Step](ctx, private, firstCallKey, p.diags)
	if !carried {
		step, carried = p.backend.memory.takeStep(p.key(p.plan))
	}
	var err error
	if !carried {
		step, err = p.stepFromStore(ctx)
	}
	keep(ctx, private, replacementKey, step, p.diags)
	return step, err
}

// stepFromStore decides for a call that shows no object.
func (p planner) stepFromStore(ctx context.Context) (schedule.Step, error) {
	if !p.canDecide() {
		return schedule.Keep(nil), nil
	}
	record, err := p.storedRecord(ctx, nil)
	if errors.Is(err, store.ErrScheduled) {
		return schedule.Keep(nil), nil // The dry run reports it.
	}
	if err != nil || record == nil {
		return schedule.Keep(nil), err
	}
	if incident, asked := incidentStep(p.request.Target().Incident, record); asked {
		return incident, nil
	}
	step, err := p.scheduled(ctx, record)
	return p.withAskedRotation(step, record), err
}

// stepFromState decides for an object that exists.
func (p planner) stepFromState(ctx context.Context, prior identityModel, private privateState) (schedule.Step, error) {
	if !p.backend.ready() && p.priorRecord(prior) == nil {
		return stepOf(prior), nil
	}
	record, err := p.storedRecord(ctx, prior)
	if errors.Is(err, store.ErrScheduled) {
		return stepOf(prior), nil // A destroy makes this call too.
	}
	if err != nil {
		return schedule.Step{}, err
	}
	if incident, asked := incidentStep(p.request.Target().Incident, record); asked {
		return incident, nil
	}
	stay := stepOf(prior)
	step := stay
	if p.backend.ready() && !p.storeIsUnseen(prior) {
		step, err = p.scheduled(ctx, record)
		if err != nil {
			return schedule.Step{}, err
		}
	}
	if step.Generation > record.Head().Generation {
		obstacle := p.obstacleToRotation(prior)
		if obstacle == "" {
			return p.withAskedRotation(step, record), nil
		}
		p.diags.AddWarning(fmt.Sprintf("A scheduled rotation waits for the next plan: %s of %q", report.SubjectOf(p.kind), record.Head().Cluster),
			fmt.Sprintf("Generation %d is due, but %s.", step.Generation, obstacle))
		step = stay
	}
	// The refresh knew only the retire_after in state.
	if prior.schedule().RetireAfter == p.plan.schedule().RetireAfter {
		due, _ := recall[int](ctx, private, retirementKey, p.diags)
		step.RetireBefore = max(stay.RetireBefore, due)
	}
	return p.withAskedRotation(step, record), nil
}

// stepOf returns the step that leaves state as it is.
func stepOf(state identityModel) schedule.Step {
	number := func(name string) int {
		if counter := state.counters()[name]; counter != nil {
			return intOf(*counter)
		}
		return 1
	}
	return schedule.Step{Generation: number("generation"), RootGeneration: number("root_generation"), RetireBefore: number("retire_before")}
}

// scheduled returns what the schedule asks of record now, and gives its warnings.
func (p planner) scheduled(ctx context.Context, record identity.Primary) (schedule.Step, error) {
	if p.plan.schedule() == (identity.Schedule{}) {
		return schedule.Keep(record), nil
	}
	l, err := p.backend.ledger(record.Head().Cluster)
	if err != nil {
		return schedule.Step{}, err
	}
	step, notices := schedule.Next(p.request, record, reportOn(ctx, l, record), l.Now())
	warn(p.diags, notices...)
	if step.Generation > record.Head().Generation && p.keysRequest().AwaitsPublication(record) {
		warn(p.diags, awaitsPublicationNotice(record.Head()))
		step.Generation = record.Head().Generation
	}
	return step, nil
}

// withAskedRotation adds the rotation that the configuration itself asks for,
// though it leaves generation to a schedule.
func (p planner) withAskedRotation(step schedule.Step, record identity.Primary) schedule.Step {
	next := record.Head().Generation + 1
	roots := p.plan.counters()["root_generation"]
	asksForRoots := roots != nil && !p.config["root_generation"].IsNull() && intOf(*roots) == next
	if asksForRoots {
		step.Generation = next
	}
	return step
}

// obstacleToRotation is a clause that says why this plan leaves a rotation that
// is due to the next one, or "". Each would otherwise be a refusal.
func (p planner) obstacleToRotation(prior identityModel) string {
	was := prior.common()
	switch {
	case !was.InSync.ValueBool(), p.hasLostLabel(p.priorRecord(prior)):
		return "the store has to be repaired first"
	case p.backend.memory.refresh(p.key(prior)) == nil:
		return "only a plan with a refresh rotates, and this change was planned earlier or without one"
	case !p.canDecide():
		return "an argument will be known only after apply"
	case !was.Owner.Equal(p.plan.common().Owner):
		return "the owner has to change first"
	case p.backend.settingsRemoved(was.appliedSettings()):
		return "the provider's settings have to change first"
	}
	return ""
}

// checkDistribution refuses a schedule of keys or tokens that the cluster cannot
// follow. Only the CAs' records name the distribution, and a cluster need not have them.
func (p planner) checkDistribution(ctx context.Context) error {
	target := p.request.Target()
	if p.kind == identity.KindRoots || !target.Schedule.Rotates() || !p.canDecide() {
		return nil
	}
	l, err := p.backend.ledger(target.Cluster)
	if err != nil {
		return err
	}
	if trust, err := l.Trust(ctx); err == nil {
		return schedule.CheckDistribution(target, trust.Distribution)
	}
	return nil
}

// leaveCountersToApply makes unknown the counters that follow a record which
// this plan has not seen.
func (p planner) leaveCountersToApply() {
	for name, counter := range p.plan.counters() {
		if p.follows(name) {
			*counter = types.Int64Unknown()
		}
	}
}

// followStore gives the counters that a plan left unknown their stored values.
// It takes no step but an incident's, since nobody has reviewed any other.
func (r *identityResource) followStore(ctx context.Context, l ledger.Ledger, plan, prior identityModel, inState *ledger.Copy) error {
	l.WithoutKeys = false
	var stored map[string]int
	for name, counter := range plan.counters() {
		if !counter.IsUnknown() {
			continue
		}
		if stored == nil {
			record, err := l.Current(ctx, r.kind, inState)
			if err != nil {
				return err
			}
			step, asked := incidentStep(labelOf(plan, prior), record)
			if !asked {
				step = schedule.Keep(record)
			}
			stored = numbersOf(step)
		}
		*counter = intValue(stored[name])
	}
	return nil
}

// noteRetirement is the part of a refresh that decides whether to retire.
func (r *identityResource) noteRetirement(ctx context.Context, state identityModel, private privateState, diags *diag.Diagnostics) {
	after := state.schedule().RetireAfter
	record := r.backend.memory.refresh(r.key(state))
	if after == 0 || record == nil || !state.common().InSync.ValueBool() {
		diags.Append(private.SetKey(ctx, retirementKey, nil)...)
		return
	}
	l, err := r.backend.ledger(record.Head().Cluster)
	if reportError(diags, "Cannot read the identity", err) {
		return
	}
	before, _ := schedule.Retirement(after, record, reportOn(ctx, l, record), l.Now())
	keep(ctx, private, retirementKey, before, diags)
}

// noteReplacement is the part of Delete that hands the planned step on.
func (r *identityResource) noteReplacement(ctx context.Context, state identityModel, private privateState, diags *diag.Diagnostics) {
	if step, planned := recall[schedule.Step](ctx, private, replacementKey, diags); planned {
		r.backend.memory.noteStep(r.key(state), step)
	}
}

// reportOn reads the report. It is only evidence, so one that cannot be read stops no plan.
func reportOn(ctx context.Context, l *ledger.Ledger, record identity.Primary) report.Reading {
	reading, err := l.Report(ctx, record.Head())
	if err != nil {
		return report.Unusable(l.Cluster, err.Error())
	}
	return reading
}
