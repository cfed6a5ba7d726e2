package loop

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Reporting is a server's part in writing its cluster's report.
type Reporting struct {
	Cluster string
	// Failing is set if the last try to write it failed.
	Failing bool
	// Deliver writes the report of this observation now, if one is due. It reports
	// false if another server wrote one meanwhile, so that the node must be observed again.
	Deliver func(context.Context) bool
}

// maxDeliveries bounds the tries of a program that is about to end.
const maxDeliveries = 3

// Run takes steps until none is left for this node, and then writes the cluster's
// report if that is due. It waits for the steps of others until timeout. It returns
// the last observation, and the last failure unless the node is settled after all.
func (l *Loop) Run(ctx context.Context, timeout time.Duration) (Observation, error) {
	defer Close(l.Node)
	observation, err := l.takeSteps(ctx, timeout)
	l.deliver(ctx, observation)
	return observation, err
}

func (l *Loop) deliver(ctx context.Context, observation Observation) {
	for try := 1; ctx.Err() == nil; try++ {
		delivered := true
		for _, reporting := range observation.Reportings {
			if !reporting.Deliver(ctx) {
				delivered = false
			}
		}
		if delivered || try == maxDeliveries {
			return
		}
		observation, _ = l.Node.Observe(ctx) // a failure leaves nothing to deliver
	}
}

var reportFailingDesc = describe("report_failing", "1 if this server's last try to write the cluster's report failed.", "cluster")

func (r Reporting) metric() prometheus.Metric {
	var value float64
	if r.Failing {
		value = 1
	}
	return prometheus.MustNewConstMetric(reportFailingDesc, prometheus.GaugeValue, value, r.Cluster)
}
