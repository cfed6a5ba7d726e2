package loop

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("k3spki_"+name, help, labels, nil)
}

var (
	expiryDesc      = describe("certificate_expiry_timestamp_seconds", "When a leaf or a CA expires.", "path", "kind")
	renewalDesc     = describe("certificate_renewal_timestamp_seconds", "When a leaf falls due.", "path")
	lagDesc         = describe("generation_lag", "Generations by which this node is behind the store.", "item")
	stateDesc       = describe("state", "1 for the state that the node is in.", "state")
	observedDesc    = describe("last_look_timestamp_seconds", "When the node was last observed.")
	agentsDesc      = describe("agents", "Agents in each state, as this server sees them.", "state")
	stuckDesc       = describe("agents_stuck", "Agents that have stopped the rollout by not coming back.")
	unboundedDesc   = describe("agents_unbounded", "Agents whose release does not wait for waves.")
	agentExpiryDesc = describe("agents_certificate_expiry_timestamp_seconds", "When the first leaf that an agent publishes expires.")
	failuresDesc    = describe("failures_total", "Steps that failed.")
	restartsDesc    = describe("restarts_total", "Restarts of the service that were attempted.")
)

// Metrics shows the last observation to Prometheus. A nil Metrics records nothing.
type Metrics struct {
	mu                 sync.Mutex
	observation        Observation
	at                 time.Time
	failures, restarts float64
}

func (m *Metrics) observe(observation Observation) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observation = observation
	m.at = time.Now()
}

func (m *Metrics) restarted() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.restarts++
}

func (m *Metrics) failed() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failures++
}

// Describe implements prometheus.Collector.
func (*Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	out <- prometheus.MustNewConstMetric(failuresDesc, prometheus.CounterValue, m.failures)
	out <- prometheus.MustNewConstMetric(restartsDesc, prometheus.CounterValue, m.restarts)
	if m.at.IsZero() {
		return
	}
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...); err == nil {
			out <- metric
		}
	}
	gauge(observedDesc, m.at.Unix())
	for verdict := rollout.Settled; verdict <= rollout.Act; verdict++ {
		var value int64
		if verdict == m.observation.Verdict {
			value = 1
		}
		gauge(stateDesc, value, verdict.String())
	}
	for _, reporting := range m.observation.Reportings {
		out <- reporting.metric()
	}
	for _, leaf := range m.observation.Report.Certificates {
		gauge(expiryDesc, leaf.NotAfter.Unix(), leaf.Path, "leaf")
		gauge(renewalDesc, leaf.RenewAt.Unix(), leaf.Path)
	}
	for _, ca := range m.observation.Report.Authorities {
		gauge(expiryDesc, ca.NotAfter.Unix(), ca.Path, "ca")
	}
	for _, item := range m.observation.Report.Identity {
		gauge(lagDesc, int64(item.Lag), item.Name)
	}
	agents := m.observation.Report.Agents
	if agents == nil {
		return
	}
	gauge(agentsDesc, int64(agents.Current), "current")
	gauge(agentsDesc, int64(agents.Behind), "behind")
	gauge(agentsDesc, int64(agents.Down), "down")
	gauge(agentsDesc, int64(agents.Ignored), "ignored")
	gauge(stuckDesc, int64(agents.Stuck))
	gauge(unboundedDesc, int64(agents.Unbounded))
	if !agents.LeafExpiry.IsZero() {
		gauge(agentExpiryDesc, agents.LeafExpiry.Unix())
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m)
	// A compressor would take more memory than the answer is worth.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}
