package etcdnode

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func loadBoth(v *View) { *v.Own = running("a", oldRoot, both...) }

func asClient(v *View) { v.Own = nil }

func TestWhatASettledMemberLeavesToDo(t *testing.T) {
	retiring := func(v *View) { v.Retiring = true }
	noGateway := func(v *View) { v.ReadError = etcd.ErrNoGateway }
	holdsLock := func(v *View) { v.Lock.Holder = "a" }
	unreadable := func(v *View) { v.ReadError = errDown }
	unhealthy := func(v *View) { v.Own.UnhealthyReason = errDown }
	for name, test := range map[string]struct {
		edits   []func(*View)
		plan    Plan
		changes []string
		want    string
	}{
		"files go before a restart":      {changes: []string{"a", "b"}, want: "act: write a, b"},
		"a restart goes before a wait":   {edits: []func(*View){retiring}, want: "act: restart"},
		"a client restarts nothing":      {edits: []func(*View){asClient}, want: "settled: "},
		"a pair has no successor":        {edits: []func(*View){loadBoth}, plan: Plan{RenewalError: errors.New("it expired")}, want: "attention: it expired"},
		"leaves wait for trust":          {edits: []func(*View){loadBoth}, plan: Plan{Withheld: true}, want: "waiting: new certificates wait"},
		"retired CAs wait":               {edits: []func(*View){loadBoth, retiring}, want: "waiting: dropping the retired CAs waits for the others"},
		"no gateway, and no rotation":    {edits: []func(*View){loadBoth, noGateway}, want: "settled: "},
		"no gateway for leaves":          {edits: []func(*View){loadBoth, noGateway}, plan: Plan{Withheld: true}, want: "attention: the rotation cannot"},
		"no gateway for a retirement":    {edits: []func(*View){loadBoth, noGateway, retiring}, want: "attention: the rotation cannot"},
		"the members cannot be read":     {edits: []func(*View){loadBoth, holdsLock, unreadable}, want: "settled: "},
		"unhealthy, but not by our hand": {edits: []func(*View){loadBoth, unhealthy}, want: "settled: "},
		"it asks for no certificate":     {edits: []func(*View){func(v *View) { v.Own.Trusts = nil }}, want: "settled: "},
	} {
		v := stale()
		for _, edit := range test.edits {
			edit(&v)
		}
		d := v.decide(test.plan, test.changes, "the others")
		if got := d.Verdict.String() + ": " + d.Reason; !strings.HasPrefix(got, test.want) || d.Write != (test.changes != nil) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestWhenARestartCostsSomething(t *testing.T) {
	v := stale()
	if d := v.decide(Plan{}, nil, ""); d.Warning != "" {
		t.Errorf("three members: %s", d.Warning)
	}
	v.Others = v.Others[:1]
	if d := v.decide(Plan{}, nil, ""); !strings.Contains(d.Warning, "fewer than three") {
		t.Errorf("two members: %q", d.Warning)
	}
	v.Change.Outage = true
	if d := v.decide(Plan{}, nil, ""); !d.Lock || !d.Restart {
		t.Errorf("a member that can still take the lock does without: %+v", d)
	}
}

func TestAMemberThatAFailedCommandLeftDownIsNotSaidToRestart(t *testing.T) {
	v := stale()
	v.Memory.Attempt = Attempt{Bundle: bundleID(v.Disk), At: v.Now, Error: "the start failed"}
	*v.Own = Member{Name: "a", UnhealthyReason: errDown}
	if d := v.decide(Plan{}, nil, ""); d.Verdict != rollout.Attention {
		t.Errorf("got %+v", d)
	}
}

func TestWhenTheClusterIsKnownToAcceptAChain(t *testing.T) {
	chain := running("new", newRoot).Chain
	allTrust := func(v *View) {
		loadBoth(v)
		v.Others[0] = running("b", oldRoot, both...)
	}
	for name, test := range map[string]struct {
		edit func(*View)
		want bool
	}{
		"all trust it":                {edit: func(*View) {}, want: true},
		"a client sees that":          {edit: asClient, want: true},
		"one asks for no certificate": {edit: func(v *View) { v.Others[0].Trusts = nil }, want: true},
		"this one does not":           {edit: func(v *View) { *v.Own = running("a", oldRoot, oldRoot.Cert) }},
		"another does not":            {edit: func(v *View) { v.Others[1] = running("c", oldRoot, pkitest.Root("other").Cert) }},
		"another is down":             {edit: func(v *View) { v.Others[1] = Member{Name: "c", UnhealthyReason: errDown} }},
		"the others cannot be read":   {edit: func(v *View) { v.ReadError = errDown }},
		"a lone member does not":      {edit: func(v *View) { v.Cluster = Cluster{Own: new(running("a", oldRoot, oldRoot.Cert))} }},
		"a client sees one that does not": {
			edit: func(v *View) { v.Cluster = Cluster{Others: []Member{running("b", oldRoot, oldRoot.Cert)}} },
		},
		"a client reaches no endpoint":         {edit: func(v *View) { v.Cluster = Cluster{ReadError: errDown} }},
		"a client without one waits its grace": {edit: func(v *View) { v.Cluster = Cluster{} }, want: true},
		"and no less": {edit: func(v *View) {
			v.Cluster = Cluster{}
			v.Grace += time.Second
		}},
	} {
		v := stale()
		v.ChangedAt = v.Now.Add(-v.Grace)
		allTrust(&v)
		test.edit(&v)
		permission, waitsFor := v.permission()
		if got := permission.accepts(chain); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
		if permission.DropTrust || waitsFor != "" {
			t.Errorf("%s: nothing is retired, yet %+v waits for %q", name, permission, waitsFor)
		}
	}
}

func TestAMemberThatIsDownIsNamedInAWarning(t *testing.T) {
	v := stale()
	*v.Own = Member{Name: "a", UnhealthyReason: errDown}
	if d := v.decide(Plan{}, nil, ""); !strings.Contains(d.Warning, "does not answer") {
		t.Errorf("got %+v", d)
	}
}

func TestAMemberThatHasLoadedTheCAsIsNotRestartedAgain(t *testing.T) {
	v := stale()
	loadBoth(&v)
	v.Own.UnhealthyReason = errDown
	v.Memory.Attempt = Attempt{Bundle: bundleID(v.Disk), At: v.Now.Add(-time.Hour)}
	if d := v.decide(Plan{}, nil, ""); d.Restart || !strings.Contains(d.Reason, "see its log") {
		t.Errorf("got %+v", d)
	}
}
