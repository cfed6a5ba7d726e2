// Package schedule decides what a configuration with periods asks for today. It
// only computes a target: identity.Decide and identity.Next treat that as they
// would numbers that a person wrote.
package schedule

import (
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// Step is the numbers that a configuration without a schedule would have. One
// that a kind of record lacks is 1.
type Step struct {
	Generation     int `json:"generation"`
	RootGeneration int `json:"root_generation"`
	RetireBefore   int `json:"retire_before"`
}

// Keep returns the step that changes nothing. For no record, that is generation 1.
func Keep(record identity.Primary) Step {
	step := Step{Generation: 1, RootGeneration: 1, RetireBefore: 1}
	if record != nil {
		step.Generation = record.Head().Generation
	}
	switch record := record.(type) {
	case *identity.Roots:
		step.RootGeneration = record.RootGeneration
		step.RetireBefore = record.RetireBefore
	case *identity.ServiceKeys:
		step.RetireBefore = record.RetireBefore
	}
	return step
}

// Next returns the step that request's schedule asks for at now, and warnings
// about what it holds back. It ignores the numbers in request. record may be an
// outline, or nil for a new identity.
//
// However late it is, the step is at most one rotation. A report can only delay
// a step: none comes sooner than the stored dates allow.
func Next(request identity.Request, record identity.Primary, reading report.Reading, now time.Time) (Step, []identity.Notice) {
	step := Keep(record)
	if record == nil {
		return step, nil
	}
	head := record.Head()
	head.Schedule = request.Target().Schedule
	f := facts{request: request, record: record, head: head, reading: reading, now: now}

	var notices []identity.Notice
	step.RetireBefore, notices = Retirement(head.RetireAfter, record, reading, now)
	due := head.RotateAt()
	if due.IsZero() || now.Before(due) {
		return step, notices
	}
	rotation := f.rotation()
	held, warnings := f.hold(rotation)
	notices = append(notices, warnings...)
	if held {
		return step, notices
	}
	return rotation, notices
}

// facts is what a decision is made from.
type facts struct {
	request identity.Request
	record  identity.Primary
	// head is the record's, with the configured schedule in place of the stored one.
	head    identity.Header
	reading report.Reading
	now     time.Time
}

// rotation returns the step to the next generation.
func (f facts) rotation() Step {
	step := Keep(f.record)
	step.Generation++
	if f.needsNewRoots() {
		step.RootGeneration = step.Generation
	}
	// Terraform plans a replacement again during the apply, and fails if the two
	// plans differ. So a rotation takes along only the retirement that was due with it.
	step.RetireBefore, _ = Retirement(f.head.RetireAfter, f.record, f.reading, f.head.RotateAt())
	if f.hasRoom(step) {
		return step
	}
	step.RetireBefore, _ = Retirement(f.head.RetireAfter, f.record, f.reading, f.now)
	if f.head.RotateRootsEvery != 0 && !f.hasRoom(step) && !f.awaitsRetirement(step) {
		// The record is full of signing CAs from before the schedule, which only new roots can retire.
		step.RootGeneration = step.Generation
	}
	return step
}

// awaitsRetirement reports whether retire_after will make more room than step does.
func (f facts) awaitsRetirement(step Step) bool {
	newest, _, _ := retirable(f.record)
	return f.head.RetireAfter != 0 && step.RetireBefore < newest
}

// needsNewRoots reports whether a rotation that is due is one of the roots too.
// That is early if the roots cannot sign CAs that last until the next rotation.
func (f facts) needsNewRoots() bool {
	roots, isCA := f.record.(*identity.Roots)
	if !isCA || f.head.RotateRootsEvery == 0 {
		return false
	}
	due := !f.now.Before(f.head.RotateRootsAt())
	return due || !roots.SignUntil().After(f.head.RotateEvery.After(f.now))
}
