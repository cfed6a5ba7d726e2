package schedule

import (
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// horizon is how long a schedule should be able to run with nobody's help.
const horizon = 100 * pki.Year

// checkSize judges a schedule that fills its record faster than anything empties it.
func checkSize(request identity.Request, after identity.Primary, now time.Time) ([]identity.Notice, error) {
	head := after.Head()
	switch q := request.(type) {
	case identity.TokenRequest:
		const kept = 200 // fits with room to spare
		return checkGrowth(head, q.PlainRotations(), fmt.Sprintf("Set keep_passwords = %d, which gives up the oldest passwords once there are more", kept))
	case identity.ServiceKeysRequest:
		if q.Schedule.RetireAfter != 0 {
			return nil, nil
		}
		return checkGrowth(head, q.PlainRotations(), "Add retire_after")
	case identity.CARequest:
		roots, err := identity.As[*identity.Roots](after)
		if err != nil {
			return nil, err
		}
		q.Distribution = roots.Distribution
		return checkCASize(q, head, q.PlainRotations(now))
	}
	return nil, nil
}

// checkGrowth is for a record that each rotation makes larger, and that has room for so many.
func checkGrowth(head identity.Header, room int, wayOut string) ([]identity.Notice, error) {
	if room == identity.Unlimited || int(horizon/time.Duration(head.RotateEvery)) <= room {
		return nil, nil
	}
	return needsPerson(head, room, fmt.Sprintf("%s, or make rotate_every at least %s", wayOut, shortestPeriod(horizon, room)))
}

// needsPerson is for a schedule that leaves it to a person to make room, which one
// can do at any time. That is a warning, unless it falls due within a year. A
// period under a day is taken for a trial, which nobody means to run for that long.
func needsPerson(head identity.Header, room int, wayOut string) ([]identity.Notice, error) {
	argument, period := shortest(head.Schedule)
	lasts := time.Duration(room) * time.Duration(period)
	detail := fmt.Sprintf("has room for %d rotations, and with %s = %q it would be full after %s. %s.", room, argument, period, roughly(lasts), wayOut)
	isTrial := time.Duration(period) < pki.Day
	if lasts < pki.Year && !isTrial {
		return nil, refuseSize(argument, detail)
	}
	return []identity.Notice{{
		Argument: argument,
		Title:    "The schedule will need a person to make room: " + name(head),
		Detail:   aboutSize + detail,
	}}, nil
}

// checkCASize compares the old certificates that are trusted at one time with
// room, which is the number of old signing CAs that fit. A certificate leaves
// when it expires, or when its roots are retired.
func checkCASize(q identity.CARequest, head identity.Header, room int) ([]identity.Notice, error) {
	s := q.Schedule
	if room == identity.Unlimited {
		return nil, nil
	}
	argument, period := shortest(s)
	signers := started(q.Validity, period)
	if s.RotateRootsEvery != 0 {
		between := started(time.Duration(s.RotateRootsEvery), period) - 1
		if min(signers, between) > room {
			return nil, refuseSize(argument, fmt.Sprintf("has room for %d rotations of %s CAs between new roots, and this schedule makes %d. "+
				"Make rotate_every at least %s, shorten rotate_roots_every, or choose a smaller algorithm.",
				room, q.Algorithm, between, shortestPeriod(time.Duration(s.RotateRootsEvery), room+1)))
		}
	}
	const rootAndCross = 2
	retiresByItself := s.RotateRootsEvery != 0 && s.RetireAfter != 0
	expiresInTime := signers+rootAndCross*started(q.RootValidity, s.RotateRootsEvery) <= room
	if retiresByItself || expiresInTime {
		return nil, nil
	}
	return needsPerson(head, room, "Old CAs are retired only with their roots, so set both rotate_roots_every and retire_after")
}

const aboutSize = "A secret holds 64 KiB. This record "

func refuseSize(argument, detail string) error {
	return identity.Refuse(argument, "The schedule would outrun the record's size", "%s%s", aboutSize, detail)
}

// started returns how many periods begin within span. For never, that is none.
func started(span time.Duration, period identity.Period) int {
	if period == 0 {
		return 0
	}
	length := time.Duration(period)
	return int((span + length - 1) / length)
}

// shortestPeriod returns a round period of which no more than count begin within span.
func shortestPeriod(span time.Duration, count int) string {
	period := span / time.Duration(count)
	unit := unitFor(period)
	return pki.FormatDuration((period + unit - 1).Truncate(unit))
}

// hasRoom reports whether the record can take a rotation. Only the CAs can come
// to lack room while their schedule waits for the cluster.
func (f facts) hasRoom(step Step) bool {
	q, isCA := f.request.(identity.CARequest)
	roots, _ := f.record.(*identity.Roots)
	if !isCA || roots == nil {
		return true
	}
	q.Generation = step.Generation
	q.RootGeneration = step.RootGeneration
	q.RetireBefore = step.RetireBefore
	return q.HasRoom(roots, f.now)
}
