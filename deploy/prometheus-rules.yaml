# Alerts on outlierd's own health: a monitor that has stopped looks just like a healthy fleet.
# They expect every worker to be scraped under the job name `outlierd`.
groups:
  - name: outlierd
    rules:
      - alert: OutlierdDown
        expr: absent(up{job="outlierd"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No outlierd worker answers, so nothing is watching the fleet.

      - alert: OutlierdWorkerDown
        expr: up{job="outlierd"} == 0 and on () max(up{job="outlierd"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. The other workers take over its hosts."

      - alert: OutlierdNotReady
        expr: outlierd_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready. `outlierd status` says why."

      - alert: OutlierdScoresNothing
        expr: sum by (job) (rate(outlierd_samples_total[15m])) == 0 and sum by (job) (rate(outlierd_records_total[15m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Records arrive, but no sample is scored. Run `outlierd check`.

      - alert: OutlierdFallingBehind
        # A backlog that shrinks, as on a first start, is no fault.
        expr: |
          sum by (job, stage) (outlierd_lag_records) > 1000
          and sum by (job, stage) (deriv(outlierd_lag_records[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The lag of the {{ $labels.stage }} keeps growing, so alerts come late."

      - alert: OutlierdRejectsInput
        # Repeats are expected after a recovery, and lose nothing.
        expr: |
          sum by (job, reason) (rate(outlierd_rejected_total{reason!="repeated"}[10m]))
          > on (job) group_left () 0.05 * sum by (job) (rate(outlierd_records_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the input is rejected as {{ $labels.reason }}."

      - alert: OutlierdSnapshotsStale
        # Four times the default kafka.snapshot_interval.
        expr: outlierd_snapshot_age_seconds > 7200
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has unsaved learning from over two hours ago, so a recovery would be slow."

      - alert: OutlierdSnapshotDamaged
        # Snapshots load at start-up, before the first scrape, where increase() sees no rise.
        expr: |
          outlierd_damaged_snapshots_total > 0
          unless outlierd_damaged_snapshots_total == outlierd_damaged_snapshots_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not load a snapshot. Its log says which."

      - alert: OutlierdMissedInput
        expr: |
          outlierd_retention_gaps_total > 0
          unless outlierd_retention_gaps_total == outlierd_retention_gaps_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "Kafka deleted records before {{ $labels.instance }} had read them."

      - alert: OutlierdKafkaUnsteady
        expr: sum by (job, instance) (increase(outlierd_kafka_errors_total[10m])) > 5
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps having to reconnect to Kafka."

      - alert: OutlierdReceiverFailing
        expr: outlierd_receiver_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Pages do not reach the receiver {{ $labels.receiver }}. `outlierd status` says why."

      - alert: OutlierdHostsNotWatched
        expr: outlierd_quarantined_hosts > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has set hosts aside, since scoring them failed. `outlierd status` names them."
