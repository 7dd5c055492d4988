# Prometheus alert rules for Skyline. `promtool test rules examples/alerts.test.yml` tests them.
groups:
  - name: skyline
    rules:
      - alert: SkylineDeadlineAtRisk
        expr: skyline_deadline_at_risk == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} will probably miss its deadline"
      - alert: SkylineDeadlineMissed
        expr: skyline_deadline_last_missed_timestamp_seconds > 0 and time() - skyline_deadline_last_missed_timestamp_seconds < 6 * 3600
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} missed a deadline in the last six hours"
      - alert: SkylineSourceQuiet
        expr: skyline_source_quiet == 1
        labels: { severity: warning }
        annotations:
          summary: "No logs are coming from {{ $labels.source }}, so its deadlines are not watched"
      - alert: SkylineWebhookBehind
        expr: skyline_webhook_waiting_events > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Webhook {{ $labels.webhook }} is not taking its events"
      - alert: SkylineBookingsWithoutRoom
        expr: sum by (instance, queue) (skyline_queue_bookings{state=~"dropped|undersized"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Queue {{ $labels.queue }} has bookings that are dropped or too small"
      - alert: SkylineAccountingMismatch
        expr: skyline_engine_accounting_mismatches > 0
        labels: { severity: critical }
        annotations:
          summary: "The scheduler's sums disagree with its containers; restart the server"
      - alert: SkylineEnginePanicked
        expr: increase(skyline_engine_panics_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The scheduler met a bug in the last hour; its log says where"
      - alert: SkylineEngineSlow
        expr: histogram_quantile(0.99, rate(skyline_engine_queue_seconds_bucket[10m])) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Commands wait over a second for the scheduler"
