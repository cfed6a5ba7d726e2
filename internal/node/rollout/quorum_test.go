package rollout

import (
	"testing"
	"time"
)

func TestOneOfTwoServersWaitsOutTheOthersRestart(t *testing.T) {
	ofTwo := func(v *View) { v.Cluster.Peers = v.Cluster.Peers[:1] }
	// looked keeps what sync learns from the view so far, and lets time pass.
	looked := func(ago time.Duration) edit {
		return func(v *View) {
			v.Memory = Decide(*v).Memory
			v.Now = v.Now.Add(ago)
		}
	}
	seen := looked(time.Second)
	for name, c := range map[string]struct {
		given   []edit
		excused bool
	}{
		"the quorum is gone":             {[]edit{ofTwo, seen, noAPI, unready}, true},
		"before its readiness shows it":  {[]edit{ofTwo, seen, noAPI}, true},
		"the service then exits":         {[]edit{ofTwo, seen, noAPI, unready, seen, justDown}, true},
		"the other is back first":        {[]edit{ofTwo, held, unready}, true},
		"the other does not come back":   {[]edit{ofTwo, seen, noAPI, unready, looked(policy.Timeout)}, false},
		"it is this one that stopped":    {[]edit{ofTwo, seen, noAPI, justDown}, false},
		"or that failed to restart":      {[]edit{ofTwo, seen, noAPI, unready, failed(causeRenew)}, false},
		"or that is unready by itself":   {[]edit{ofTwo, unready}, false},
		"three servers keep a quorum":    {[]edit{seen, noAPI, unready}, false},
		"a lone one has nobody to await": {[]edit{alone, seen, noAPI, unready}, false},
	} {
		d := Decide(edited(quietServer(), c.given))
		if d.Verdict != Attention || (d.Excuse != "") != c.excused {
			t.Errorf("%s: got %s (%s) with the excuse %q", name, d.Verdict, d.Reason, d.Excuse)
		}
	}
}
