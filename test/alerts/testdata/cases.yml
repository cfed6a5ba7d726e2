rule_files: [../../../packaging/prometheus/k3spki.rules.yml]
evaluation_interval: 15m
tests:
  # One server has had a rotation that took an hour. On the other, everything is wrong.
  - interval: 5m
    input_series:
      - { series: 'k3spki_state{instance="well", state="attention"}', values: 0x600 }
      - { series: 'k3spki_last_look_timestamp_seconds{instance="well"}', values: 0+300x600 }
      - { series: 'k3spki_failures_total{instance="well"}', values: 3x600 }
      - { series: 'k3spki_restarts_total{instance="well"}', values: 4x600 }
      - { series: 'k3spki_generation_lag{instance="well", item="ca"}', values: 1x12 0x600 }
      - { series: 'k3spki_certificate_expiry_timestamp_seconds{instance="well", kind="leaf"}', values: 2000000x600 }
      - { series: 'k3spki_certificate_expiry_timestamp_seconds{instance="well", kind="ca"}', values: 90000000x600 }
      - { series: 'k3spki_agents{instance="well", state="current"}', values: 9x600 }
      - { series: 'k3spki_agents{instance="well", state="behind"}', values: 9x12 0x600 }
      - { series: 'k3spki_agents{instance="well", state="ignored"}', values: 1x600 }
      - { series: 'k3spki_report_failing{instance="well"}', values: 1x2 0x600 }
      - { series: 'k3spki_agents_stuck{instance="well"}', values: 0x600 }
      - { series: 'k3spki_agents_unbounded{instance="well"}', values: 0x600 }
      - { series: 'k3spki_agents_certificate_expiry_timestamp_seconds{instance="well"}', values: 2000000x600 }
      - { series: 'k3spki_state{instance="ill", state="attention"}', values: 1x600 }
      - { series: 'k3spki_last_look_timestamp_seconds{instance="ill"}', values: 0x600 }
      - { series: 'k3spki_failures_total{instance="ill"}', values: 0+1x600 }
      - { series: 'k3spki_restarts_total{instance="ill"}', values: 0+1x600 }
      - { series: 'k3spki_generation_lag{instance="ill", item="ca"}', values: 1x600 }
      - { series: 'k3spki_certificate_expiry_timestamp_seconds{instance="ill", kind="leaf"}', values: 500000x600 }
      - { series: 'k3spki_certificate_expiry_timestamp_seconds{instance="ill", kind="ca"}', values: 2000000x600 }
      - { series: 'k3spki_agents{instance="ill", state="down"}', values: 1x600 }
      - { series: 'k3spki_report_failing{instance="ill"}', values: 1x600 }
      - { series: 'k3spki_agents_stuck{instance="ill"}', values: 1x600 }
      - { series: 'k3spki_agents_unbounded{instance="ill"}', values: 2x600 }
      - { series: 'k3spki_agents_certificate_expiry_timestamp_seconds{instance="ill"}', values: 500000x600 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 49h
        exp_samples:
          - { labels: '{alertname="K3spkiNeedsAttention", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiNotLooking", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiStepsFailing", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiRestartingOften", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiBehindTheStore", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiReportFailing", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiCertificateExpiring", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiCAExpiring", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiRolloutStopped", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiAgentsLagging", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiAgentsUnbounded", instance="ill"}', value: 1 }
          - { labels: '{alertname="K3spkiAgentCertificateExpiring", instance="ill"}', value: 1 }
      - expr: count(count_over_time(ALERTS{alertstate="firing", instance="well"}[49h]))
        eval_time: 49h
        exp_samples: []
