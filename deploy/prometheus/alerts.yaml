groups:
  - name: oddsmith
    rules:
      - alert: OddsmithAbsent
        expr: absent(oddsmith_stall_seconds)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No worker answers. Read the last `worker failed` line.
      - alert: OddsmithStuck
        expr: oddsmith_stall_seconds > 45
        labels: {severity: page}
        annotations:
          summary: A partition or the group makes no progress. Read the `partition interrupted` warnings.
      - alert: OddsmithBehind
        expr: sum by (job) (oddsmith_lag_offsets{topic="transactions"}) > 100000
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Transactions wait to be scored. Add workers, up to the log's partitions.
      - alert: OddsmithSlow
        expr: histogram_quantile(0.99, sum by (job, topic, le) (rate(oddsmith_latency_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Steps commit records that are over five seconds old. Check the lag and the producers' clocks.
      - alert: OddsmithInterrupted
        expr: increase(oddsmith_interruptions_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: Partitions are taken over and over. Check the brokers.
      - alert: OddsmithRejecting
        expr: >-
          sum by (job) (rate(oddsmith_published_total{topic="rejected"}[5m]))
          > 0.01 * sum by (job) (rate(oddsmith_consumed_total{topic!="log"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the input is rejected. Run `oddsmith check`.
      - alert: OddsmithFitsStale
        expr: sum by (job) (oddsmith_tenants{state="stale"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tenants have lost their probabilities. Run `oddsmith status`.
      - alert: OddsmithDrifting
        expr: sum by (job) (oddsmith_tenants_drifting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Published probabilities disagree with the judgments. Run `oddsmith status`.
      - alert: OddsmithTenantFull
        expr: oddsmith_fullest_tenant_ratio > 0.7
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A tenant is near its ceiling, where old state is thinned. Consider raising memory.megabytes.
