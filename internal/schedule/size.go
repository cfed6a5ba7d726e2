package schedule

import (
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// horizon is how long a schedule must be able to run with nobody's help.
const horizon = 100 * pki.Year

// checkSize refuses a schedule that fills its record faster than anything empties it.
func checkSize(request identity.Request, after identity.Primary, now time.Time) error {
	switch q := request.(type) {
	case identity.TokenRequest:
		const kept = 200 // fits with room to spare
		return checkGrowth(q.Schedule, q.PlainRotations(), fmt.Sprintf("Set keep_passwords = %d, which gives up the oldest passwords once there are more", kept))
	case identity.ServiceKeysRequest:
		if q.Schedule.RetireAfter != 0 {
			return nil
		}
		return checkGrowth(q.Schedule, q.PlainRotations(), "Add retire_after")
	case identity.CARequest:
		roots, err := identity.As[*identity.Roots](after)
		if err != nil {
			return err
		}
		q.Distribution = roots.Distribution
		return checkCASize(q, q.PlainRotations(now))
	}
	return nil
}

// checkGrowth is for a record that each rotation makes larger, and that has room for so many.
func checkGrowth(s identity.Schedule, room int, wayOut string) error {
	if room == identity.Unlimited || int(horizon/time.Duration(s.RotateEvery)) <= room {
		return nil
	}
	return refuseSize("rotate_every", "has room for %d rotations, and with rotate_every = %q it would be full after %s. %s, or make rotate_every at least %s.",
		room, s.RotateEvery, roughly(time.Duration(room)*time.Duration(s.RotateEvery)), wayOut, shortestPeriod(horizon, room))
}

// checkCASize compares the old certificates that are trusted at one time with
// room, which is the number of old signing CAs that fit. A certificate leaves
// when it expires, or when its roots are retired.
func checkCASize(q identity.CARequest, room int) error {
	s := q.Schedule
	if room == identity.Unlimited {
		return nil
	}
	argument, period := shortest(s)
	signers := started(q.Validity, period)
	if s.RotateRootsEvery == 0 || s.RetireAfter == 0 {
		const rootAndCross = 2
		if signers+rootAndCross*started(q.RootValidity, s.RotateRootsEvery) <= room {
			return nil
		}
		return refuseSize(argument, "has room for %d old %s CAs, and this schedule would keep more. Old CAs are retired only with their roots, so set both rotate_roots_every and retire_after.",
			room, q.Algorithm)
	}
	between := started(time.Duration(s.RotateRootsEvery), period) - 1
	if min(signers, between) <= room {
		return nil
	}
	return refuseSize(argument, "has room for %d rotations of %s CAs between new roots, and this schedule makes %d. "+
		"Make rotate_every at least %s, shorten rotate_roots_every, or choose a smaller algorithm.",
		room, q.Algorithm, between, shortestPeriod(time.Duration(s.RotateRootsEvery), room+1))
}

func refuseSize(argument, format string, args ...any) error {
	return identity.Refuse(argument, "The schedule would outrun the record's size", "A secret holds 64 KiB. This record "+format, args...)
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
