apiVersion: 1
providers:
  - name: logitgate
    type: file
    options:
      path: /var/lib/grafana/dashboards
