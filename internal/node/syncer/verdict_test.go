package syncer

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/reporter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

func TestACANearItsEndNeedsNobodyWhileItIsReplaced(t *testing.T) {
	now := time.Now()
	ca := pkitest.Root("ca", func(c *x509.Certificate) {
		c.NotBefore = now.Add(-9 * pki.Year)
		c.NotAfter = now.Add(pki.Day)
	})
	for _, c := range []struct {
		lag     int
		at      time.Time
		problem bool
	}{{0, now, true}, {1, now, false}, {1, now.Add(2 * pki.Day), true}} {
		status := report.Node{Identity: []report.Item{{Name: "ca", Lag: c.lag}}}
		problem := DescribeCA(&status, "ca.crt", []*x509.Certificate{ca.Cert}, c.at)
		if (problem != nil) != c.problem || (len(status.Warnings) == 1) == c.problem {
			t.Errorf("%+v: got %v and %q", c, problem, status.Warnings)
		}
	}
}

func TestAServerLooksAgainBeforeItsCallForAttentionIsReported(t *testing.T) {
	s := &step{Syncer: &Syncer{}}
	start := time.Now()
	doubts := func(after time.Duration, verdict rollout.Verdict) bool {
		s.view.Now = start.Add(after)
		return s.doubtsAttention(ownState{verdict: verdict})
	}
	if !doubts(0, rollout.Attention) || doubts(reporter.Doubt, rollout.Attention) {
		t.Error("the doubt does not last as long as the reporter's")
	}
	if doubts(time.Minute, rollout.Settled) || !doubts(time.Hour, rollout.Attention) {
		t.Error("a later call is not doubted anew")
	}
}
