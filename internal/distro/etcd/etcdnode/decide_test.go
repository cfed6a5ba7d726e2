package etcdnode

import (
	"crypto/x509"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

var (
	oldRoot, newRoot = pkitest.Root("old"), pkitest.Root("new")
	both             = []*x509.Certificate{newRoot.Cert, oldRoot.Cross(newRoot).Cert, oldRoot.Cert}
	errDown          = errors.New("connection refused")
)

// running returns a healthy member that serves under one root and has loaded some.
func running(name string, under pkitest.CA, loaded ...*x509.Certificate) Member {
	m := Member{Name: name}
	m.Chain = []*x509.Certificate{under.Sub(name).Cert}
	for _, cert := range loaded {
		m.Trusts = append(m.Trusts, cert.RawSubject)
	}
	return m
}

// stale is the view of a member that has yet to load the new root.
func stale() View {
	own := running("a", oldRoot, oldRoot.Cert)
	return View{
		Policy: rollout.Policy{Timeout: 10 * time.Minute, Grace: time.Hour}, Now: time.Now(), Store: both, Disk: both, Chain: own.Chain,
		Cluster: Cluster{Own: &own, Others: []Member{running("b", oldRoot, oldRoot.Cert), running("c", oldRoot, both...)}},
	}
}

func TestWhenAMemberRestarts(t *testing.T) {
	tried := func(v *View, ago time.Duration, attempt Attempt) {
		attempt.Bundle, attempt.At = bundleID(v.Disk), v.Now.Add(-ago)
		v.Memory.Attempt, v.Lock.Holder = attempt, "a"
	}
	loaded := func(v *View) { *v.Own = running("a", oldRoot, both...) }
	down := func(v *View) { *v.Own, v.ReadError = Member{Name: "a", UnhealthyReason: errDown}, errDown }
	for name, test := range map[string]struct {
		edit func(*View)
		want string
	}{
		"its turn":           {func(*View) {}, "act lock restart: "},
		"nothing new":        {loaded, "settled: "},
		"not started":        {down, "settled: "},
		"locked":             {func(v *View) { v.Lock.Holder = "b" }, "waiting: held by b"},
		"another is down":    {func(v *View) { v.Others[1].UnhealthyReason = errDown }, "waiting: member c is not healthy"},
		"no quorum":          {func(v *View) { v.ReadError = errDown }, "waiting: the lock cannot be read"},
		"outside the window": {func(v *View) { v.NextWindow = v.Now.Add(time.Hour) }, "waiting: maintenance window"},
		"no gateway":         {func(v *View) { v.ReadError = etcd.ErrNoGateway }, "attention: restart the members yourself"},
		"no service manager": {func(v *View) { v.RestartBlocker = errors.New("no manager") }, "attention: no manager"},
		"another CA file":    {func(v *View) { *v.Own = running("a", oldRoot, pkitest.Root("other").Cert) }, "attention: --trusted-ca-file"},
		"the old CA expired": {func(v *View) { v.Chain, v.Change.Outage = running("a", newRoot).Chain, true }, "act restart: "},
		"killed before it":   {func(v *View) { tried(v, time.Second, Attempt{}) }, "act lock restart: "},
		"killed during it":   {func(v *View) { tried(v, time.Second, Attempt{}); down(v) }, "working: "},
		"not yet stopped":    {func(v *View) { tried(v, time.Second, Attempt{Issued: true}) }, "working: "},
		"back without quorum": {func(v *View) {
			tried(v, time.Second, Attempt{Issued: true})
			loaded(v)
			v.Own.UnhealthyReason = errDown
		}, "working: "},
		"back":               {func(v *View) { tried(v, time.Second, Attempt{Issued: true}); loaded(v) }, "act unlock: "},
		"never back":         {func(v *View) { tried(v, time.Hour, Attempt{Issued: true}); down(v) }, "attention: see its log"},
		"to no effect":       {func(v *View) { tried(v, time.Hour, Attempt{Issued: true}) }, "attention: does not trust what ca.pem holds"},
		"the command failed": {func(v *View) { tried(v, time.Second, Attempt{Error: "no such unit"}) }, "attention: no such unit"},
		"it failed long ago": {func(v *View) { tried(v, time.Hour, Attempt{Error: "no such unit"}) }, "act lock restart: "},
	} {
		v := stale()
		test.edit(&v)
		d := v.decide(Plan{}, nil, "")
		steps := []string{d.Verdict.String()}
		for i, taken := range []bool{d.Lock, d.Unlock, d.Restart} {
			if taken {
				steps = append(steps, []string{"lock", "unlock", "restart"}[i])
			}
		}
		if want, reason, _ := strings.Cut(test.want, ": "); strings.Join(steps, " ") != want || !strings.Contains(d.Reason, reason) {
			t.Errorf("%s: got %s: %s; want %s", name, steps, d.Reason, test.want)
		}
	}
}

func TestTrustIsDroppedOnlyAfterEveryMemberAndTheGracePeriod(t *testing.T) {
	v := stale()
	v.Store, v.Retiring = both[:1], true
	want := func(after time.Duration, drops bool, waiting string) {
		t.Helper()
		v.Now = v.Now.Add(after)
		if permission, got := v.permission(); permission.DropTrust != drops || !strings.Contains(got, waiting) {
			t.Fatalf("drops trust: %v, waiting for %q; want %v, %q", permission.DropTrust, got, drops, waiting)
		}
	}
	*v.Own, v.Others[0] = running("a", newRoot), running("b", newRoot)
	want(0, false, "member c")
	v.Others[1] = running("c", newRoot)
	want(5*time.Minute, false, "grace")
	v.Others[1] = running("c", oldRoot)
	want(5*time.Minute, false, "member c")
	v.Grace, v.Others[1] = 10*time.Minute, running("c", newRoot)
	want(5*time.Minute, false, "grace")
	want(9*time.Minute, false, "grace")
	v.Others[1] = Member{Name: "c", UnhealthyReason: errDown}
	want(time.Minute, false, "member c")
	v.Others[1], v.ReadError = running("c", newRoot), errDown
	want(0, false, "a sight of the members")
	v.ReadError = nil
	want(0, true, "")
}
