package schedule_test

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/schedule"
)

func check(request identity.Request, stored identity.Primary) ([]identity.Notice, error) {
	_, after, err := identity.Next(request, stored, identity.Attempt{Now: day(0), Rehearsal: true})
	if err != nil {
		return nil, err
	}
	return schedule.Check(request, stored, after, day(0))
}

func TestCheck(t *testing.T) {
	on := func(d identity.Distribution) func(*identity.CARequest) {
		return func(q *identity.CARequest) { q.Distribution = d }
	}
	endsSoon := func(c *x509.Certificate) { c.NotAfter = day(100) }
	for name, c := range map[string]struct {
		request identity.Request
		stored  identity.Primary
		refusal string
		warning string
	}{
		"all three":                   {request: caOn(days(180, 730, 7))},
		"signers that expire in time": {request: caOn(days(365, 0, 0))},
		"longer than validity":        {request: caOn(days(3650, 0, 0)), refusal: "validity is only 10y"},
		"roots alone, too long":       {request: caOn(days(0, 4000, 7)), refusal: "validity is only 10y"},
		"longer than root_validity":   {request: caOn(days(365, 7300, 7)), refusal: "root_validity is only 20y"},
		"roots never retired in time": {request: caOn(days(0, 30, 30)), refusal: "Make retire_after the shorter"},
		"keys never retired in time":  {request: keysOn(days(7, 0, 30), pki.ECDSAP256), refusal: "Make retire_after the shorter"},

		"k3os":         {request: caOn(days(365, 0, 0), on(identity.K3os)), refusal: "Remove rotate_every"},
		"k0s":          {request: caOn(days(1, 0, 0), on(identity.K0s))},
		"roots on k0s": {request: caOn(days(180, 730, 7), on(identity.K0s)), refusal: "Remove rotate_roots_every"},

		"imported":                  {request: caOn(days(180, 730, 7)), stored: imported()},
		"imported, with no roots":   {request: caOn(days(365, 0, 0)), stored: imported(), refusal: "Add rotate_roots_every"},
		"imported, near their end":  {request: caOn(days(180, 730, 7)), stored: imported(endsSoon), refusal: "would be due only on"},
		"imported, signing no root": {request: caOn(days(180, 730, 7)), stored: imported(pkitest.PathLength(0)), refusal: "cannot cross-sign"},

		"no new roots":          {request: caOn(days(180, 0, 0)), warning: "set both rotate_roots_every and retire_after"},
		"no retirement":         {request: caOn(days(180, 730, 0)), warning: "set both rotate_roots_every and retire_after"},
		"full within a year":    {request: caOn(days(7, 0, 0)), refusal: "set both rotate_roots_every and retire_after"},
		"a trial":               {request: caOn(identity.Policy{Schedule: identity.Schedule{RotateEvery: identity.Period(time.Minute)}}), warning: "would be full after"},
		"daily keys":            {request: keysOn(days(1, 0, 0), pki.RSA2048), refusal: "Add retire_after"},
		"large keys":            {request: caOn(days(180, 730, 7), using(pki.RSA3072)), refusal: "Make rotate_every at least 1y"},
		"large keys as advised": {request: caOn(days(365, 730, 7), using(pki.RSA3072))},
		"keys never retired":    {request: keysOn(days(90, 0, 0), pki.RSA2048), warning: "Add retire_after"},
		"yearly keys":           {request: keysOn(days(365, 0, 0), pki.RSA2048)},
		"a monthly token":       {request: tokenOn(days(30, 0, 0), 0), warning: "keep_passwords = 200, which gives up the oldest passwords once there are more, or make rotate_every at least 90d"},
		"a quarterly token":     {request: tokenOn(days(90, 0, 0), 0)},
		"a daily token":         {request: tokenOn(days(1, 0, 0), 200)},
	} {
		t.Run(name, func(t *testing.T) {
			notices, err := check(c.request, c.stored)
			if (len(notices) > 0) != (c.warning != "") || !strings.Contains(fmt.Sprint(notices), c.warning) {
				t.Errorf("got the warnings %v", notices)
			}
			if c.refusal != "" {
				pkitest.WantError(t, err, c.refusal)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestScheduledRootsIgnoreAllowOutage(t *testing.T) {
	request := caOn(days(180, 730, 7))
	request.AllowOutage = true
	_, err := take(request, step(2, 2, 1), imported(pkitest.PathLength(0)), day(730))
	pkitest.WantError(t, err, "cannot cross-sign", "put generation = 2 in its place")
}
