apiVersion: 1
providers:
  - name: pgratchet
    options: { path: /etc/grafana/dashboards }
