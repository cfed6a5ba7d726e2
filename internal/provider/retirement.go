package provider

import (
	"context"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

const aboutIncludeRetired = "Do not set it after a leak, since whoever has a retired key would be trusted again. Defaults to `false`."

// retirement is a rise of retire_before, in the words of its warnings.
type retirement struct {
	subject report.Subject
	// before is the lowest generation that stays trusted.
	before int
	// atOnce is what stops working with the apply, and later what does once the cluster follows.
	atOnce, later string
	// wayOut keeps what atOnce names working.
	wayOut string
}

// oldestTrusted returns 0 for a record that has nothing to retire.
func oldestTrusted(record identity.Primary) int {
	switch record := record.(type) {
	case *identity.Roots:
		return record.RetireBefore
	case *identity.ServiceKeys:
		return record.RetireBefore
	}
	return 0
}

// retirementIn returns the retirement that a change makes, if any.
func retirementIn(outcome ledger.Outcome) (retirement, bool) {
	if outcome.Before == nil || oldestTrusted(outcome.Record) <= oldestTrusted(outcome.Before) {
		return retirement{}, false
	}
	switch record := outcome.Record.(type) {
	case *identity.Roots:
		return retirement{
			subject: report.ClusterCA,
			before:  record.RetireBefore,
			atOnce:  "new kubeconfigs and certificate_authority_data refuse a server that still runs one of them, and no new node joins it",
			later:   "every kubeconfig and certificate from them",
			wayOut:  "include_retired = true on k3spki_kubeconfig or k3spki_cluster",
		}, true
	case *identity.ServiceKeys:
		return retirement{
			subject: report.ServiceKeys,
			before:  record.RetireBefore,
			atOnce:  "jwks lacks their keys, so whatever relies on it refuses the tokens of a server that still signs with one",
			later:   "every token that they signed",
			wayOut:  "include_retired = true on this resource",
		}, true
	}
	return retirement{}, false
}

// retirementNotices returns the warnings for a plan that retires anything.
func retirementNotices(ctx context.Context, l *ledger.Ledger, outcome ledger.Outcome) []identity.Notice {
	planned, retires := retirementIn(outcome)
	if !retires || isIncident(outcome) {
		return nil
	}
	reading := reportOn(ctx, l, outcome.Record)
	return []identity.Notice{planned.notice(reading.Cluster)}
}

func (r retirement) notice(cluster report.Cluster) identity.Notice {
	title := fmt.Sprintf("Retiring %s below generation %d", r.subject, r.before)
	effects := fmt.Sprintf("This retires the generations below %d. From this apply on, %s. After the grace period, the cluster refuses %s.", r.before, r.atOnce, r.later)
	wayOut := fmt.Sprintf("Unless the old keys have leaked, %s bridges the gap.", r.wayOut)

	live := cluster.Items[r.subject].Generation
	var standing string
	switch {
	case live == 0:
		standing = fmt.Sprintf("No report shows what cluster %q runs, so first check that `k3spki status` on a server says settled. %s", cluster.Cluster, wayOut)
	case live < r.before:
		title = fmt.Sprintf("The cluster still runs %s generation %d", r.subject, live)
		standing = fmt.Sprintf("Cluster %q reports that not every node runs generation %d yet%s. Wait for that, as k3spki_rollout does, before you apply this. %s",
			cluster.Cluster, r.before, firstLaggard(cluster), wayOut)
	default:
		standing = fmt.Sprintf("Cluster %q reports that every node runs generation %d.", cluster.Cluster, live)
	}
	return identity.Notice{Argument: "retire_before", Title: title, Detail: standing + "\n\n" + effects}
}

func firstLaggard(cluster report.Cluster) string {
	if len(cluster.Laggards) == 0 {
		return ""
	}
	return fmt.Sprintf(" (%.80q: %.200q)", cluster.Laggards[0].Name, cluster.Laggards[0].Reason)
}
