global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: logitgate
    static_configs:
      - targets: ["logitgate:8000"]
    # With API keys on, /metrics needs one too. Save a key as `api-key` beside this file and
    # uncomment these lines, or start the server with LOGITGATE_PUBLIC_METRICS=true.
    # authorization:
    #   credentials_file: api-key
