global:
  scrape_interval: 15s

scrape_configs:
  - job_name: node
    static_configs:
      - targets: ["web-1:9100", "web-2:9100", "db-1:9100"]

# This is all that Hitherto needs.
remote_write:
  - url: http://hitherto:7420/api/v1/write
    # authorization: {credentials_file: /etc/prometheus/hitherto-token}
