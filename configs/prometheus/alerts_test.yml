# Each alert is silent through two healthy hours, and fires in the bad hour that follows.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="logitgate"}'
        values: 1+0x120 0+0x60
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateDown}
      - eval_time: 165m
        alertname: LogitgateDown
        exp_alerts:
          - exp_labels: {job: logitgate, severity: critical}
            exp_annotations:
              summary: The server is down, or Prometheus lacks an API key.

  - interval: 1m
    input_series:
      - series: 'up{job="pods", pod="ours"}'
        values: 1+0x120 0+0x60
      - series: 'logitgate_max_open_answers{job="pods", pod="ours"}'
        values: 256+0x120 stale
      - series: 'up{job="pods", pod="another"}'
        values: 0+0x180
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateDown}
      - eval_time: 165m
        alertname: LogitgateDown
        exp_alerts:
          - exp_labels: {job: pods, pod: ours, severity: critical}
            exp_annotations:
              summary: The server is down, or Prometheus lacks an API key.

  - interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="pods", pod="ours"}'
        values: 1+0x100 2+0x40 3+0x5 4+0x5 5+0x30
      - series: 'logitgate_max_open_answers{job="pods", pod="ours"}'
        values: 256+0x180
      - series: 'process_start_time_seconds{job="pods", pod="another"}'
        values: 1+1x180
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateRestarting}
      - eval_time: 165m
        alertname: LogitgateRestarting
        exp_alerts:
          - exp_labels: {job: pods, pod: ours, severity: critical}
            exp_annotations:
              summary: The server has restarted three times within an hour.

  - interval: 1m
    input_series:
      - series: 'vllm:num_requests_running{instance="a"}'
        values: 2+0x180
      - series: 'vllm:generation_tokens_total{instance="a"}'
        values: 0+10x120 1200+0x60
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateStuck}
      - eval_time: 165m
        alertname: LogitgateStuck
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: The engine has had requests for five minutes and has made no token.

  - interval: 1m
    input_series:
      - series: 'logitgate_safety_net_failures_total{instance="a"}'
        values: 0+0x155 1+0x25
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateInvalidAnswer}
      - eval_time: 165m
        alertname: LogitgateInvalidAnswer
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: An answer failed its final validation, and its caller got an error.

  - interval: 1m
    input_series:
      - series: 'logitgate_requests_total{instance="a",route="/v1/completions"}'
        values: 0+1000x180
      - series: 'logitgate_errors_total{instance="a",code="engine_error"}'
        values: 0+1x120 140+20x60
      - series: 'logitgate_errors_total{instance="a",code="invalid_value"}'
        values: 0+500x180
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateErrors}
      - eval_time: 165m
        alertname: LogitgateErrors
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: Over 1% of requests fail by the server's fault.

  - interval: 1m
    input_series:
      - series: 'logitgate_requests_total{instance="a",route="/v1/completions",status="200"}'
        values: 0+100x180
      - series: 'logitgate_requests_total{instance="a",route="/v1/completions",status="429"}'
        values: 0+1x120 140+20x60
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateOverloaded}
      - eval_time: 165m
        alertname: LogitgateOverloaded
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Over 5% of requests get a 429.

  - interval: 1m
    input_series:
      - series: 'logitgate_first_token_seconds_bucket{instance="a",le="10.0"}'
        values: 0+100x120 12050+50x60
      - series: 'logitgate_first_token_seconds_bucket{instance="a",le="30.0"}'
        values: 0+100x180
      - series: 'logitgate_first_token_seconds_bucket{instance="a",le="+Inf"}'
        values: 0+100x180
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateSlowFirstToken}
      - eval_time: 165m
        alertname: LogitgateSlowFirstToken
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: One answer in twenty waits over ten seconds for its first token.

  - interval: 1m
    input_series:
      - series: 'logitgate_schema_answers_total{schema="invoice"}'
        values: 0+100x180
      - series: 'logitgate_schema_closes_total{schema="invoice"}'
        values: 0+5x120 630+30x60
      - series: 'logitgate_schema_answers_total{schema="rare"}'
        values: 0+0.1x180
      - series: 'logitgate_schema_closes_total{schema="rare"}'
        values: 0+0.1x180
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateSchemaOftenClosed}
      - eval_time: 165m
        alertname: LogitgateSchemaOftenClosed
        exp_alerts:
          - exp_labels: {schema: invoice, severity: warning}
            exp_annotations:
              summary: The budget ends over 10% of this schema's answers.

  - interval: 1m
    input_series:
      - series: 'logitgate_schema_answers_total{schema="invoice"}'
        values: 0+10x180
      - series: 'logitgate_schema_steps_total{schema="invoice"}'
        values: 0+100x180
      - series: 'logitgate_schema_vetoes_total{schema="invoice"}'
        values: 0+1x120 140+20x60
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateSchemaOftenVetoed}
      - eval_time: 165m
        alertname: LogitgateSchemaOftenVetoed
        exp_alerts:
          - exp_labels: {schema: invoice, severity: warning}
            exp_annotations:
              summary: Over 5% of this schema's decode steps are vetoed.

  - interval: 1m
    input_series:
      - series: 'logitgate_schema_answers_total{schema="invoice"}'
        values: 0+10x180
      - series: 'logitgate_schema_values_total{schema="invoice"}'
        values: 0+100x180
      - series: 'logitgate_schema_empty_values_total{schema="invoice"}'
        values: 0+50x120 6090+90x60
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateSchemaEmptier}
      - eval_time: 165m
        alertname: LogitgateSchemaEmptier
        exp_alerts:
          - exp_labels: {schema: invoice, severity: warning}
            exp_annotations:
              summary: This schema's share of empty values is 20 points above the last day's.

  - interval: 1m
    input_series:
      - series: 'logitgate_schema_changes_total{schema="invoice"}'
        values: 0+0x150 1+0x30
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateSchemaChanged}
      - eval_time: 165m
        alertname: LogitgateSchemaChanged
        exp_alerts:
          - exp_labels: {schema: invoice, severity: info}
            exp_annotations:
              summary: A known name arrived with a new schema.

  - interval: 1m
    input_series:
      - series: 'logitgate_schema_answers_total{schema="invoice"}'
        values: 0+10x180
      - series: 'logitgate_schema_overruled_total{schema="invoice"}'
        values: 0+0.5x120 63+3x60
    alert_rule_test:
      - {eval_time: 119m, alertname: LogitgateSchemaOftenOverruled}
      - eval_time: 165m
        alertname: LogitgateSchemaOftenOverruled
        exp_alerts:
          - exp_labels: {schema: invoice, severity: warning}
            exp_annotations:
              summary: The constraint overrules a value in over 10% of this schema's answers.
