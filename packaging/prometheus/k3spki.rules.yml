# Alerts on the metrics of `k3spki sync --watch --metrics-address`.
# Every server reports on all agents, so it is enough to scrape the servers for those.
groups:
  - name: k3spki-node
    rules:
      - alert: K3spkiNeedsAttention
        expr: k3spki_state{state="attention"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "k3spki on {{ $labels.instance }} needs you. `k3spki status` there says why."
      - alert: K3spkiNotLooking
        # A restart may keep sync busy for --restart-timeout.
        expr: time() - k3spki_last_look_timestamp_seconds > 20 * 60
        labels: { severity: warning }
        annotations:
          summary: "sync on {{ $labels.instance }} has not checked its node for 20 minutes."
      - alert: K3spkiStepsFailing
        expr: increase(k3spki_failures_total[15m]) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "sync on {{ $labels.instance }} has been failing for an hour."
      - alert: K3spkiRestartingOften
        expr: increase(k3spki_restarts_total[6h]) > 20
        labels: { severity: warning }
        annotations:
          summary: "sync keeps restarting the service on {{ $labels.instance }}."
      - alert: K3spkiBehindTheStore
        # Keep this above --grace and the time between two maintenance windows.
        expr: k3spki_generation_lag > 0
        for: 2d
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has not taken the stored {{ $labels.item }} in two days."
      - alert: K3spkiReportFailing
        expr: k3spki_report_failing == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write the report of {{ $labels.cluster }}, so Terraform cannot see the cluster."
      - alert: K3spkiCertificateExpiring
        expr: k3spki_certificate_expiry_timestamp_seconds{kind="leaf"} - time() < 7 * 86400
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} expires within a week."
      - alert: K3spkiCAExpiring
        expr: k3spki_certificate_expiry_timestamp_seconds{kind="ca"} - time() < 90 * 86400
        labels: { severity: critical }
        annotations:
          summary: "The CA {{ $labels.path }} expires within 90 days. Rotate the CAs."

  - name: k3spki-agents
    rules:
      - alert: K3spkiRolloutStopped
        expr: k3spki_agents_stuck > 0
        labels: { severity: critical }
        annotations:
          summary: "An agent is not back from its restart, and the others wait. `k3spki status` on {{ $labels.instance }} names it."
      - alert: K3spkiAgentsLagging
        # Keep this above the time between two maintenance windows.
        expr: sum without (state) (k3spki_agents{state=~"behind|down"}) > 0
        for: 2d
        labels: { severity: warning }
        annotations:
          summary: "Agents have lagged for two days. `k3spki status` on {{ $labels.instance }} names them."
      - alert: K3spkiAgentsUnbounded
        expr: k3spki_agents_unbounded > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "Some agents would restart without waiting for a wave. Upgrade k3spki on them."
      - alert: K3spkiAgentCertificateExpiring
        expr: k3spki_agents_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: { severity: critical }
        annotations:
          summary: "An agent's certificate expires within a week."
