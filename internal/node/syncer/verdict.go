package syncer

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// DescribeCA adds a CA file to the status of a node of any distribution. An expired
// CA cannot cross-sign its successor, so its end is named early: first in a warning,
// and then as a problem for [Conclude], unless status shows that the store has newer CAs.
func DescribeCA(status *report.Node, path string, bundle []*x509.Certificate, now time.Time) (problem error) {
	// A CA is of no use once one of its issuers has ended.
	signer := *bundle[0]
	_, signer.NotAfter = pki.Window(pki.Chain(bundle))
	status.Authorities = append(status.Authorities, report.Describe(path, &signer, time.Time{}, now))

	left := signer.NotAfter.Sub(now)
	life := signer.NotAfter.Sub(signer.NotBefore)
	ending := fmt.Sprintf("the CA %s ends on %s, and no restart renews it; rotate the CAs before then", path, signer.NotAfter.UTC().Format(time.DateOnly))
	isBeingReplaced := left > 0 && slices.ContainsFunc(status.Identity, func(item report.Item) bool {
		return item.Name == string(identity.KindCA) && item.Lag > 0
	})
	switch {
	case left < min(90*pki.Day, life/10) && !isBeingReplaced:
		return errors.New(ending)
	case left < min(pki.Year, life/5):
		status.Warnings = append(status.Warnings, ending)
	}
	return nil
}

// Conclude sets a node's state from the verdict of its decision and from problems,
// which the operator must see to although they stop no step. The first of them
// becomes the conclusion, unless the decision is more pressing.
func Conclude(status *report.Node, verdict rollout.Verdict, problems []error) rollout.Verdict {
	for _, problem := range problems {
		if verdict < rollout.Attention {
			verdict = rollout.Attention
			status.Next = problem.Error()
		} else {
			status.Warnings = append(status.Warnings, problem.Error())
		}
	}
	status.State = verdict.String()
	return verdict
}

// excuse turns a call for attention into a wait, if there is a reason to, and keeps its cause as a warning.
func excuse(status *report.Node, verdict rollout.Verdict, reason string) rollout.Verdict {
	if verdict != rollout.Attention || reason == "" {
		return verdict
	}
	status.Warnings = append(status.Warnings, status.Next)
	status.Next = reason
	status.State = rollout.Waiting.String()
	return rollout.Waiting
}
