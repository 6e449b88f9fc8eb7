global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # PgratchetNoReplicaUp looks for this name.
  - job_name: pgratchet
    static_configs:
      - targets: ["pgratchet:9464"]
