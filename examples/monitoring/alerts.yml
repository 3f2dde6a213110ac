# Prometheus alert rules for the metrics of silt serve, or of silt.yaml's metrics_file.
groups:
  - name: silt
    rules:
      - alert: SiltModelFailed
        expr: silt_model_failed == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} fails. silt status shows why."

      - alert: SiltModelBlocked
        expr: silt_model_blocked == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is held up. silt status shows by what."

      - alert: SiltProjectInvalid
        expr: silt_project_valid == 0
        labels: {severity: critical}
        annotations:
          summary: "No model of {{ $labels.project }} can run. silt check shows why."

      # From the time stamp, so that it also fires when no run writes the metrics file any more.
      - alert: SiltModelStale
        expr: >-
          time() - silt_model_last_rows_timestamp_seconds > silt_model_freshness_seconds
          or silt_model_stale == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} has had no new rows for longer than its freshness."

      - alert: SiltNotReporting
        expr: time() - silt_report_timestamp_seconds > 86400 or absent(silt_report_timestamp_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: silt's metrics are missing, or a day old.

      - alert: SiltSourceDown
        expr: silt_model_source_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The input of {{ $labels.model }} cannot be reached."

      - alert: SiltRejectsRows
        expr: >-
          increase(silt_rows_rejected_total[1h]) > 0.05 * increase(silt_rows_read_total[1h])
          and increase(silt_rows_read_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has rejected more than 5% of its rows in the last hour."

      - alert: SiltSlotRetainsLog
        expr: silt_model_retained_log_bytes > 10e9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Postgres keeps {{ $value | humanize }}B of log for {{ $labels.model }}."
