# Each alert is quiet for ten healthy minutes, and fires in the twenty bad ones that follow.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'oddsmith_stall_seconds', values: 0x10 stale}
    alert_rule_test:
      - {alertname: OddsmithAbsent, eval_time: 10m}
      - alertname: OddsmithAbsent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: No worker answers. Read the last `worker failed` line.
  - interval: 1m
    input_series:
      - {series: 'oddsmith_stall_seconds', values: 0x10 60x20}
    alert_rule_test:
      - {alertname: OddsmithStuck, eval_time: 10m}
      - alertname: OddsmithStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: A partition or the group makes no progress. Read the `partition interrupted` warnings.
  - interval: 1m
    input_series:
      - {series: 'oddsmith_lag_offsets{topic="transactions"}', values: 0x10 200000x20}
    alert_rule_test:
      - {alertname: OddsmithBehind, eval_time: 10m}
      - alertname: OddsmithBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: Transactions wait to be scored. Add workers, up to the log's partitions.
  - interval: 1m
    input_series:
      - {series: 'oddsmith_latency_seconds_bucket{topic="log",le="5.0"}', values: 0+10x10 100x20}
      - {series: 'oddsmith_latency_seconds_bucket{topic="log",le="15.0"}', values: 0+10x30}
      - {series: 'oddsmith_latency_seconds_bucket{topic="log",le="+Inf"}', values: 0+10x30}
    alert_rule_test:
      - {alertname: OddsmithSlow, eval_time: 10m}
      - alertname: OddsmithSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, topic: log}
            exp_annotations:
              summary: Steps commit records that are over five seconds old. Check the lag and the producers' clocks.
  - interval: 1m
    input_series:
      - {series: 'oddsmith_interruptions_total', values: 0x10 0+1x20}
    alert_rule_test:
      - {alertname: OddsmithInterrupted, eval_time: 10m}
      - alertname: OddsmithInterrupted
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Partitions are taken over and over. Check the brokers.
  - interval: 1m
    input_series:
      - {series: 'oddsmith_published_total{topic="rejected"}', values: 0+1x10 10+50x20}
      - {series: 'oddsmith_consumed_total{topic="transactions"}', values: 0+1000x30}
    alert_rule_test:
      - {alertname: OddsmithRejecting, eval_time: 10m}
      - alertname: OddsmithRejecting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of the input is rejected. Run `oddsmith check`.
  - interval: 1m
    input_series:
      - {series: 'oddsmith_tenants{state="stale"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: OddsmithFitsStale, eval_time: 10m}
      - alertname: OddsmithFitsStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Tenants have lost their probabilities. Run `oddsmith status`.
  - interval: 1m
    input_series:
      - {series: 'oddsmith_tenants_drifting', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: OddsmithDrifting, eval_time: 10m}
      - alertname: OddsmithDrifting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Published probabilities disagree with the judgments. Run `oddsmith status`.
  - interval: 1m
    input_series:
      - {series: 'oddsmith_fullest_tenant_ratio', values: 0.1x10 0.9x20}
    alert_rule_test:
      - {alertname: OddsmithTenantFull, eval_time: 10m}
      - alertname: OddsmithTenantFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: A tenant is near its ceiling, where old state is thinned. Consider raising memory.megabytes.
