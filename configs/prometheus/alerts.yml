# docs/deployment.md says what to do about each. `promtool test rules alerts_test.yml` tests them.
groups:
  - name: logitgate
    rules:
      - alert: LogitgateDown
        # Under another job, as when pods are scraped by annotation, a server is known by its metrics.
        expr: (up{job="logitgate"} or (up and last_over_time(logitgate_max_open_answers[1d]))) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The server is down, or Prometheus lacks an API key.

      - alert: LogitgateRestarting
        expr: changes(process_start_time_seconds[1h]) >= 3 and last_over_time(logitgate_max_open_answers[1h])
        labels: {severity: critical}
        annotations:
          summary: The server has restarted three times within an hour.

      - alert: LogitgateStuck
        expr: |
          sum by (instance) (min_over_time(vllm:num_requests_running[5m])) > 0
          and sum by (instance) (increase(vllm:generation_tokens_total[5m])) == 0
        labels: {severity: critical}
        annotations:
          summary: The engine has had requests for five minutes and has made no token.

      - alert: LogitgateInvalidAnswer
        expr: increase(logitgate_safety_net_failures_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: An answer failed its final validation, and its caller got an error.

      - alert: LogitgateErrors
        expr: |
          sum by (instance) (rate(logitgate_errors_total{code=~"engine_.*|internal_error"}[5m]))
          / sum by (instance) (rate(logitgate_requests_total{route=~"/v1/.*"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail by the server's fault.

      - alert: LogitgateOverloaded
        expr: |
          sum by (instance) (rate(logitgate_requests_total{status="429"}[5m]))
          / sum by (instance) (rate(logitgate_requests_total{route=~"/v1/.*"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests get a 429.

      - alert: LogitgateSlowFirstToken
        expr: |
          histogram_quantile(0.95,
            sum by (instance, le) (rate(logitgate_first_token_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One answer in twenty waits over ten seconds for its first token.

  # Each rate needs 20 answers behind it, so that one odd answer raises nothing.
  - name: logitgate-drift
    rules:
      - alert: LogitgateSchemaOftenClosed
        expr: |
          sum by (schema) (rate(logitgate_schema_closes_total[30m]))
          / sum by (schema) (rate(logitgate_schema_answers_total[30m])) > 0.1
          and sum by (schema) (increase(logitgate_schema_answers_total[30m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The budget ends over 10% of this schema's answers.

      - alert: LogitgateSchemaOftenOverruled
        expr: |
          sum by (schema) (rate(logitgate_schema_overruled_total[30m]))
          / sum by (schema) (rate(logitgate_schema_answers_total[30m])) > 0.1
          and sum by (schema) (increase(logitgate_schema_answers_total[30m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The constraint overrules a value in over 10% of this schema's answers.

      - alert: LogitgateSchemaOftenVetoed
        expr: |
          sum by (schema) (rate(logitgate_schema_vetoes_total[30m]))
          / sum by (schema) (rate(logitgate_schema_steps_total[30m])) > 0.05
          and sum by (schema) (increase(logitgate_schema_answers_total[30m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of this schema's decode steps are vetoed.

      # Some schemas are mostly null by design, so the share is compared with its own past.
      - alert: LogitgateSchemaEmptier
        expr: |
          sum by (schema) (rate(logitgate_schema_empty_values_total[30m]))
          / sum by (schema) (rate(logitgate_schema_values_total[30m]))
          - sum by (schema) (rate(logitgate_schema_empty_values_total[1d] offset 1h))
          / sum by (schema) (rate(logitgate_schema_values_total[1d] offset 1h)) > 0.2
          and sum by (schema) (increase(logitgate_schema_answers_total[30m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: This schema's share of empty values is 20 points above the last day's.

      - alert: LogitgateSchemaChanged
        expr: sum by (schema) (increase(logitgate_schema_changes_total[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: A known name arrived with a new schema.
