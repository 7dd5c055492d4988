rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'skyline_deadline_at_risk{pipeline="sales"}', values: 0 0 1 1 0x420 }
      - { series: 'skyline_deadline_last_missed_timestamp_seconds{pipeline="sales"}', values: 0 0 0 0 240x420 }
      - { series: 'skyline_queue_bookings{queue="batch",state="dropped"}', values: 0 2x20 }
      - { series: 'skyline_source_quiet{source="sacct"}', values: 0 1 }
      - { series: 'skyline_webhook_waiting_events{webhook="chat"}', values: 3x20 }
      - { series: skyline_engine_accounting_mismatches, values: 0 2 }
      - { series: skyline_engine_panics_total, values: 0 0 1x100 }
      - { series: 'skyline_engine_queue_seconds_bucket{le="1"}', values: 0+60x10 600x40 }
      - { series: 'skyline_engine_queue_seconds_bucket{le="5"}', values: 0+60x50 }
      - { series: 'skyline_engine_queue_seconds_bucket{le="+Inf"}', values: 0+60x50 }
    alert_rule_test:
      - { alertname: SkylineAccountingMismatch, eval_time: 0m }
      - alertname: SkylineAccountingMismatch
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The scheduler's sums disagree with its containers; restart the server" }
      - alertname: SkylineEnginePanicked
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: The scheduler met a bug in the last hour; its log says where }
      - { alertname: SkylineEnginePanicked, eval_time: 70m }
      - { alertname: SkylineEngineSlow, eval_time: 20m }
      - alertname: SkylineEngineSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Commands wait over a second for the scheduler }
      - { alertname: SkylineSourceQuiet, eval_time: 0m }
      - alertname: SkylineSourceQuiet
        eval_time: 1m
        exp_alerts:
          - exp_labels: { source: sacct, severity: warning }
            exp_annotations: { summary: "No logs are coming from sacct, so its deadlines are not watched" }
      - { alertname: SkylineWebhookBehind, eval_time: 14m }
      - alertname: SkylineWebhookBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: { webhook: chat, severity: warning }
            exp_annotations: { summary: Webhook chat is not taking its events }
      - { alertname: SkylineDeadlineAtRisk, eval_time: 1m }
      - alertname: SkylineDeadlineAtRisk
        eval_time: 2m
        exp_alerts:
          - exp_labels: { pipeline: sales, severity: warning }
            exp_annotations: { summary: sales will probably miss its deadline }
      - { alertname: SkylineDeadlineMissed, eval_time: 3m }
      - alertname: SkylineDeadlineMissed
        eval_time: 5m
        exp_alerts:
          - exp_labels: { pipeline: sales, severity: critical }
            exp_annotations: { summary: sales missed a deadline in the last six hours }
      - { alertname: SkylineDeadlineMissed, eval_time: 7h }
      - { alertname: SkylineBookingsWithoutRoom, eval_time: 5m }
      - alertname: SkylineBookingsWithoutRoom
        eval_time: 12m
        exp_alerts:
          - exp_labels: { queue: batch, severity: warning }
            exp_annotations: { summary: Queue batch has bookings that are dropped or too small }
